//! Prunes one weight into a writer, a few rows at a time.

use std::io::Write;

use rayon::prelude::*;
use sparse_format::internal::strongest_blocks;
use sparse_format::{CsrPattern, Dtype, E4m3, Element, Shape, TwoFour, bf16, f16};
use tile_layout::{DenseLayout, DenseRef};

use super::tensor::Tensor;
use super::{Pattern, PrunedTensor};
use crate::Fault;
use crate::limits::zeroed;

/// A band of rows is pruned, expanded and measured while it is in the L2 cache.
const BAND_BYTES: usize = 64 << 10;

/// It is fixed, so that the heap does not grow with the number of threads.
const BANDS_AT_ONCE: usize = 64;

/// Writes the values of a non-empty 2-D tensor, pruned. Also gives the bitmask, if the pattern
/// has one.
pub(super) fn prune(
    name: String,
    tensor: Tensor<'_>,
    pattern: Pattern,
    out: &mut dyn Write,
) -> Result<(PrunedTensor, Vec<u8>), Fault> {
    let shape = Shape::new(tensor.shape()[0], tensor.shape()[1]);
    let dtype = tensor.element().expect("only element types are chosen");
    let (loss, bitmask) = match dtype {
        Dtype::F64 => prune_as::<f64>(tensor, shape, pattern, out),
        Dtype::F32 => prune_as::<f32>(tensor, shape, pattern, out),
        Dtype::F16 => prune_as::<f16>(tensor, shape, pattern, out),
        Dtype::Bf16 => prune_as::<bf16>(tensor, shape, pattern, out),
        Dtype::E4m3 => prune_as::<E4m3>(tensor, shape, pattern, out),
        Dtype::I8 => prune_as::<i8>(tensor, shape, pattern, out),
        other => unreachable!("{other} is not among the types that `element` gives"),
    }?;
    Ok((PrunedTensor { name, shape, dtype, relative_error: loss.relative() }, bitmask))
}

/// Some rows, pruned.
struct Band<T> {
    values: Vec<T>,
    bitmask: Vec<u8>,
    loss: Loss,
}

fn prune_as<T: Element>(
    tensor: Tensor<'_>,
    shape: Shape,
    pattern: Pattern,
    out: &mut dyn Write,
) -> Result<(Loss, Vec<u8>), Fault> {
    let cols = shape.cols();
    let blocks = match pattern {
        Pattern::Blocks { block_size, density } => {
            let weights = tensor.raw::<T>(0..shape.rows() * cols)?;
            Some((strongest_blocks(view(&weights, cols), block_size, density)?, block_size))
        }
        Pattern::TwoFour | Pattern::TwoFourBitmask => None,
    };
    let height = (BAND_BYTES / size_of::<T>()).div_ceil(cols);
    let prune_band = |band: usize| {
        let first_row = band * height;
        let rows =
            &tensor.raw::<T>(first_row * cols..shape.rows().min(first_row + height) * cols)?;
        match &blocks {
            Some((kept, size)) => keep_blocks(rows, cols, first_row, kept, *size),
            None => keep_two_of_four(rows, cols, pattern == Pattern::TwoFourBitmask),
        }
    };
    let (mut loss, mut bitmask) = (Loss::default(), Vec::new());
    let bands = shape.rows().div_ceil(height);
    let at_once = BANDS_AT_ONCE.min(bands.div_ceil(4));
    for first in (0..bands).step_by(at_once) {
        let batch = (first..bands.min(first + at_once)).into_par_iter().map(prune_band);
        for band in batch.collect::<Result<Vec<_>, Fault>>()? {
            out.write_all(bytemuck::cast_slice(&band.values))?;
            bitmask.extend(band.bitmask);
            loss = loss.and(band.loss);
        }
    }
    Ok((loss, bitmask))
}

fn view<T>(rows: &[T], cols: usize) -> DenseRef<'_, T> {
    DenseRef::new(rows, DenseLayout::row_major(rows.len() / cols, cols))
        .expect("the rows are whole")
}

fn keep_two_of_four<T: Element>(rows: &[T], cols: usize, packed: bool) -> Result<Band<T>, Fault> {
    let matrix = TwoFour::prune(&view(rows, cols))?;
    let dense = matrix.to_dense()?;
    let loss = Loss::between(rows, &dense);
    Ok(match packed {
        true => Band { values: matrix.values().to_vec(), bitmask: matrix.to_bitmask()?, loss },
        false => Band { values: dense, bitmask: Vec::new(), loss },
    })
}

fn keep_blocks<T: Element>(
    rows: &[T],
    cols: usize,
    first_row: usize,
    kept: &CsrPattern,
    size: usize,
) -> Result<Band<T>, Fault> {
    let mut values = zeroed(rows.len())?;
    for ((target, source), row) in values.chunks_mut(cols).zip(rows.chunks(cols)).zip(first_row..) {
        for &block in &kept.columns()[kept.row_range(row / size)] {
            let span = block as usize * size..cols.min((block as usize + 1) * size);
            target[span.clone()].copy_from_slice(&source[span]);
        }
    }
    Ok(Band { loss: Loss::between(rows, &values), values, bitmask: Vec::new() })
}

/// The norms of what was dropped and of everything, over finite values.
#[derive(Clone, Copy, Default)]
struct Loss {
    dropped: f64,
    whole: f64,
}

impl Loss {
    fn between<T: Element>(original: &[T], pruned: &[T]) -> Self {
        const LANES: usize = 8;
        let finite = |value: T| Some(value.to_f64()).filter(|v| v.is_finite()).unwrap_or(0.0);
        // Only the square of an f64 can overflow or vanish.
        let unit = match T::DTYPE {
            Dtype::F64 => {
                original.iter().map(|&v| finite(v).abs()).fold(f64::MIN_POSITIVE, f64::max)
            }
            _ => 1.0,
        };
        let (mut dropped, mut whole) = ([0.0; LANES], [0.0; LANES]);
        let mut add = |original: &[T], pruned: &[T]| {
            for (lane, (&before, &after)) in original.iter().zip(pruned).enumerate() {
                let (before, after) = (finite(before) / unit, finite(after) / unit);
                dropped[lane] += (before - after) * (before - after);
                whole[lane] += before * before;
            }
        };
        let (original, pruned) = (original.as_chunks::<LANES>(), pruned.as_chunks::<LANES>());
        original.0.iter().zip(pruned.0).for_each(|(before, after)| add(before, after));
        add(original.1, pruned.1);
        let norm = |squares: [f64; LANES]| squares.iter().sum::<f64>().sqrt() * unit;
        Self { dropped: norm(dropped), whole: norm(whole) }
    }

    fn and(self, other: Self) -> Self {
        Self { dropped: self.dropped.hypot(other.dropped), whole: self.whole.hypot(other.whole) }
    }

    fn relative(self) -> f64 {
        if self.whole == 0.0 { 0.0 } else { self.dropped / self.whole }
    }
}
