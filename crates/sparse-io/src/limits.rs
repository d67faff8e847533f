//! Checks on sizes and values, and allocations that fail with an error instead of an abort.

use sparse_format::backend::available_memory;
use sparse_format::{MAX_EXTENT, Shape};

use crate::Fault;

/// Checks a number of rows, columns or entries.
pub(crate) fn extent(what: &'static str, count: u128) -> Result<usize, Fault> {
    if count > MAX_EXTENT as u128 {
        return Err(Fault::TooLarge { what, count });
    }
    Ok(count as usize)
}

/// How much of a file is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    /// All of it, in a `Csr`.
    Small,
    /// All of it, in a `LargeCsr`.
    Large,
    /// Some of its rows, or none.
    Part,
}

impl Holding {
    /// Checks a number of entries that a file has.
    pub(crate) fn entries(self, count: u128) -> Result<usize, Fault> {
        /// No machine holds so many, and their bytes still fit a word.
        const ABSURD: u128 = 1 << 56;
        if self == Self::Small || count > ABSURD {
            extent("entries", count)
        } else {
            Ok(count as usize)
        }
    }

    /// Checks what holding all of the file would take, if it will be.
    pub(crate) fn check_memory(self, needed: u64) -> Result<(), Fault> {
        if self == Self::Part { Ok(()) } else { check_memory(needed) }
    }
}

/// The size of a CSR matrix's three arrays.
pub(crate) fn csr_bytes<T>(rows: usize, nnz: usize) -> u64 {
    4 * (rows as u64 + 1) + (4 + size_of::<T>() as u64) * nnz as u64
}

pub(crate) fn dense_bytes<T>(shape: Shape) -> u64 {
    (shape.rows() as u64 * shape.cols() as u64).saturating_mul(size_of::<T>() as u64)
}

/// Refuses a job that cannot fit.
pub(crate) fn check_memory(needed: u64) -> Result<(), Fault> {
    const NOT_WORTH_ASKING: u64 = 64 << 20;
    if needed <= NOT_WORTH_ASKING {
        return Ok(());
    }
    let least = available_memory(needed).into_iter().chain(address_limit()).min();
    if let Some(available) = least.filter(|&available| needed > available) {
        let [bytes, available] = [needed, available].map(saturated);
        return Err(Fault::OutOfMemory { bytes, available: Some(available) });
    }
    // Only the allocator knows how much of a cap on addresses is used. The margin is for buffers.
    let mut untouched = Vec::<u8>::new();
    reserve(&mut untouched, saturated(needed.saturating_add(NOT_WORTH_ASKING)))?;
    std::hint::black_box(&untouched);
    Ok(())
}

fn saturated(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

/// What `ulimit -v` allows.
pub(crate) fn address_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(target_os = "linux"))]
    None
}

pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>, Fault> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| allocation_failed::<T>(len))
}

pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<(), Fault> {
    vector.try_reserve(more).map_err(|_| allocation_failed::<T>(more))
}

fn allocation_failed<T>(len: usize) -> Fault {
    Fault::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()), available: None }
}
