//! Splits a rank's rows into the columns that it owns and the rest.

use std::ops::Range;

use sparse_dispatch::sparse_format::backend::{Compressed, zeroed};
use sparse_dispatch::{CsrRef, Element, FormatError};

/// CSR arrays whose entries keep the caller's order.
pub(crate) struct Part<T> {
    cols: usize,
    offsets: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> Part<T> {
    fn new(rows: usize, cols: usize, nnz: usize) -> Result<Self, FormatError> {
        Ok(Self { cols, offsets: zeroed(rows + 1)?, columns: zeroed(nnz)?, values: zeroed(nnz)? })
    }

    pub fn view(&self) -> Result<CsrRef<'_, T>, FormatError> {
        CsrRef::new((self.offsets.len() - 1, self.cols), &self.offsets, &self.columns, &self.values)
    }
}

pub(crate) struct Split<T> {
    /// All the rows, and the rank's own columns.
    pub local: Part<T>,
    /// The rows of `boundary`, and the columns of `halo`.
    pub remote: Part<T>,
    /// The rows that have a column of another rank's.
    pub boundary: Vec<u32>,
    /// Those columns, sorted.
    pub halo: Vec<u32>,
    /// For each of the caller's entries, whether it went to `remote`.
    pub is_remote: Vec<bool>,
}

impl<T: Element> Split<T> {
    pub fn new(matrix: Compressed<'_, T>, own: Range<usize>) -> Result<Self, FormatError> {
        matrix.check()?;
        let (rows, nnz) = (matrix.rows(), matrix.rows().nnz());
        let mut is_remote = zeroed::<bool>(nnz)?;
        for (at, flag) in is_remote.iter_mut().enumerate() {
            *flag = !own.contains(&rows.columns.at(at));
        }
        let remote_nnz = is_remote.iter().filter(|&&flag| flag).count();
        let is_boundary = |&row: &usize| is_remote[rows.row_range(row)].contains(&true);
        let mut boundary = zeroed((0..rows.shape.rows()).filter(is_boundary).count())?;

        let mut local = Part::new(rows.shape.rows(), own.len(), nnz - remote_nnz)?;
        let mut remote = Part::new(boundary.len(), 0, remote_nnz)?;
        let (mut filled, mut boundary_rows) = ([0; 2], 0);
        for row in 0..rows.shape.rows() {
            for at in rows.row_range(row) {
                let (part, next, first) = match is_remote[at] {
                    false => (&mut local, &mut filled[0], own.start),
                    true => (&mut remote, &mut filled[1], 0),
                };
                part.columns[*next] = (rows.columns.at(at) - first) as u32;
                part.values[*next] = matrix.values()[at];
                *next += 1;
            }
            local.offsets[row + 1] = filled[0];
            if filled[1] > remote.offsets[boundary_rows] {
                boundary[boundary_rows] = row as u32;
                boundary_rows += 1;
                remote.offsets[boundary_rows] = filled[1];
            }
        }

        let mut halo = zeroed(remote_nnz)?;
        halo.copy_from_slice(&remote.columns);
        halo.sort_unstable();
        halo.dedup();
        for col in &mut remote.columns {
            *col = halo.partition_point(|other| other < col) as u32;
        }
        remote.cols = halo.len();
        Ok(Self { local, remote, boundary, halo, is_remote })
    }
}
