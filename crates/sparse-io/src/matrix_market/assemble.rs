//! Sorts listed entries and their mirror images into rows.

use rayon::prelude::*;
use sparse_format::assembly::{Band, is_scattered};
use sparse_format::{Csr, Element, Shape};

use super::entries::Entries;
use super::header::Symmetry;
use crate::Fault;
use crate::fit::Fit;
use crate::limits::reserve;
use crate::rows::build_in_bands;
use crate::threads::{in_pool, thread_count};

/// How a file's entries make a matrix.
#[derive(Clone, Copy)]
pub(crate) struct Listing {
    pub(crate) shape: Shape,
    pub(crate) symmetry: Symmetry,
    /// What sums of duplicates are held to.
    pub(crate) fit: Fit,
    /// The file's number for the first row and column.
    pub(crate) origin: usize,
}

impl Listing {
    /// A stable counting sort, so duplicates are summed in file order on any number of threads.
    pub(crate) fn to_csr<T: Element>(self, blocks: &[Entries<T>]) -> Result<Csr<T>, Fault> {
        // Every band scans every entry, so many bands would only compete for memory bandwidth.
        const MAX_BANDS: usize = 8;
        let mirror = self.symmetry != Symmetry::General;
        let image = |value: T| match (self.symmetry, value.to_parts()) {
            (Symmetry::Skew, [real, imaginary]) => T::from_parts([-real, -imaginary]),
            (Symmetry::Hermitian, [real, imaginary]) if T::DTYPE.is_complex() => {
                T::from_parts([real, -imaginary])
            }
            _ => value,
        };
        let cells: Vec<_> = blocks.iter().map(|block| &block.cells[..]).collect();
        let listed_count: usize = cells.iter().map(|cells| cells.len()).sum();
        let images = if mirror { count_off_diagonal(&cells) } else { 0 };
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
        let bands = thread_count().min(MAX_BANDS);
        let sample = cells.iter().step_by(cells.len() / 8 + 1).copied().flatten();
        let mut sample = sample.flat_map(|cell| &cell[..1 + usize::from(mirror)]).copied();
        let is_scattered = is_scattered(listed_count + images, &mut sample);
        let matrix = build_in_bands(self.shape, bands, is_scattered, &count, &fill)?;
        if matrix.nnz() < listed_count + images {
            if mirror {
                check_one_triangle(&cells)?;
            }
            let listed = blocks.iter().flat_map(|block| block.cells.iter().zip(&block.values));
            let mut listed = listed.flat_map(|(&[row, col], &value)| {
                let (row, col) = (row as usize, col as usize);
                let both = [(row, col, value), (col, row, image(value))];
                both.into_iter().take(if mirror && row != col { 2 } else { 1 })
            });
            self.fit.check_sums(&matrix, &mut listed, self.origin)?;
        }
        Ok(matrix)
    }
}

fn count_off_diagonal(blocks: &[&[[u32; 2]]]) -> usize {
    let count = |block: &&[[u32; 2]]| block.iter().filter(|[row, col]| row != col).count();
    in_pool(|| blocks.par_iter().map(count).sum())
}

/// Refuses an entry that is listed along with its mirror image, which mirroring would double.
fn check_one_triangle(blocks: &[&[[u32; 2]]]) -> Result<(), Fault> {
    let cells = || blocks.iter().copied().flatten().copied();
    let (above, mut upper) = (|| cells().filter(|[row, col]| row < col), Vec::new());
    if cells().all(|[row, col]| row <= col) {
        return Ok(());
    }
    reserve(&mut upper, above().count())?;
    upper.extend(above());
    in_pool(|| upper.par_sort_unstable());
    match cells().find(|&[row, col]| row > col && upper.binary_search(&[col, row]).is_ok()) {
        Some([row, col]) => {
            Err(Fault::BothTriangles { row: row as usize + 1, col: col as usize + 1 })
        }
        None => Ok(()),
    }
}
