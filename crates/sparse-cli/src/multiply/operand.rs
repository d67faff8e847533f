//! The dense operand: read from a file, or made up.

use anyhow::{Result, anyhow};
use sparse_dispatch::{Backend, Cpu, DenseLayout, Dtype, Element};

use super::Arguments;

pub struct Operand<T> {
    pub values: Vec<T>,
    pub layout: DenseLayout,
    pub is_vector: bool,
}

impl<T: Element> Operand<T> {
    /// X, for a matrix with `rows` columns.
    pub fn new(arguments: &Arguments, rows: usize) -> Result<Self> {
        if let Some(path) = &arguments.x {
            let array = sparse_io::read_npy::<T>(path)?;
            let (layout, is_vector) = (array.layout(), array.is_vector());
            return Ok(Self { values: array.into_values(), layout, is_vector });
        }
        let width = arguments.width.unwrap_or(1);
        // Tensor cores read an 8-bit X fastest as a linear layer's inputs lie.
        let is_by_columns = T::DTYPE.size() == 1;
        let layout = if is_by_columns {
            DenseLayout::col_major(rows, width)
        } else {
            DenseLayout::row_major(rows, width)
        };
        let scale = if T::DTYPE == Dtype::I8 { 1.0 } else { 0.125 };
        let cycle: [T; 7] = std::array::from_fn(|step| T::from_f64((8 + step) as f64 * scale));
        let mut values = Cpu::new().zeros(element_count(layout)?)?;
        for (index, line) in
            values.chunks_mut(if is_by_columns { rows } else { width }.max(1)).enumerate()
        {
            line.iter_mut()
                .zip(cycle.iter().cycle().skip(index % 7))
                .for_each(|(value, &next)| *value = next);
        }
        Ok(Self { values, layout, is_vector: arguments.width.is_none() })
    }
}

/// The layout of a result with `rows` rows, in the same order as `x`.
pub fn result_layout(x: DenseLayout, rows: usize) -> DenseLayout {
    match x.col_stride() {
        1 => DenseLayout::row_major(rows, x.cols()),
        _ => DenseLayout::col_major(rows, x.cols()),
    }
}

pub fn element_count(layout: DenseLayout) -> Result<usize> {
    let (rows, cols) = (layout.rows(), layout.cols());
    rows.checked_mul(cols).ok_or_else(|| anyhow!("a dense {rows} x {cols} matrix is too large"))
}
