//! Prunes one weight into a writer, a few rows at a time.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use rayon::prelude::*;
use sparse_format::assembly::{Ranking, strongest_blocks};
use sparse_format::{CsrPattern, Dtype, E4m3, Element, Shape, TwoFour, bf16, f16};
use tile_layout::{DenseLayout, DenseRef};

use super::Pattern;
use super::report::Loss;
use crate::Fault;
use crate::checkpoint::Scales;
use crate::checkpoint::stored::{Compressed, Stored, transposed};
use crate::checkpoint::tensor::Tensor;
use crate::fit::Fit;
use crate::limits::{check_memory, reserve, zeroed};
use crate::threads::in_pool;

/// A band of rows is pruned, expanded and measured while it is in the L2 cache.
const BAND_BYTES: usize = 64 << 10;

/// It is fixed, so that the heap does not grow with the number of threads.
const BANDS_AT_ONCE: usize = 64;

/// What becomes of a weight that is not just copied.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rewrite {
    pub(super) shape: Shape,
    pub(super) dtype: Dtype,
    /// Without one, the weight is only expanded.
    pub(super) pattern: Option<Pattern>,
    /// Groups of four run down the columns.
    pub(super) is_transposed: bool,
    /// Otherwise it was compressed already, and only its form changes.
    pub(super) is_chosen: bool,
}

/// A weight, and what ranks its elements.
pub(super) struct Inputs<'a> {
    pub(super) stored: Stored<'a>,
    pub(super) scales: Option<Scales>,
    pub(super) scores: Option<Tensor<'a>>,
}

impl Rewrite {
    pub(super) fn lossless(form: Compressed<'_>, stays_compressed: bool) -> Result<Self, Fault> {
        let expected = "2:4 values of F64, F32, F16, BF16, F8_E4M3 or I8";
        let found = form.values.info.dtype.to_string();
        Ok(Self {
            shape: Stored::Compressed(form).shape()?,
            dtype: form.values.element().ok_or(Fault::Unexpected { expected, found })?,
            pattern: stays_compressed.then_some(Pattern::TwoFourBitmask),
            is_transposed: form.is_transposed,
            is_chosen: false,
        })
    }

    /// The shape in which groups run along the rows.
    pub(super) fn grouped_shape(&self) -> Shape {
        if self.is_transposed { self.shape.transposed() } else { self.shape }
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.pattern == Some(Pattern::TwoFourBitmask)
    }

    /// Writes the values. Gives what they lost, and the bitmask if the pattern has one.
    pub(super) fn run(
        &self,
        inputs: &Inputs<'_>,
        out: &mut dyn Write,
    ) -> Result<(Loss, Vec<u8>), Fault> {
        match self.dtype {
            _ if inputs.stored.values().byte_len() == 0 => Ok(Default::default()),
            Dtype::F64 => Weight::<f64>::new(self, inputs)?.write(out),
            Dtype::F32 => Weight::<f32>::new(self, inputs)?.write(out),
            Dtype::F16 => Weight::<f16>::new(self, inputs)?.write(out),
            Dtype::Bf16 => Weight::<bf16>::new(self, inputs)?.write(out),
            Dtype::E4m3 => Weight::<E4m3>::new(self, inputs)?.write(out),
            Dtype::I8 => Weight::<i8>::new(self, inputs)?.write(out),
            other => unreachable!("{other} is not among the types that `element` gives"),
        }
    }
}

struct Weight<'a, T> {
    rewrite: &'a Rewrite,
    inputs: &'a Inputs<'a>,
    /// All of a compressed weight. A dense one is read as it is needed.
    expanded: Option<Vec<T>>,
}

/// Some rows, pruned.
struct Band<T> {
    values: Vec<T>,
    bitmask: Vec<u8>,
    loss: Loss,
}

impl<'a, T: Element> Weight<'a, T> {
    fn new(rewrite: &'a Rewrite, inputs: &'a Inputs<'a>) -> Result<Self, Fault> {
        let expanded = match inputs.stored {
            Stored::Dense(_) => None,
            compressed => Some(compressed.read(Fit::of::<T>())?.into_values()),
        };
        Ok(Self { rewrite, inputs, expanded })
    }

    fn write(&self, out: &mut dyn Write) -> Result<(Loss, Vec<u8>), Fault> {
        let Rewrite { shape, pattern, is_transposed, .. } = *self.rewrite;
        let blocks = match pattern {
            Some(Pattern::Blocks { block_size, density }) => {
                Some((self.strongest_blocks(block_size, density)?, block_size))
            }
            Some(Pattern::TwoFour | Pattern::TwoFourBitmask) => None,
            None => {
                out.write_all(bytemuck::cast_slice(&self.numbers(0..shape.rows())?))?;
                return Ok(Default::default());
            }
        };
        let height = match (is_transposed, self.rewrite.is_compressed()) {
            // Each row of the transpose needs every row.
            (true, true) => shape.rows(),
            _ => (BAND_BYTES / size_of::<T>())
                .div_ceil(shape.cols())
                .next_multiple_of(if is_transposed { 4 } else { 1 }),
        };
        let prune_band = |band: usize| {
            let rows = band * height..shape.rows().min((band + 1) * height);
            match &blocks {
                Some((kept, size)) => self.keep_blocks(rows, kept, *size),
                None => self.keep_two_of_four(rows),
            }
        };
        let (mut loss, mut bitmask) = (Loss::default(), Vec::new());
        let bands = shape.rows().div_ceil(height);
        let at_once = BANDS_AT_ONCE.min(bands.div_ceil(4));
        for first in (0..bands).step_by(at_once) {
            let batch = (first..bands.min(first + at_once)).into_par_iter().map(prune_band);
            for band in in_pool(|| batch.collect::<Result<Vec<_>, Fault>>())? {
                out.write_all(bytemuck::cast_slice(&band.values))?;
                reserve(&mut bitmask, band.bitmask.len())?;
                bitmask.extend(band.bitmask);
                loss = loss.and(band.loss);
            }
        }
        Ok((loss, bitmask))
    }

