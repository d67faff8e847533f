//! The `.npz` files of `scipy.sparse.save_npz`.

mod archive;
mod layout;
mod stream;
mod write;

use std::path::Path;

use sparse_format::{Coo, Csr, Element, Shape};

use self::archive::Archive;
use self::layout::{Layout, OUTSIDE, Positions};
pub(crate) use self::stream::{read_in_one_piece, stream};
pub(crate) use self::write::write;
use crate::export::Export;
use crate::fit::Fit;
use crate::limits::{Holding, check_memory, csr_bytes};
use crate::scalars::Scalar;
use crate::threads::in_pool;
use crate::{Error, Fault};

/// Reads a matrix that `scipy.sparse.save_npz` wrote, in any format, on the current rayon pool.
///
/// Indices may be unsorted, duplicates are summed, and stored zeros are kept except in DIA.
///
/// # Errors
/// If the file is damaged, holds no 2-D sparse matrix, does not fit in memory, or has a value
/// that does not fit `T`.
pub fn read_npz<T: Element>(path: impl AsRef<Path>) -> Result<Csr<T>, Error> {
    read(path.as_ref(), Fit::of::<T>())
}

/// Writes what `scipy.sparse.load_npz` opens as a `csr_array`. SciPy's sparse arrays have no floats
/// narrower than `f32`, so those are written as `f32`.
///
/// # Errors
/// If the file cannot be written. An old file at `path` is then left as it was.
pub fn write_npz<T: Element>(path: impl AsRef<Path>, matrix: &Csr<T>) -> Result<(), Error> {
    write(path.as_ref(), &Export::new(matrix), &mut |_, _| {})
}

pub(crate) fn shape(path: &Path) -> Option<Shape> {
    Some(Layout::read(&mut Archive::open(path).ok()?, Holding::Part).ok()?.shape)
}

pub(crate) fn scalar(path: &Path) -> Result<Scalar, Error> {
    let layout = Layout::read(&mut Archive::open(path)?, Holding::Part)?;
    layout.data.scalar().map_err(|fault| fault.in_file(path))
}

pub(crate) fn read<T: Element>(path: &Path, fit: Fit) -> Result<Csr<T>, Error> {
    let mut values = Vec::new();
    let (layout, positions) = read_arrays(path, size_of::<T>(), &mut |archive| {
        archive.values("data", fit).map(|read| values = read)
    })?;
    assemble(&layout, positions, values, fit).map_err(|fault| fault.in_file(path))
}

/// Inflates the indices while `read_values` inflates `data`.
fn read_arrays(
    path: &Path,
    value_bytes: usize,
    read_values: &mut (dyn FnMut(&mut Archive<'_>) -> Result<(), Error> + Send),
) -> Result<(Layout, Positions), Error> {
    let (mut archive, mut second) = (Archive::open(path)?, Archive::open(path)?);
    let layout = Layout::read(&mut archive, Holding::Small)?;
    layout.check_lengths(&mut archive)?;
    check_memory(layout.peak_bytes(value_bytes)).map_err(|fault| fault.in_file(path))?;
    let (positions, values) =
        in_pool(|| rayon::join(|| layout.positions(&mut second), || read_values(&mut archive)));
    let positions = positions?;
    values.map(|()| (layout, positions))
}

fn assemble<T: Element>(
    layout: &Layout,
    positions: Positions,
    mut values: Vec<T>,
    fit: Fit,
) -> Result<Csr<T>, Fault> {
    let (mut rows, mut columns) = match positions {
        Positions::Sorted { offsets, columns } => {
            return Ok(sparse_format::assembly::sorted_csr(
                layout.shape,
                offsets,
                columns,
                values,
                sparse_format::assembly::Excess::Saturate,
            )?);
        }
        Positions::Listed { rows, columns } => (rows, columns),
    };
    let mut kept = 0;
    for entry in 0..values.len() {
        if rows[entry] != OUTSIDE && !(layout.drops_zeros() && values[entry] == T::default()) {
            (rows[kept], columns[kept], values[kept]) =
                (rows[entry], columns[entry], values[entry]);
            kept += 1;
        }
    }
    rows.truncate(kept);
    columns.truncate(kept);
    values.truncate(kept);
    check_memory(csr_bytes::<T>(layout.shape.rows(), kept))?;
    let listed = Coo::new(layout.shape, rows, columns, values)?;
    let mut matrix = listed.sorted(sparse_format::assembly::Excess::Saturate)?;
    if matrix.nnz() < listed.nnz() {
        match layout.data.scalar()? {
            // In NumPy, true and true add up to true.
            Scalar::Bool => {
                let values = matrix.values_mut().iter_mut();
                values.for_each(|value| *value = T::from_f64(value.to_f64().min(1.0)));
            }
            scalar if scalar.is_float() => {
                Fit::of::<T>().check_sums(&matrix, &mut listed.triplets(), 0)?;
            }
            _ => fit.check_sums(&matrix, &mut listed.triplets(), 0)?,
        }
    }
    Ok(matrix)
}
