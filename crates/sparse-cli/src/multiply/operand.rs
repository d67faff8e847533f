//! The dense operand: read from a file, or made up.

use anyhow::{Result, anyhow};
use sparse_dispatch::{Backend, Cpu, DenseLayout, Element};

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
            return Ok(Self { values: Cpu::new().upload(array.values())?, layout, is_vector });
        }
        let width = arguments.width.unwrap_or(1);
        let layout = DenseLayout::row_major(rows, width);
        let mut values = Cpu::new().zeros(element_count(layout)?)?;
        for (index, value) in values.iter_mut().enumerate() {
            *value = T::from_f64(1.0 + ((index / width + index % width) % 7) as f64 / 8.0);
        }
        Ok(Self { values, layout, is_vector: arguments.width.is_none() })
    }

    /// The layout of a result with `rows` rows: the same order as this operand's.
    pub fn result_layout(&self, rows: usize) -> DenseLayout {
        match self.layout.col_stride() {
            1 => DenseLayout::row_major(rows, self.layout.cols()),
            _ => DenseLayout::col_major(rows, self.layout.cols()),
        }
    }
}

pub fn element_count(layout: DenseLayout) -> Result<usize> {
    let (rows, cols) = (layout.rows(), layout.cols());
    rows.checked_mul(cols).ok_or_else(|| anyhow!("a dense {rows} x {cols} matrix is too large"))
}
