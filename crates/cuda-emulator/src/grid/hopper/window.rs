//! The 32-bit addresses of shared memory, which are the same in every block of a launch.

use std::ops::Range;

use crate::architecture::RESERVED_SHARED_BYTES;
use crate::failure::{Result, Status, require};
use crate::grid::address_space::{Access, DYNAMIC_SHARED_ALIGNMENT};
use crate::grid::cluster::Cluster;
use crate::grid::interface::Space;

/// As on a card, no allocation is at address 0.
const DYNAMIC_START: usize = RESERVED_SHARED_BYTES as usize;

/// Dynamic shared memory comes first, then the static variables in their order of use.
#[derive(Default)]
pub struct Window {
    /// The shared address and the host's addresses of each.
    variables: Vec<(usize, Range<usize>)>,
}

/// An allocation of the running block.
pub struct Region {
    pub host: Range<usize>,
    /// The shared address of its first byte.
    pub start: usize,
}

impl Region {
    /// The offset of `size` bytes at a shared address.
    #[inline]
    pub fn offset_of(&self, address: usize, size: usize, user: &str) -> Result<usize> {
        let (offset, length) = (address.wrapping_sub(self.start), self.host.len());
        require!(
            offset.saturating_add(size) <= length,
            IllegalAddress,
            "out-of-bounds {user} of {size} bytes at offset {} of a shared allocation of {length} \
             bytes",
            offset.cast_signed()
        );
        Ok(offset)
    }
}

fn byte_at(address: usize) -> Access {
    Access { address, size: 1, alignment: 1, space: Space::Shared, is_store: false }
}

impl Cluster<'_> {
    fn regions(&self) -> impl Iterator<Item = Region> {
        let dynamic = (DYNAMIC_START, self.blocks[self.rank].address_space.dynamic_shared());
        let all = std::iter::once(dynamic).chain(self.window.variables.iter().cloned());
        all.map(|(start, host)| Region { host, start })
    }

    pub(super) fn shared_address(&mut self, pointer: usize) -> Result<u32> {
        let known = self.regions().find(|region| region.host.contains(&pointer));
        let Region { host, start } = match known {
            Some(region) => region,
            None => {
                let host = self.block().address_space.locate(byte_at(pointer))?;
                let end = self.regions().map(|region| region.start + region.host.len()).max();
                let start = (end.unwrap_or(0) + 1).next_multiple_of(DYNAMIC_SHARED_ALIGNMENT);
                self.window.variables.push((start, host.clone()));
                Region { host, start }
            }
        };
        Ok((start + pointer - host.start) as u32)
    }

    /// The running block's allocation that holds a shared address.
    pub(super) fn region_at(&mut self, address: usize, user: &str) -> Result<Region> {
        let holds = |region: &Region| address.wrapping_sub(region.start) < region.host.len();
        let region = self.regions().find(holds).ok_or_else(|| {
            Status::IllegalAddress
                .because(format!("out-of-bounds {user} at shared address {address:#x}"))
        })?;
        self.block().address_space.locate(byte_at(region.host.start))?;
        Ok(region)
    }
}
