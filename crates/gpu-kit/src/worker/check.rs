//! Checks a product that is too large to compute in full on the host.

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{Csr, DenseLayout, DenseMut, DenseRef, Dtype, Element, Product};

use crate::operands::Timed;

const SAMPLED_ELEMENTS: usize = 2048;
const SAMPLED_COLUMNS: usize = 16;

/// The reference's result where some rows and columns of Y cross.
pub struct Sample {
    rows: Vec<usize>,
    cols: Vec<usize>,
    expected: Expected,
}

impl Sample {
    /// `columns` is X, column after column.
    pub fn new<T: Timed>(a: &Csr<T>, columns: &[T]) -> Result<Self> {
        let (height, depth) = (a.shape().rows(), a.shape().cols());
        let cols = pick(columns.len() / depth, SAMPLED_COLUMNS);
        let mut rows = pick(height, SAMPLED_ELEMENTS / cols.len());
        rows.extend((0..height).max_by_key(|&row| a.row(row).0.len()));

        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for (row_indices, row_values) in rows.iter().map(|&row| a.row(row)) {
            indices.extend(row_indices);
            values.extend(row_values);
            offsets.push(indices.len() as u32);
        }
        let a = Csr::new((rows.len(), depth), offsets, indices, values)?;
        let x: Vec<_> =
            cols.iter().flat_map(|col| &columns[col * depth..][..depth]).copied().collect();
        let x = DenseRef::new(&x, DenseLayout::col_major(depth, cols.len()))?;
        let mut y = vec![T::Y::default(); rows.len() * cols.len()];
        let mut y = DenseMut::new(&mut y, DenseLayout::row_major(rows.len(), cols.len()))?;
        let expected = Expected::new(&a, &Product::new(&x, &mut y))?;
        // One sample serves every contender.
        let expected = sparse_kernels::kernels().fold(expected, Expected::allowing_for);
        Ok(Self { rows, cols, expected })
    }

    /// `y` must have started as NaN. An error below `allowance`, relative to its terms, also passes.
    pub fn check<T: Element>(&self, y: &[T], layout: DenseLayout, allowance: f64) -> Result<()> {
        let has_nan = |chunk: &[T]| chunk.iter().any(|value| value.to_f64().is_nan());
        if let Some(chunk) = y.par_chunks(1 << 12).position_first(has_nan) {
            bail!("Y is unwritten or NaN somewhere in the 4096 elements from {}", chunk << 12);
        }
        let at = |row, col| y[row * layout.row_stride() + col * layout.col_stride()];
        let found: Vec<_> = self
            .rows
            .iter()
            .flat_map(|&row| self.cols.iter().map(move |&col| at(row, col)))
            .collect();
        let view = DenseRef::new(&found, DenseLayout::row_major(self.rows.len(), self.cols.len()))?;
        let deviation = self.expected.deviation(view);
        let (row, col) = deviation.position();
        let index = row * self.cols.len() + col;
        ensure!(
            deviation.is_within_bound() || deviation.relative() < allowance,
            "Y[{}, {}] is {}, not {}",
            self.rows[row],
            self.cols[col],
            found[index],
            self.expected.values().nth(index).unwrap_or_default()
        );
        Ok(())
    }
}

/// A peer may round its partial sums to a 16-bit Y's type. TF32 cuts both factors to 10 fraction bits.
pub fn peer_allowance(y: Dtype, is_tf32: bool) -> f64 {
    match y {
        Dtype::F32 if is_tf32 => 2f64.powi(-9),
        Dtype::F16 => 2f64.powi(-10),
        Dtype::Bf16 => 2f64.powi(-7),
        _ => 0.0,
    }
}

/// The first, the last, and some at random.
fn pick(extent: usize, count: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(extent as u64);
    let mut picked: Vec<_> =
        (0..count).map(|_| random.usize(..extent)).chain([0, extent - 1]).collect();
    picked.sort_unstable();
    picked.dedup();
    picked
}
