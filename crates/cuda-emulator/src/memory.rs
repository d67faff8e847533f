//! Device memory: host allocations that are poisoned, kept apart, and not reused at once.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::thread::{self, ThreadId};
use std::{ptr, slice};

use crate::architecture::MEMORY_BYTES;
use crate::failure::{Result, Status, require};

/// NaN as f16, bf16, f32 or f64. As an index it is far out of range, and unlike -1 it is nobody's
/// mark for padding.
pub const POISON: [u8; 2] = 0x7FF7_u16.to_le_bytes();
/// Unowned bytes on each side, so that an overrun does not land in a neighbour.
const GAP_BYTES: usize = 4096;
const ALLOCATION_ALIGNMENT: usize = 256;
/// Freed addresses stay unused for a while, so that a stale pointer faults.
const QUARANTINED_ALLOCATIONS: usize = 64;
const MAX_QUARANTINED_BYTES: usize = 1 << 20;

/// Fills `range` with the pattern of fresh memory.
///
/// # Safety
/// The range must be writable.
pub unsafe fn poison(range: Range<usize>) {
    for address in range {
        // SAFETY: the caller's promise.
        unsafe { pointer(address).write(POISON[address % 2]) };
    }
}

/// A device address is the host address of the same byte.
pub fn pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}

/// Aligned bytes with a gap on each side. Only raw pointers ever reach them.
pub struct Buffer {
    _storage: Vec<u8>,
    pub range: Range<usize>,
}

impl Buffer {
    /// The contents are uninitialised. `None` if the host has no room.
    pub fn new(size: usize, alignment: usize) -> Option<Self> {
        let mut storage = Vec::<u8>::new();
        storage.try_reserve_exact(size + alignment + 2 * GAP_BYTES).ok()?;
        let start =
            (storage.as_mut_ptr().expose_provenance() + GAP_BYTES).next_multiple_of(alignment);
        Some(Self { _storage: storage, range: start..start + size })
    }

    /// A copy of `bytes`.
    pub fn holding(bytes: &[u8], alignment: usize) -> Option<Self> {
        let buffer = Self::new(bytes.len(), alignment)?;
        // SAFETY: the buffer was just made, with room for `bytes`.
        unsafe {
            pointer(buffer.range.start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        Some(buffer)
    }
}

/// The global memory of one context.
#[derive(Default)]
pub struct Memory {
    live: BTreeMap<usize, (Buffer, ThreadId)>,
    quarantine: VecDeque<Buffer>,
    used_bytes: usize,
}

impl Memory {
    pub fn free_bytes(&self) -> usize {
        MEMORY_BYTES - self.used_bytes
    }

    pub fn allocate(&mut self, size: usize) -> Result<usize> {
        require!(size > 0, InvalidValue, "an allocation cannot be empty");
        let buffer = (size <= self.free_bytes()).then(|| Buffer::new(size, ALLOCATION_ALIGNMENT));
        let buffer = buffer.flatten().ok_or(Status::OutOfMemory.quietly())?;
        let start = buffer.range.start;
        // SAFETY: the buffer was just made. Its gap takes the second byte of an odd last pair.
        let pairs = unsafe { slice::from_raw_parts_mut(pointer(start).cast(), size.div_ceil(2)) };
        pairs.fill(std::mem::MaybeUninit::new(POISON));
        self.live.insert(start, (buffer, thread::current().id()));
        self.used_bytes += size;
        Ok(start)
    }

    pub fn free(&mut self, address: usize) -> Result {
        let Some((buffer, _)) = self.live.remove(&address) else {
            return Err(
                Status::InvalidValue.because(format!("no allocation starts at {address:#x}"))
            );
        };
        self.used_bytes -= buffer.range.len();
        if buffer.range.len() <= MAX_QUARANTINED_BYTES {
            self.quarantine.push_front(buffer);
            self.quarantine.truncate(QUARANTINED_ALLOCATIONS);
        }
        Ok(())
    }

    /// The allocation that holds all `size` bytes at `address`.
    pub fn find(&self, address: usize, size: usize) -> Option<Range<usize>> {
        let (_, (buffer, _)) = self.live.range(..=address).next_back()?;
        holds(&buffer.range, address, size).then(|| buffer.range.clone())
    }

    /// Refuses a copy or fill that leaves its allocation.
    pub fn check(&self, address: usize, size: usize) -> Result {
        let is_inside = size == 0 || self.find(address, size).is_some();
        require!(is_inside, InvalidValue, "{}", describe_miss(address, size, self.allocations()));
        Ok(())
    }

    /// Every live or recently freed allocation, and what to call it.
    pub fn allocations(&self) -> impl Iterator<Item = (Range<usize>, &'static str)> {
        let live =
            self.live.values().map(|(buffer, _)| (buffer.range.clone(), "global allocation"));
        live.chain(self.quarantine.iter().map(|buffer| (buffer.range.clone(), "freed allocation")))
    }

    pub fn sizes_made_by(&self, thread: ThreadId) -> impl Iterator<Item = usize> {
        let own = self.live.values().filter(move |(_, maker)| *maker == thread);
        own.map(|(buffer, _)| buffer.range.len())
    }
}

pub fn holds(range: &Range<usize>, address: usize, size: usize) -> bool {
    range.start <= address && address.saturating_add(size) <= range.end
}

/// Places a bad access relative to the nearest of `regions`.
pub fn describe_miss(
    address: usize,
    size: usize,
    regions: impl Iterator<Item = (Range<usize>, &'static str)>,
) -> String {
    let distance = |range: &Range<usize>| address.abs_diff(address.clamp(range.start, range.end));
    match regions.min_by_key(|(range, _)| distance(range)) {
        Some((range, kind)) if distance(&range) < GAP_BYTES => {
            let offset = address.wrapping_sub(range.start).cast_signed();
            format!("{size} bytes at offset {offset} of a {kind} of {} bytes", range.len())
        }
        _ => format!("{size} bytes at {address:#x}, far from any allocation"),
    }
}
