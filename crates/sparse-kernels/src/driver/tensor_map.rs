//! Describes a matrix to the copy engine (TMA) of compute capability 9.0.

use super::{CUdeviceptr, Result, check, sys};

// Values of cuda.h's enums.
const UINT8: u32 = 0;
const UINT16: u32 = 1;
const INTERLEAVE_NONE: u32 = 0;
const L2_PROMOTION_256B: u32 = 3;
const FILL_WITH_ZEROS: u32 = 0;

/// A `CUtensorMap`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

impl TensorMap {
    /// Of `CUtensorMapSwizzle`, whose numbers are not those of a `wgmma` descriptor.
    pub const SWIZZLE_128B: u32 = 3;

    /// Both extents count elements of one or two bytes, along a line first. It allocates nothing
    /// and queues no work.
    pub fn new(
        address: CUdeviceptr,
        element_bytes: usize,
        extents: [usize; 2],
        pitch_bytes: usize,
        box_extents: [usize; 2],
        swizzle: u32,
    ) -> Result<Self> {
        let mut map = Self::default();
        let (extents, box_extents) = (extents.map(|n| n as u64), box_extents.map(|n| n as u32));
        // SAFETY: each array is as long as rank 2 asks, and the driver writes only `map`.
        let status = unsafe {
            sys::cuTensorMapEncodeTiled(
                (&raw mut map).cast(),
                if element_bytes == 1 { UINT8 } else { UINT16 },
                2,
                address as *mut _,
                extents.as_ptr(),
                [pitch_bytes as u64].as_ptr(),
                box_extents.as_ptr(),
                [1, 1].as_ptr(),
                INTERLEAVE_NONE,
                swizzle,
                L2_PROMOTION_256B,
                FILL_WITH_ZEROS,
            )
        };
        check(status, "describe X to the copy engine").map(|()| map)
    }
}
