//! How many blocks share a multiprocessor, from the CUDA Programming Guide's table of limits.

/// Shared memory that the system takes in every block.
pub const RESERVED_SHARED_BYTES: u32 = 1024;
const SHARED_GRANULE_BYTES: u32 = 128;
const WARP_SIZE: u32 = 32;
/// A warp's registers all come from one quarter of the register file.
const PARTITIONS: u32 = 4;
const REGISTERS_PER_PARTITION: u32 = 16 * 1024;
const REGISTER_GRANULE: u32 = 8;
/// It has the limits of the RTX 30 series, which the 40 and 50 series meet or pass.
pub const GRAPHICS_CARD: &str = "sm_86";

pub fn is_graphics(architecture: &str) -> bool {
    matches!(architecture, GRAPHICS_CARD | "sm_89" | "sm_120")
}

/// `None` without a thread count, or on an architecture that the kernels are not designed for.
pub fn resident_blocks(
    architecture: &str,
    threads: u32,
    registers: u32,
    shared: u32,
) -> Option<u32> {
    let (shared_per_multiprocessor, max_warps, max_blocks) = match architecture {
        "sm_80" => (164 * 1024, 64, 32),
        "sm_90" | "sm_90a" | "sm_100" => (228 * 1024, 64, 32),
        _ if is_graphics(architecture) => (100 * 1024, 48, 16),
        _ => return None,
    };
    let registers_per_warp = registers.max(1).next_multiple_of(REGISTER_GRANULE) * WARP_SIZE;
    let warps = (REGISTERS_PER_PARTITION / registers_per_warp * PARTITIONS).min(max_warps);
    let by_warps = warps.checked_div(threads.div_ceil(WARP_SIZE))?;
    let shared_per_block = (shared + RESERVED_SHARED_BYTES).next_multiple_of(SHARED_GRANULE_BYTES);
    Some(by_warps.min(shared_per_multiprocessor / shared_per_block).min(max_blocks))
}
