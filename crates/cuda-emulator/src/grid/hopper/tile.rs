//! Where a `wgmma` descriptor says that the elements of a tile are.

use crate::failure::{Result, require};
use crate::grid::races::CHUNK_BYTES;

const FIELD: u64 = 0x3FFF;
/// The start, the two strides and the swizzle. Aligned tiles need no base offset.
const MODELLED_BITS: u64 = FIELD | FIELD << 16 | FIELD << 32 | 3 << 62;
/// A swizzle's pattern repeats after this many rows.
const ROWS: usize = 8;

/// Where the byte at `address` goes under a swizzle of `width` bytes, or of 16 for none.
#[inline]
pub fn swizzled(address: usize, width: usize) -> usize {
    address ^ ((address >> 7) & (width / CHUNK_BYTES - 1)) << 4
}

/// The part of A or B that one instruction reads.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Rows of A, or columns of B.
    pub mn: usize,
    pub k: usize,
    pub element_bytes: usize,
    pub is_mn_major: bool,
}

pub struct Tile {
    pub start: usize,
    leading: usize,
    stride: usize,
    width: usize,
    extent: Extent,
}

impl Tile {
    pub fn new(descriptor: u64, extent: Extent) -> Result<Self> {
        require!(
            descriptor & !MODELLED_BITS == 0,
            LaunchFailed,
            "the descriptor {descriptor:#018x} has bits outside its fields, which count 16 bytes"
        );
        let field = |shift: u32| (descriptor >> shift & FIELD) as usize * CHUNK_BYTES;
        let (start, width) = (field(0), [CHUNK_BYTES, 128, 64, 32][(descriptor >> 62) as usize]);
        if width > CHUNK_BYTES {
            require!(
                start % (ROWS * width) < width,
                LaunchFailed,
                "a tile at {start:#x} with a swizzle of {width} bytes is not aligned to {}",
                ROWS * width
            );
            let bytes = extent.k * extent.element_bytes;
            require!(
                extent.is_mn_major || start % width + bytes <= width,
                LaunchFailed,
                "{bytes} bytes of K from byte {} run past the end of a swizzled row of {width}",
                start % width
            );
        }
        Ok(Self { start, leading: field(16), stride: field(32), width, extent })
    }

    /// The shared address of an element.
    #[inline]
    pub fn address(&self, mn: usize, k: usize) -> usize {
        let Self { start, leading, stride, width, extent } = *self;
        let (row, x) = if extent.is_mn_major { (k, mn) } else { (mn, k) };
        let x = x * extent.element_bytes;
        let swaps = extent.is_mn_major && width == CHUNK_BYTES;
        let (down, across) = if swaps { (leading, stride) } else { (stride, leading) };
        let (slab, within) = (x >> width.trailing_zeros(), x & (width - 1));
        swizzled(start + row / ROWS * down + row % ROWS * width + slab * across + within, width)
    }

    /// Visits the first element of each run of 16 bytes.
    #[inline]
    pub fn for_each_chunk(&self, mut visit: impl FnMut(usize, usize) -> Result) -> Result {
        let Extent { mn, k, element_bytes, is_mn_major } = self.extent;
        let run = CHUNK_BYTES / element_bytes;
        let (mn_step, k_step) = if is_mn_major { (run, 1) } else { (1, run) };
        for k in (0..k).step_by(k_step) {
            (0..mn).step_by(mn_step).try_for_each(|mn| visit(mn, k))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::path::Path;
    use std::{env, fs};

    use super::*;

    fn table(name: &str) -> Vec<Vec<String>> {
        let data = env::var_os("SPARSE_TEST_DATA").expect("SPARSE_TEST_DATA is set");
        let text = fs::read_to_string(Path::new(&data).join(format!("fragments/{name}.csv")));
        let cells = |line: &str| line.split(',').map(String::from).collect();
        text.unwrap().lines().skip(1).map(cells).collect()
    }

    #[test]
    #[ignore = "needs SPARSE_TEST_DATA"]
    fn descriptors_follow_the_tables() {
        const MOVED: usize = 3072;
        let pieces = table("smem_descriptors");
        assert!(pieces.len() > 100);
        for piece in pieces {
            let number = |cell: &String| cell.parse::<usize>().unwrap();
            let offsets: HashMap<_, _> = (table(&format!("smem_{}", piece[0])).iter())
                .map(|row| ((number(&row[0]), number(&row[1])), number(&row[2])))
                .collect();
            let [mn0, k0, mn, k] = [2, 3, 4, 5].map(|column| number(&piece[column]));
            let descriptor = u64::from_str_radix(&piece[6][2..], 16).unwrap() + MOVED as u64 / 16;
            let is_mn_major = piece[0].starts_with("mn");
            // An 8-bit tile has the offsets of a K-major 16-bit one, at twice the K.
            for scale in 1..=if is_mn_major { 1 } else { 2 } {
                let extent = Extent { mn, k: k * scale, element_bytes: 2 / scale, is_mn_major };
                let (tile, mut chunks) = (Tile::new(descriptor, extent).unwrap(), 0);
                let check = |mn, k| {
                    let expected = MOVED + offsets[&(mn0 + mn, k0 + k / scale)];
                    assert_eq!(tile.address(mn, k), expected, "{piece:?}: ({mn}, {k})");
                    chunks += 1;
                    Ok(())
                };
                tile.for_each_chunk(check).unwrap();
                assert_eq!(chunks, mn * k / 8);
            }
        }
    }
}
