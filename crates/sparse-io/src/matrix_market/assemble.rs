//! Sorts listed entries and their mirror images into rows.

use rayon::prelude::*;
use sparse_format::{Csr, Element};

use super::entries::Entries;
use super::header::{Header, Symmetry};
use crate::Fault;
use crate::limits::reserve;
use crate::rows::{Band, build_in_bands};

/// A stable counting sort, so duplicates are summed in file order on any number of threads.
pub(super) fn to_csr<T: Element>(header: &Header, blocks: &[Entries<T>]) -> Result<Csr<T>, Fault> {
    // Every band scans every entry, so many bands would only compete for memory bandwidth.
    const MAX_BANDS: usize = 8;
    let mirror = header.symmetry != Symmetry::General;
    let negate = header.symmetry == Symmetry::Skew;
    let image = |value: T| if negate { T::from_f64(-value.to_f64()) } else { value };
    let cells: Vec<_> = blocks.iter().map(|block| &block.cells[..]).collect();
    let images = if mirror { count_images(&cells)? } else { 0 };
    let count = |first_row: usize, lengths: &mut [u32]| {
        let mut tally = |row: u32| {
            if let Some(length) = lengths.get_mut((row as usize).wrapping_sub(first_row)) {
                *length += 1;
            }
        };
        for block in blocks {
            for &[row, col] in &block.cells {
                tally(row);
                if mirror && row != col {
                    tally(col);
                }
            }
        }
    };
    let fill = |band: &mut Band<'_, T>| {
        for block in blocks {
            for (&[row, col], &value) in block.cells.iter().zip(&block.values) {
                band.offer(row as usize, col, value);
                if mirror && row != col {
                    band.offer(col as usize, row, image(value));
                }
            }
        }
    };
    let bands = rayon::current_num_threads().min(MAX_BANDS);
    let matrix = build_in_bands(header.shape, bands, &count, &fill)?;
    if matrix.nnz() < header.entries + images {
        let listed = blocks.iter().flat_map(|block| block.cells.iter().zip(&block.values));
        let mut listed = listed.flat_map(|(&[row, col], &value)| {
            let (row, col) = (row as usize, col as usize);
            let both = [(row, col, value), (col, row, image(value))];
            both.into_iter().take(if mirror && row != col { 2 } else { 1 })
        });
        header.fit.check_sums(&matrix, &mut listed, 1)?;
    }
    Ok(matrix)
}

/// Counts the entries off the diagonal. One that is listed along with its mirror image is refused,
/// because mirroring would silently double it.
fn count_images(blocks: &[&[[u32; 2]]]) -> Result<usize, Fault> {
    let count = |keep: fn(&&[u32; 2]) -> bool| -> usize {
        blocks.par_iter().map(|block| block.iter().filter(keep).count()).sum()
    };
    let (above, below) = (count(|[row, col]| row < col), count(|[row, col]| row > col));
    if above == 0 || below == 0 {
        return Ok(above + below);
    }
    let cells = || blocks.iter().copied().flatten();
    let mut upper = Vec::new();
    reserve(&mut upper, above)?;
    upper.extend(cells().copied().filter(|[row, col]| row < col));
    upper.par_sort_unstable();
    match cells().find(|&&[row, col]| row > col && upper.binary_search(&[col, row]).is_ok()) {
        Some(&[row, col]) => {
            Err(Fault::BothTriangles { row: row as usize + 1, col: col as usize + 1 })
        }
        None => Ok(above + below),
    }
}
