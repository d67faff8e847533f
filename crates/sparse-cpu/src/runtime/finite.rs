//! Finds out whether an operand holds a NaN or an infinity, at the speed that it can be read.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sparse_format::{Dtype, Element};
use tile_layout::DenseRef;

use crate::Cpu;
use crate::runtime::pool::{self, share};
use crate::simd::{Level, on_octets};

/// A thread reads this much in about the time that handing it over takes, a few times over.
const MIN_THREAD_BYTES: usize = 128 << 10;

pub(crate) fn is_finite<T: Element>(cpu: &Cpu, x: DenseRef<'_, T>) -> bool {
    let Some(exponents) = exponents(T::DTYPE) else { return true };
    let x = if x.layout().cols() > 1 && x.layout().col_stride() == 1 { x.transposed() } else { x };
    let (rows, cols) = (x.layout().rows(), x.layout().cols());
    let is_packed =
        x.layout().has_contiguous_columns() && (cols == 1 || x.layout().col_stride() == rows);
    if x.layout().is_empty() {
        return true;
    }
    let bytes = rows.saturating_mul(cols).saturating_mul(size_of::<T>());
    let threads = (bytes / MIN_THREAD_BYTES).clamp(1, cpu.threads());
    let scan = |values: &[T]| are_finite(cpu.level, exponents, bytemuck::cast_slice(values));
    let found = AtomicBool::new(false);
    pool::run(threads, threads, &|task| {
        let is_finite = if is_packed {
            // SAFETY: `is_packed` found the columns back to back, so these are just the elements that
            // the view lends.
            let all = unsafe { std::slice::from_raw_parts(x.as_ptr(), rows * cols) };
            scan(&all[share(all.len(), threads, task)])
        } else {
            share(cols, threads, task).all(|col| match x.column_slice(col) {
                Some(column) => scan(column),
                None => (0..rows).filter_map(|row| x.get(row, col)).all(|x| x.to_f64().is_finite()),
            })
        };
        if !is_finite {
            found.store(true, Relaxed);
        }
    });
    !found.into_inner()
}

/// For the elements in a word: the bits that are all set in one that is not finite.
fn exponents(dtype: Dtype) -> Option<u64> {
    match dtype {
        Dtype::F64 => Some(0x7ff0_0000_0000_0000),
        Dtype::F32 => Some(0x7f80_0000_7f80_0000),
        Dtype::F16 => Some(0x7c00_7c00_7c00_7c00),
        Dtype::Bf16 => Some(0x7f80_7f80_7f80_7f80),
        Dtype::E4m3 => Some(0x7f7f_7f7f_7f7f_7f7f),
        Dtype::I8 | Dtype::I32 => None,
        other => unreachable!("the kernels have no {other}"),
    }
}

/// Adding one to an exponent carries into the sign's place only if it is all ones.
fn are_finite(level: Level, exponents: u64, bytes: &[u8]) -> bool {
    let (ones, signs) = (exponents & !(exponents << 1), (exponents << 1) & !exponents);
    let carries = |word: [u8; 8]| (u64::from_ne_bytes(word) & exponents) + ones;
    let (words, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut all = carries(last);
    on_octets!(level, _simd => for &word in words {
        all |= carries(word);
    });
    all & signs == 0
}

#[cfg(test)]
mod tests {
    use sparse_format::{E4m3, bf16, f16};
    use tile_layout::DenseLayout;

    use super::*;

    fn check<T: Element>(largest: f64) {
        let cpu = Cpu::new().with_threads(3).unwrap();
        for (layout, len) in [
            (DenseLayout::vector(11), 11),
            (DenseLayout::row_major(3, 5), 15),
            (DenseLayout::strided(3, 4, 1, 5), 20),
            (DenseLayout::strided(3, 2, 2, 9), 20),
            (DenseLayout::col_major(100_001, 4), 400_004),
            (DenseLayout::strided(100_001, 4, 1, 100_002), 400_008),
        ] {
            let mut values = vec![T::from_f64(-largest); len];
            for place in (0..len).rev().step_by(1 + len / 21) {
                let is_inside = |col: usize| {
                    let down = place.wrapping_sub(col * layout.col_stride());
                    down % layout.row_stride() == 0 && down / layout.row_stride() < layout.rows()
                };
                for special in [f64::NAN, f64::NEG_INFINITY, largest].map(T::from_f64) {
                    values[place] = special;
                    let expected =
                        special.to_f64().is_finite() || !(0..layout.cols()).any(is_inside);
                    let found = is_finite(&cpu, DenseRef::new(&values, layout).unwrap());
                    assert_eq!(found, expected, "{special} at {place} of {layout} in {}", T::DTYPE);
                }
            }
        }
    }

    #[test]
    fn only_a_nan_or_infinity_inside_the_view_is_found() {
        check::<f64>(f64::MAX);
        check::<f32>(f32::MAX.into());
        check::<f16>(f16::MAX.into());
        check::<bf16>(bf16::MAX.into());
        check::<E4m3>(448.0);
    }
}
