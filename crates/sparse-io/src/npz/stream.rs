//! Reads a `.npz` file whose matrix is not to be held as one `Csr`.

use std::path::Path;

use sparse_format::assembly::small_limit;
use sparse_format::{Element, LargeCsr};

use super::archive::Archive;
use super::layout::{Kind, Layout};
use crate::fit::Fit;
use crate::limits::{Holding, check_memory};
use crate::matrix_market::{Entries, Listing, Sink, Symmetry};
use crate::{Error, Fault};

const PIECE: usize = 1 << 15;

/// The matrix, if it is small, or is sorted CSR and so can be read straight into its arrays.
pub(crate) fn read_in_one_piece<T: Element>(path: &Path) -> Result<Option<LargeCsr<T>>, Error> {
    let (mut archive, fit) = (Archive::open(path)?, Fit::of::<T>());
    let layout = Layout::read(&mut archive, Holding::Large)?;
    if layout.data.len() <= small_limit() || matches!(layout.kind, Kind::Bsr | Kind::Dia) {
        return Ok(Some(super::read(path, fit)?.into()));
    }
    check_memory(layout.peak_bytes(size_of::<T>())).map_err(|fault| fault.in_file(path))?;
    if layout.kind != Kind::Csr {
        return Ok(None);
    }
    layout.check_lengths(&mut archive)?;
    let (offsets, columns) = (offsets(&mut archive, &layout)?, archive.indices("indices")?);
    let rises =
        |span: &[u64]| columns[span[0] as usize..span[1] as usize].is_sorted_by(|a, b| a < b);
    if offsets.last() != Some(&(columns.len() as u64)) || !offsets.windows(2).all(rises) {
        return Ok(None);
    }
    let matrix = LargeCsr::new(layout.shape, offsets, columns, archive.values("data", fit)?);
    matrix.map(Some).map_err(|error| Fault::from(error).in_file(path))
}

fn offsets(archive: &mut Archive<'_>, layout: &Layout) -> Result<Vec<u64>, Error> {
    archive.header("indptr")?.integers().map_err(|fault| fault.in_array(archive.path, "indptr"))?;
    let offsets = archive.values::<f64>("indptr", Fit::Exact)?;
    let [first, last] = [offsets[0], offsets[offsets.len() - 1]];
    if first != 0.0 || last > layout.data.len() as f64 || !offsets.is_sorted() {
        let (expected, found) =
            ("indptr to rise from 0 to the number of indices", "other offsets".into());
        return Err(Fault::Unexpected { expected, found }.in_file(archive.path));
    }
    Ok(offsets.into_iter().map(|offset| offset as u64).collect())
}

/// Hands over the entries a piece at a time, by reading the arrays side by side.
pub(crate) fn stream(path: &Path, fit: Fit, sink: Sink<'_>) -> Result<Listing, Error> {
    let [archive, first, second] =
        &mut [Archive::open(path)?, Archive::open(path)?, Archive::open(path)?];
    let layout @ Layout { kind, shape, .. } = Layout::read(archive, Holding::Part)?;
    layout.check_lengths(archive)?;
    let (mut count, mut offsets) = (layout.data.len(), Vec::new());
    let has_coords = kind == Kind::Coo && archive.has("coords");
    let mut indices = match kind {
        Kind::Csr | Kind::Csc => {
            offsets = self::offsets(archive, &layout)?;
            count = offsets[offsets.len() - 1] as usize;
            vec![first.array("indices")?]
        }
        Kind::Coo if !has_coords => vec![first.array("row")?, second.array("col")?],
        Kind::Coo if archive.header("coords")?.order == npyz::Order::C => {
            let mut columns = second.array("coords")?;
            for done in (0..count).step_by(PIECE) {
                columns.next(PIECE.min(count - done), Fit::Exact)?;
            }
            vec![first.array("coords")?, columns]
        }
        _ => return Err(crate::bands::whole_only().in_file(path)),
    };
    indices
        .iter()
        .try_for_each(|array| array.header.integers().map(drop))
        .map_err(|fault| fault.in_file(path))?;
    let (mut data, mut line) = (archive.array("data")?, 0);
    for done in (0..count).step_by(PIECE) {
        let len = PIECE.min(count - done);
        let mut both = indices
            .iter_mut()
            .map(|array| array.next(len, Fit::Exact))
            .collect::<Result<Vec<_>, _>>()?;
        if both.len() == 1 {
            let line_of = |entry: usize| {
                line += offsets[line + 1..].iter().take_while(|&&end| end <= entry as u64).count();
                line as f64
            };
            both.insert(usize::from(kind == Kind::Csc), (done..done + len).map(line_of).collect());
        }
        let cells = both[0].iter().zip(&both[1]);
        let is_inside = |index: f64, extent: usize| (0.0..extent as f64).contains(&index);
        if let Some((row, col)) = cells
            .clone()
            .find(|&(&row, &col)| !is_inside(row, shape.rows()) || !is_inside(col, shape.cols()))
        {
            let found = format!("an entry at ({row}, {col}) in a {shape} matrix");
            return Err(
                Fault::Unexpected { expected: "indices within the shape", found }.in_file(path)
            );
        }
        let parts = data.next(len, fit)?;
        let part = |which: usize| {
            parts.chunks(parts.len() / len).filter_map(|own| own.get(which).copied()).collect()
        };
        let cells = cells.map(|(&row, &col)| [row as u32, col as u32]).collect();
        sink(Entries { cells, values: part(0), imaginary: part(1) }, false)
            .map_err(|fault| fault.in_file(path))?;
    }
    indices.into_iter().chain([data]).try_for_each(super::archive::Array::finish)?;
    Ok(Listing { shape, symmetry: Symmetry::General, fit, origin: 0 })
}
