//! The host side of `complex/rows.cuh`.

use std::cmp::Reverse;

use sparse_format::Format;
use sparse_format::backend::{check_padding, zeroed};

use crate::kernels::common::lane_bits;
use crate::kernels::launch::*;

static MODULE: Module = module!("complex");

pub(super) static PLAIN: Packer =
    packer!(cf64, cf32, f64_cf64, f32_cf32 => |cuda, Csr(matrix), _| prepare(cuda, matrix, false));
pub(super) static SLICED: Packer =
    packer!(cf64, cf32, f64_cf64, f32_cf32 => |cuda, Csr(matrix), _| prepare(cuda, matrix, true));

const THREADS: u32 = 128;
/// Rows are sorted by length this many at a time, so that a slice's rows stay near each other.
const WINDOW: usize = 1024;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    /// The offsets, the order of the rows, the columns and the values.
    arrays: [CUdeviceptr; 4],
    /// The rows, the width, and the logarithm of the lanes to a row.
    counts: [u32; 4],
}

fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    csr: &Csr<W>,
    is_sliced: bool,
) -> Result<Box<Layout<T>>> {
    let load = |form| load_pair::<W, T>(cuda, [&MODULE; 2], form, THREADS);
    let forms = Forms::new(load("column")?, load("panel")?);
    let (pattern, rows, mut own) = (csr.pattern(), csr.shape().rows(), Batched::new(cuda));
    let mut upload = |indices: [&[u32]; 3], values: &[W]| -> Result<_> {
        let [offsets, order, columns] = indices.map(|array| own.arrays.add(array));
        Ok([offsets?, order?, columns?, own.arrays.add_values(values)?])
    };
    let (arrays, bits) = if is_sliced {
        let (indices, values) = slice(csr)?;
        (upload(indices.each_ref().map(Vec::as_slice), &values)?, 0)
    } else {
        let bits = lane_bits(rows, csr.nnz(), pattern.row_lengths().max().unwrap_or(0));
        (upload([pattern.offsets(), &[], pattern.columns()], csr.values())?, bits)
    };
    let args = move |Batch { operands, width, .. }| Args {
        operands,
        arrays,
        counts: [rows as u32, width, bits, 0],
    };
    // SAFETY: the arrays are those of a validated matrix, and only slices have an order of rows.
    Ok(unsafe { own.then(forms, (rows as u32).div_ceil(THREADS >> bits), args) }.into_layout())
}

/// Each position's first slot and length, its row, and the slots' columns and values.
fn slice<W: Element>(csr: &Csr<W>) -> Result<([Vec<u32>; 3], Vec<W>)> {
    let len = |row: &u32| csr.pattern().row_range(*row as usize).len();
    let mut order = zeroed::<u32>(csr.shape().rows())?;
    order.iter_mut().zip(0..).for_each(|(own, row)| *own = row);
    order.chunks_mut(WINDOW).for_each(|rows| rows.sort_by_key(|row| Reverse(len(row))));
    let stored = order.iter().step_by(WARP_SIZE).map(|row| WARP_SIZE * len(row)).sum();
    check_padding(Format::Sell, csr.nnz(), stored, size_of::<u32>() + size_of::<W>())?;
    let (mut spans, mut columns, mut values) =
        (zeroed(2 * order.len())?, zeroed(stored)?, zeroed(stored)?);
    let mut start = 0;
    for (rows, spans) in order.chunks(WARP_SIZE).zip(spans.chunks_mut(2 * WARP_SIZE)) {
        for ((row, span), first) in rows.iter().zip(spans.as_chunks_mut().0).zip(start..) {
            *span = [first as u32, len(row) as u32];
            let own = csr.row(*row as usize);
            for ((&col, &value), slot) in own.0.iter().zip(own.1).zip((first..).step_by(WARP_SIZE))
            {
                (columns[slot], values[slot]) = (col, value);
            }
        }
        start += WARP_SIZE * len(&rows[0]);
    }
    Ok(([spans, order, columns], values))
}
