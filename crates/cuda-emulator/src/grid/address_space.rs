//! Decides which addresses a block may load from and store to.

use std::ops::Range;
use std::{iter, slice};

use super::interface::Space;
use crate::failure::{Failure, Result, Status};
use crate::host_library::HostLibrary;
use crate::memory::{self, Buffer, Memory, holds, pointer};

/// As `cuda/ptx/shared_memory.cuh` asks of a card.
pub const DYNAMIC_SHARED_ALIGNMENT: usize = 1024;

#[derive(Clone, Copy)]
pub struct Access {
    pub address: usize,
    pub size: usize,
    pub alignment: usize,
    pub space: Space,
    pub is_store: bool,
}

impl Access {
    pub fn verb(self) -> &'static str {
        if self.is_store { "store" } else { "load" }
    }
}

pub struct AddressSpace<'a> {
    memory: &'a Memory,
    library: &'a HostLibrary,
    dynamic_shared: Buffer,
    /// The few allocations used so far, which are quicker to scan than all are to search.
    in_use: Vec<(Range<usize>, Space)>,
    /// The static shared variables in use, while another block of the cluster runs.
    put_away: Vec<u8>,
}

impl<'a> AddressSpace<'a> {
    pub fn new(memory: &'a Memory, library: &'a HostLibrary, dynamic_bytes: u32) -> Option<Self> {
        let dynamic_shared = Buffer::new(dynamic_bytes as usize, DYNAMIC_SHARED_ALIGNMENT)?;
        Some(Self { memory, library, dynamic_shared, in_use: Vec::new(), put_away: Vec::new() })
    }

    pub fn dynamic_shared(&self) -> Range<usize> {
        self.dynamic_shared.range.clone()
    }

    /// Makes the next use of each shared allocation poison it.
    pub fn start_block(&mut self) {
        self.in_use.retain(|(_, space)| *space != Space::Shared);
    }

    fn variables_in_use(&self) -> impl Iterator<Item = &Range<usize>> {
        let shared = self.in_use.iter().filter(|(_, space)| *space == Space::Shared);
        shared.map(|(range, _)| range).filter(|range| **range != self.dynamic_shared.range)
    }

    /// Saves the static shared variables, of which the host has only one copy.
    pub fn put_away(&mut self) {
        let mut saved = Vec::new();
        for range in self.variables_in_use() {
            // SAFETY: the range is a static of the loaded library, which `admit` has filled.
            saved.extend(unsafe { slice::from_raw_parts(pointer(range.start), range.len()) });
        }
        self.put_away = saved;
    }

    pub fn bring_back(&self) {
        let mut saved = self.put_away.as_slice();
        for range in self.variables_in_use() {
            let bytes = saved.split_off(..range.len()).expect("only a running block admits any");
            // SAFETY: the range is a static of the loaded library.
            unsafe { pointer(range.start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }

    /// The allocation that holds an access of one byte or more, to global or shared memory.
    pub fn locate(&mut self, access: Access) -> Result<Range<usize>> {
        if self.find(access).is_none() {
            self.admit(access)?;
        }
        Ok(self.find(access).expect("it has been admitted").0)
    }

    /// The allocation of a sound access, if it is already in use. Otherwise ask [`Self::admit`].
    #[inline]
    pub fn find(&self, access: Access) -> Option<(Range<usize>, Space)> {
        let is_aligned = access.address & (access.alignment - 1) == 0;
        let found = self.in_use.iter().find(|(range, _)| holds(range, access.address, access.size));
        found
            .filter(|(_, space)| is_aligned && [Space::Any, *space].contains(&access.space))
            .cloned()
    }

    /// Starts using the allocation that holds `access`, or explains why none does.
    pub fn admit(&mut self, access: Access) -> Result {
        let Access { address, size, alignment, .. } = access;
        let verb = access.verb();
        if !address.is_multiple_of(alignment) {
            return Err(Status::MisalignedAddress.because(format!(
                "misaligned {verb}: {address:#x} is not a multiple of {alignment}"
            )));
        }
        let is_constant = !access.is_store && holds(&self.library.constants, address, size);
        if size == 0 || (is_constant && access.space == Space::Any) {
            return Ok(());
        }
        let shared = self.shared().find(|range| holds(range, address, size));
        let (range, space) = (shared.map(|range| (range, Space::Shared)))
            .or_else(|| Some((self.memory.find(address, size)?, Space::Global)))
            .ok_or_else(|| self.out_of_bounds(verb, access))?;
        if access.space != Space::Any && access.space != space {
            let (wanted, found) =
                if space == Space::Shared { ("global", "shared") } else { ("shared", "global") };
            return Err(Status::IllegalAddress
                .because(format!("a {verb} for {wanted} memory has a {found} address")));
        }
        if space == Space::Shared {
            // SAFETY: the range is a static of the loaded library, or `self.dynamic_shared`.
            unsafe { memory::poison(range.clone()) };
        }
        self.in_use.push((range, space));
        Ok(())
    }

    fn shared(&self) -> impl Iterator<Item = Range<usize>> {
        iter::once(&self.dynamic_shared.range).chain(&self.library.shared_variables).cloned()
    }

    fn out_of_bounds(&self, verb: &str, access: Access) -> Failure {
        let shared = self.shared().map(|range| (range, "shared allocation"));
        let regions = shared.chain(self.memory.allocations());
        let place = memory::describe_miss(access.address, access.size, regions);
        Status::IllegalAddress.because(format!("out-of-bounds {verb} of {place}"))
    }
}
