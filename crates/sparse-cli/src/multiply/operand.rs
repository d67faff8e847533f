//! The dense operand: read from a file, or made up.

use anyhow::{Result, anyhow};
use sparse_dispatch::{Backend, Complex, Cpu, DenseLayout, Dtype};
use sparse_io::command::{self, Scalar};

use super::Arguments;
use crate::device::Input;

/// X as its file has it. It is read once and first, since it may be a pipe and helps to set the type.
#[derive(Clone)]
pub struct Given {
    values: Values,
    pub layout: DenseLayout,
    is_vector: bool,
    pub stored: Scalar,
}

#[derive(Clone)]
enum Values {
    Real(Vec<f64>),
    Complex(Vec<Complex<f64>>),
}

impl Given {
    pub fn read(arguments: &Arguments) -> Result<Option<Self>> {
        let (Some(path), asked) = (&arguments.x, arguments.subject.dtype) else { return Ok(None) };
        let is_stored_complex = || command::operand_scalar(path).is_some_and(Scalar::is_complex);
        let (is_exact, source) = (asked.is_none(), arguments.x_source()?);
        let file = (source.as_ref(), path.as_path());
        Ok(Some(match asked.map_or_else(is_stored_complex, Dtype::is_complex) {
            true => Self::of(command::read_operand(file, is_exact)?, Values::Complex),
            false => Self::of(command::read_operand(file, is_exact)?, Values::Real),
        }))
    }

    fn of<W>(
        (array, stored): (sparse_io::DenseArray<W>, Scalar),
        wrap: fn(Vec<W>) -> Values,
    ) -> Self {
        Self {
            layout: array.layout(),
            is_vector: array.is_vector(),
            values: wrap(array.into_values()),
            stored,
        }
    }
}

pub struct Operand<T: Input> {
    pub values: Vec<T>,
    /// The values as they were read, if they were rounded and `--check` will ask.
    pub original: Option<Vec<T::Wide>>,
    pub layout: DenseLayout,
    pub is_vector: bool,
    /// What every value is a multiple of, unless they are floats from a file.
    pub step: Option<f64>,
}

impl<T: Input> Operand<T> {
    /// X, for a matrix with `rows` columns.
    pub fn new(
        arguments: &Arguments,
        given: Option<Given>,
        is_i8: bool,
        rows: usize,
    ) -> Result<Self> {
        if let Some((Given { values, layout, is_vector, stored }, path)) =
            given.zip(arguments.x.as_ref())
        {
            let wide: Vec<T::Wide> = match values {
                Values::Real(values) => command::rounded(values, path),
                Values::Complex(values) => command::rounded(values, path),
            }?;
            let is_judged = arguments.check && !stored.fits_in(T::DTYPE);
            let original = is_judged.then(|| Cpu::new().upload(&wide)).transpose()?;
            let values = command::rounded(wide, path)?;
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
