//! `cp.async.bulk` from global to shared memory: plain or of a tensor's box, to one block or more.

use std::slice;

use super::tile::swizzled;
use crate::failure::{Result, require};
use crate::grid::address_space::Access;
use crate::grid::cluster::Cluster;
use crate::grid::interface::Space;
use crate::grid::races::CHUNK_BYTES;
use crate::memory::{POISON, pointer};
use crate::tensor_map::TensorMap;

const BOX_ALIGNMENT: usize = 128;
const USER: &str = "bulk copy";

fn require_multiple(address: u32, alignment: usize) -> Result {
    require!(
        (address as usize).is_multiple_of(alignment),
        MisalignedAddress,
        "misaligned {USER}: shared address {address:#x} is not a multiple of {alignment}"
    );
    Ok(())
}

impl Cluster<'_> {
    /// Appends checked bytes of global memory to `data`.
    fn fetch(&mut self, address: usize, size: usize, data: &mut Vec<u8>) -> Result {
        let alignment = CHUNK_BYTES;
        self.access(Access { address, size, alignment, space: Space::Global, is_store: false })?;
        // SAFETY: `access` found the bytes in a live allocation, and all of those are initialised.
        data.extend_from_slice(unsafe { slice::from_raw_parts(pointer(address), size) });
        Ok(())
    }

    pub(super) fn bulk_load(
        &mut self,
        to: u32,
        from: usize,
        bytes: usize,
        barrier: u32,
        blocks: u32,
    ) -> Result {
        require!(
            bytes > 0 && bytes.is_multiple_of(CHUNK_BYTES),
            LaunchFailed,
            "a {USER} of {bytes} bytes is not of a positive multiple of {CHUNK_BYTES}"
        );
        require_multiple(to, CHUNK_BYTES)?;
        let mut data = Vec::new();
        self.fetch(from, bytes, &mut data)?;
        self.deliver(&data, (to, CHUNK_BYTES), barrier, blocks)
    }

    pub(super) fn read_tensor_map(&mut self, address: usize) -> Result<TensorMap> {
        let (size, alignment) = (TensorMap::BYTES, TensorMap::ALIGNMENT);
        self.access(Access { address, size, alignment, space: Space::Any, is_store: false })?;
        // SAFETY: `access` found the bytes in the thread's arguments or in an allocation.
        TensorMap::from_bytes(unsafe { pointer(address).cast::<[u8; TensorMap::BYTES]>().read() })
    }

    pub(super) fn tensor_load(
        &mut self,
        to: u32,
        map: usize,
        corner: [i32; 2],
        barrier: u32,
        blocks: u32,
    ) -> Result {
        let map = self.read_tensor_map(map)?;
        let (x, y) = (i64::from(corner[0]) * i64::from(map.element_bytes), i64::from(corner[1]));
        require!(
            x % CHUNK_BYTES as i64 == 0,
            LaunchFailed,
            "a box starts at byte {x} of its row, which is not a multiple of {CHUNK_BYTES}"
        );
        let (width, swizzle) = (map.box_row_bytes as usize, map.swizzle_bytes as usize);
        require!(
            swizzle == CHUNK_BYTES || swizzle == width,
            LaunchFailed,
            "the layout of a box of {width} bytes a row, in a swizzle of {swizzle}, is undocumented"
        );
        require_multiple(to, BOX_ALIGNMENT.max(8 * swizzle))?;

        let inside = x.max(0)..(x + width as i64).min(map.row_bytes as i64);
        let fill = |data: &mut Vec<u8>, length: usize| {
            let fill = if map.fills_with_nan { POISON } else { [0; 2] };
            data.extend((data.len()..length).map(|index| fill[index % 2]));
        };
        let mut data = Vec::with_capacity(width * map.box_rows as usize);
        for row in y..y + i64::from(map.box_rows) {
            let start = data.len();
            if (0..map.rows as i64).contains(&row) && !inside.is_empty() {
                fill(&mut data, start + (inside.start - x) as usize);
                let offset = (row as u64).wrapping_mul(map.stride) + inside.start as u64;
                let size = (inside.end - inside.start) as usize;
                self.fetch(map.address.wrapping_add(offset) as usize, size, &mut data)?;
            }
            fill(&mut data, start + width);
        }
        self.deliver(&data, (to, swizzle), barrier, blocks)
    }

    /// Writes `data` to each of `blocks`, at an address and with a swizzle of some width.
    fn deliver(
        &mut self,
        data: &[u8],
        (to, swizzle): (u32, usize),
        barrier: u32,
        blocks: u32,
    ) -> Result {
        require!(blocks != 0, LaunchFailed, "a multicast names no block");
        let (issuer, known) = (self.rank, self.clock.past_of(self.warp()));
        for rank in (0..u32::BITS as usize).filter(|rank| blocks >> rank & 1 == 1) {
            let copy = self.count_copy(barrier, rank, to..to + data.len() as u32)?;
            self.switch_to(rank);
            let region = self.region_at(to as usize, USER);
            let written = region.and_then(|region| {
                let start = region.offset_of(to as usize, data.len(), USER)?;
                let block = self.block();
                let mut races = block.races.asynchronous(&region.host, &known);
                let raced =
                    data.chunks_exact(CHUNK_BYTES).enumerate().try_for_each(|(index, chunk)| {
                        // The region starts at a multiple of the pattern's period.
                        let offset = swizzled(start + index * CHUNK_BYTES, swizzle);
                        // SAFETY: swizzling keeps a chunk in its row, and the rows fit the region.
                        unsafe {
                            pointer(region.host.start + offset)
                                .copy_from(chunk.as_ptr(), CHUNK_BYTES)
                        };
                        races.copy_to(offset, copy).map_err(|rival| (offset, rival))
                    });
                raced.map_err(|(offset, rival)| {
                    let copy = format!("copy to block {}", block.index);
                    block.race(&copy, offset, &region.host, rival)
                })
            });
            self.switch_to(issuer);
            written?;
        }
        Ok(())
    }
}