    fn elements(&self, rows: Range<usize>) -> Range<usize> {
        rows.start * self.rewrite.shape.cols()..rows.end * self.rewrite.shape.cols()
    }

    /// These rows, as they are stored.
    fn numbers(&self, rows: Range<usize>) -> Result<Cow<'_, [T]>, Fault> {
        Ok(match &self.expanded {
            Some(all) => all[self.elements(rows)].into(),
            None => self.inputs.stored.values().raw(self.elements(rows))?.into(),
        })
    }

    /// What rows of a quantised weight stand for. Any other weight's numbers are its values.
    fn scaled(&self, first_row: usize, numbers: &[T]) -> Result<Option<Vec<f64>>, Fault> {
        let Some(scales) = &self.inputs.scales else { return Ok(None) };
        check_memory((numbers.len() * size_of::<f64>()) as u64)?;
        let mut values = zeroed(numbers.len())?;
        values.iter_mut().zip(numbers).for_each(|(value, number)| *value = number.to_f64());
        for (line, row) in values.chunks_mut(self.rewrite.shape.cols()).zip(first_row..) {
            scales.apply_to_row(row, line);
        }
        Ok(Some(values))
    }

    fn scores(&self, rows: Range<usize>) -> Result<Option<Vec<f64>>, Fault> {
        let Some(tensor) = self.inputs.scores else { return Ok(None) };
        let scores = tensor.elements::<f64>(self.elements(rows.clone()), Fit::of::<f64>())?;
        let cols = self.rewrite.shape.cols();
        match scores.iter().position(|score| score.is_nan()) {
            Some(at) => Err(Fault::Damaged {
                what: "the scores cannot rank it",
                cause: format!("the one at ({}, {}) is NaN", rows.start + at / cols, at % cols),
            }),
            None => Ok(Some(scores)),
        }
    }

    fn view<'b, E>(&self, rows: &'b [E]) -> DenseRef<'b, E> {
        let cols = self.rewrite.shape.cols();
        let view = DenseRef::new(rows, DenseLayout::row_major(rows.len() / cols, cols));
        let view = view.expect("the rows are whole");
        if self.rewrite.is_transposed { view.transposed() } else { view }
    }

    fn loss(&self, first_row: usize, before: &[T], after: &[T]) -> Result<Loss, Fault> {
        Ok(match self.scaled(first_row, before)?.zip(self.scaled(first_row, after)?) {
            Some((before, after)) => Loss::between(&before, &after),
            None => Loss::between(before, after),
        })
    }

    fn keep_two_of_four(&self, rows: Range<usize>) -> Result<Band<T>, Fault> {
        let numbers = self.numbers(rows.clone())?;
        let mut scores = self.scores(rows.clone())?;
        if scores.is_none() {
            scores = self.scaled(rows.start, &numbers)?;
            scores.iter_mut().flatten().for_each(|value| *value = value.abs());
        }
        let matrix = match scores {
            Some(scores) => TwoFour::prune_by(&self.view(&numbers), &self.view(&scores))?,
            None => TwoFour::prune(&self.view(&numbers))?,
        };
        let mut values = matrix.to_dense()?;
        if self.rewrite.is_transposed {
            values = transposed(&values, matrix.shape())?;
        }
        let (loss, mut bitmask) = (self.loss(rows.start, &numbers, &values)?, Vec::new());
        if self.rewrite.is_compressed() {
            values.clear();
            values.extend(matrix.values());
            bitmask = matrix.to_bitmask()?;
        }
        Ok(Band { values, bitmask, loss })
    }

    fn strongest_blocks(&self, size: usize, density: f64) -> Result<CsrPattern, Fault> {
        let rows = 0..self.rewrite.shape.rows();
        if let Some(scores) = self.scores(rows.clone())? {
            return Ok(strongest_blocks(self.view(&scores), size, density, Ranking::Sum)?);
        }
        let numbers = self.numbers(rows)?;
        Ok(match self.scaled(0, &numbers)? {
            Some(values) => strongest_blocks(self.view(&values), size, density, Ranking::Norm),
            None => strongest_blocks(self.view(&numbers), size, density, Ranking::Norm),
        }?)
    }

    fn keep_blocks(
        &self,
        rows: Range<usize>,
        kept: &CsrPattern,
        size: usize,
    ) -> Result<Band<T>, Fault> {
        let (numbers, cols) = (self.numbers(rows.clone())?, self.rewrite.shape.cols());
        let mut values = zeroed(numbers.len())?;
        for ((to, from), row) in values.chunks_mut(cols).zip(numbers.chunks(cols)).zip(rows.clone())
        {
            for &block in &kept.columns()[kept.row_range(row / size)] {
                let span = block as usize * size..cols.min((block as usize + 1) * size);
                to[span.clone()].copy_from_slice(&from[span]);
            }
        }
        Ok(Band { loss: self.loss(rows.start, &numbers, &values)?, values, bitmask: Vec::new() })
    }
}
