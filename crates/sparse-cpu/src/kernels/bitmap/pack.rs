//! Writes the masks from a CSR pattern, and the values by the masks.

use std::marker::PhantomData;

use sparse_format::backend::{Purpose, check_padding};
use sparse_format::{Format, Matrix};

use super::{Bitmap, Mask, places};
use crate::Cpu;
use crate::kernels::Preparation;
use crate::runtime::memory::{CACHE_LINE, collect, zeroed_huge_pages};
use crate::runtime::pool;
use crate::runtime::strips::{Dense, STRIP_ROWS, Strips, TILE_COLS, rows_of, split_at_offsets};
use crate::simd::Stored;

const fn mask_len<T>() -> usize {
    size_of::<Mask>() / size_of::<T>()
}

pub(super) fn prepare<T: Stored<Accumulator = f32>, D: Dense>(
    cpu: &Cpu,
    matrix: &Matrix<T>,
    _: Purpose<'_>,
) -> Preparation {
    let csr = matrix.to_csr()?;
    let (shape, pattern) = (csr.shape(), csr.pattern());
    let (count, strip_len) = (shape.rows().div_ceil(STRIP_ROWS), shape.cols().div_ceil(TILE_COLS));
    check_padding(Format::Bitmap, csr.nnz(), count * strip_len * size_of::<Mask>(), 1)?;
    let strips = collect((0..count + 1).map(|strip| {
        pattern.offsets()[shape.rows().min(strip * STRIP_ROWS)] as usize
            + strip * strip_len * mask_len::<T>()
    }))?;
    let mut stream = zeroed_huge_pages::<T>(strips[count] + CACHE_LINE / size_of::<T>())?;
    let threads = pool::threads_for(stream.len(), cpu.threads());
    pool::for_each(threads, split_at_offsets(&mut stream, &strips), |(strip, mut rest)| {
        let mut rows = [&[][..]; STRIP_ROWS];
        for (columns, row) in rows.iter_mut().zip(rows_of(strip..strip + 1, shape.rows())) {
            *columns = csr.row(row).0;
        }
        for tile in 0..strip_len {
            let (mut mask, mut entries) = (Mask::default(), 0);
            for (row, columns) in rows.iter_mut().enumerate() {
                while let [col, later @ ..] = *columns
                    && *col as usize / TILE_COLS == tile
                {
                    let place = D::place(row, *col as usize % TILE_COLS);
                    mask[place / 8] |= 1 << (place % 8);
                    (*columns, entries) = (later, entries + 1);
                }
            }
            bytemuck::cast_slice_mut(&mut rest[..mask_len::<T>()]).copy_from_slice(&mask);
            rest = &mut rest[mask_len::<T>() + entries..];
        }
    });
    let rows = collect(pattern.offsets().iter().copied())?;
    let bitmap = Bitmap::<T, D> { stream, strips, rows, strip_len, arithmetic: PhantomData };
    Strips::boxed(cpu, shape, bitmap, csr.values())
}

/// A tile's places meet each row's columns in rising order, which is that of `values`.
pub(super) fn write_values<T: Stored, D: Dense>(
    bitmap: &mut Bitmap<T, D>,
    cpu: &Cpu,
    values: &[T],
) {
    let Bitmap { stream, strips, rows, strip_len, .. } = bitmap;
    let threads = pool::threads_for(stream.len(), cpu.threads());
    pool::for_each(threads, split_at_offsets(stream, strips), |(strip, own)| {
        let mut next: [_; STRIP_ROWS] =
            std::array::from_fn(|row| rows[(strip * STRIP_ROWS + row).min(rows.len() - 1)]);
        let mut at = 0;
        for _ in 0..*strip_len {
            let mask = bytemuck::cast_slice(&own[at..][..mask_len::<T>()])[0];
            at += mask_len::<T>();
            places(mask).map(D::position).for_each(|(row, _)| {
                own[at] = values[next[row] as usize];
                (at, next[row]) = (at + 1, next[row] + 1);
            });
        }
    });
}
