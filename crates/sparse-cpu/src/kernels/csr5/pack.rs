//! Cuts consecutive rows into tiles, and describes them.

use std::array::from_fn;

use sparse_format::Csr;

use super::geometry::{DEPTH, EMPTY_ROW, TILE, WIDTH};
use super::{Descriptor, Tiles};
use crate::CpuError;
use crate::runtime::columns::{Columns, push_lanes};
use crate::runtime::memory::{collect, with_huge_pages, zeroed};
use crate::simd::{Slot, Stored};

/// `offsets` says where each row starts among the entries of `csr`, and where the last one ends.
pub(super) fn pack<T: Stored>(csr: &Csr<T>, offsets: &[u32]) -> Result<Tiles<T>, CpuError> {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let slots = (end - start).div_ceil(TILE) * DEPTH;
    let mut columns = Columns::new(csr.pattern(), start..end, slots)?;
    let mut values = with_huge_pages(slots)?;
    for first in (start..end).step_by(TILE) {
        let edge = |lane| end.min(first + lane * DEPTH);
        let lanes: [_; WIDTH] = from_fn(|lane| edge(lane)..edge(lane + 1));
        columns.push(csr.pattern().columns(), &lanes, DEPTH);
        push_lanes(&mut values, Slot::zeros(), csr.values(), &lanes, DEPTH, |value| value);
    }
    let (descriptors, places) = describe(offsets)?;
    Ok(Tiles { descriptors, columns, values, places })
}

fn describe(offsets: &[u32]) -> Result<(Vec<Descriptor>, Vec<u8>), CpuError> {
    let relative = |offset: u32| (offset - offsets[0]) as usize;
    let tiles = relative(offsets[offsets.len() - 1]).div_ceil(TILE);
    // One bit an entry. The last offset starts the filling, or a tile that is never made.
    let mut starts = zeroed::<u16>((tiles + 1) * WIDTH)?;
    for entry in offsets.iter().map(|&offset| relative(offset)) {
        starts[entry / DEPTH] |= 1 << (entry % DEPTH);
    }
    let mut rows_done = 0;
    let describe_tile = |(tile, starts): (usize, &[u16; WIDTH])| {
        let ends = offsets[1 + rows_done..].iter();
        rows_done += ends.take_while(|&&end| relative(end) <= (tile + 1) * TILE).count();
        let lanes_starting = |step: usize| {
            (0..WIDTH).fold(0, |mask, lane| mask | ((starts[lane] >> step & 1) as u8) << lane)
        };
        Descriptor {
            continues: from_fn(|step| !lanes_starting(step)),
            carry_places: from_fn(|lane| {
                (starts[lane].trailing_zeros() as usize * WIDTH + lane) as u8
            }),
            rows_done: rows_done as u32,
        }
    };
    let descriptors = collect(starts.as_chunks().0[..tiles].iter().enumerate().map(describe_tile))?;
    let place = |span: &[u32]| {
        let last = relative(span[1]).wrapping_sub(1) % TILE;
        let place = ((last % DEPTH + 1) * WIDTH + last / DEPTH) as u8;
        if span[0] == span[1] { EMPTY_ROW } else { place }
    };
    Ok((descriptors, collect(offsets.windows(2).map(place))?))
}

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, Csr5};

    use super::*;

    #[test]
    fn tiles_and_flags_are_those_of_the_public_format() {
        let mut random = fastrand::Rng::with_seed(1);
        let lengths = (0..90).map(|_| [0, 1, 2, 16, 150][random.usize(..5)]).enumerate();
        let entries = lengths.flat_map(|(row, n)| (0..n).map(move |col| (row, col)));
        let triplets = entries.zip(1_u16..).map(|((row, col), value)| (row, col, f32::from(value)));
        let csr = Coo::from_triplets((90, 150), triplets).unwrap().to_csr().unwrap();
        let (ours, public) = (
            pack(&csr, csr.pattern().offsets()).unwrap(),
            Csr5::from_csr(&csr, WIDTH, DEPTH).unwrap(),
        );
        for entry in 0..public.tile_count() * TILE {
            let (tile, step, lane) = (entry / TILE, entry % TILE / WIDTH, entry % WIDTH);
            assert_eq!(ours.values[entry / WIDTH].0[lane], public.values()[entry]);
            // The public format flags every tile's first entry.
            let starts =
                entry % TILE == 0 || ours.descriptors[tile].continues[step] >> lane & 1 == 0;
            assert_eq!(starts, public.bit_flags()[tile * WIDTH + lane] >> step & 1 == 1);
        }
    }
}
