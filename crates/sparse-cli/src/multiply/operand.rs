//! The dense operand: read from a file, or made up.

use anyhow::{Result, anyhow};
use sparse_dispatch::{Backend, Cpu, DenseLayout, Element};
use sparse_io::DenseArray;
use sparse_io::command::{self, Scalar};

use super::Arguments;

/// X as its file has it. It is read once and first, since it may be a pipe and helps to set the type.
#[derive(Clone)]
pub struct Given {
    pub array: DenseArray<f64>,
    pub stored: Scalar,
}

impl Given {
    pub fn read(arguments: &Arguments) -> Result<Option<Self>> {
        let Some(path) = &arguments.x else { return Ok(None) };
        let (array, stored) = command::read_operand(path, arguments.subject.dtype.is_none())?;
        Ok(Some(Self { array, stored }))
    }
}

pub struct Operand<T> {
    pub values: Vec<T>,
    /// The values as they were read, if they were rounded and `--check` will ask.
    pub original: Option<Vec<f64>>,
    pub layout: DenseLayout,
    pub is_vector: bool,
    /// What every value is a multiple of, unless they are floats from a file.
    pub step: Option<f64>,
}

impl<T: Element> Operand<T> {
    /// X, for a matrix with `rows` columns.
    pub fn new(
        arguments: &Arguments,
        given: Option<Given>,
        is_i8: bool,
        rows: usize,
    ) -> Result<Self> {
        if let Some((Given { array, stored }, path)) = given.zip(arguments.x.as_ref()) {
            let (layout, is_vector) = (array.layout(), array.is_vector());
            let is_judged = arguments.check && !stored.fits_in(T::DTYPE);
            let original = is_judged.then(|| Cpu::new().upload(array.values())).transpose()?;
            let values = command::rounded(array, path)?;
            let step = (!stored.is_float()).then_some(1.0);
            return Ok(Self { values, original, layout, is_vector, step });
        }
        let width = arguments.width.unwrap_or(1);
        // Tensor cores read an 8-bit X fastest as a linear layer's inputs lie.
        let is_by_columns = T::DTYPE.size() == 1;
        let layout = if is_by_columns {
            DenseLayout::col_major(rows, width)
        } else {
            DenseLayout::row_major(rows, width)
        };
        let scale = if is_i8 { 1.0 } else { 0.125 };
        let cycle: [T; 7] = std::array::from_fn(|step| T::from_f64((8 + step) as f64 * scale));
        let mut values = Cpu::new().zeros(element_count(layout)?)?;
        for (index, line) in
            values.chunks_mut(if is_by_columns { rows } else { width }.max(1)).enumerate()
        {
            line.iter_mut()
                .zip(cycle.iter().cycle().skip(index % 7))
                .for_each(|(value, &next)| *value = next);
        }
        let (is_vector, step) = (arguments.width.is_none(), Some(scale));
        Ok(Self { values, original: None, layout, is_vector, step })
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
