//! `dense-gemm` and `dense-dot`: every position stored, for a matrix that is nearly full.
//!
//! Suits    any X and Y.
//! Layout   that of `bsr-8` or of `bsr-dot` with every block present, and each runs that kernel's code.
//! Numerics the zeros that were filled in meet X like any entry, so a plan masks them.

use sparse_format::backend::{Entry, Packer, Profile, check_padding};
use sparse_format::{Csr, Dtype, Format};

use super::{Preparation, SIXTEEN_BIT, Variant, entry, packer};
use crate::Cpu;
use crate::cost::{Processor, Work};
use crate::kernels::blocks::{Blocks, Values, cost, tiles};
use crate::runtime::memory::{collect, zeroed};
use crate::runtime::pool;
use crate::runtime::strips::by_arithmetic;
use crate::simd::Stored;

const MERIT: &str = "{fill}, and a dense product needs no indices";

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry("dense-gemm", Format::Dense, &BLOCKS, work, MERIT).mixing(SIXTEEN_BIT),
    entry("dense-dot", Format::Dense, &TILES, cost::tiles, MERIT)
        .taking(&[Dtype::Bf16, Dtype::I8])
        .mixing(&[Dtype::I8]),
];

static BLOCKS: Packer<Cpu> =
    packer!(f64, f32, f16, bf16, f16_f32, bf16_f32 => |cpu, Csr(matrix), _| prepare(cpu, matrix));
static TILES: Packer<Cpu> = by_arithmetic!(bf16, i8, i8_f16, i8_bf16, i8_f32 => tiles::prepare);

fn work(profile: &Profile<'_>, _: Processor) -> Work {
    let padded = |extent: f64| (extent / SIZE as f64).ceil() * SIZE as f64;
    let stored = padded(profile.rows) * padded(profile.cols);
    let (format, bytes) = (Format::Bsr(SIZE), stored * profile.element);
    cost::panels(&Profile { format, stored, bytes, ..*profile }, profile.dtype == Dtype::F64)
}

/// Larger blocks are no faster, and pad more.
const SIZE: usize = 8;

fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation {
    let shape = csr.shape();
    let (down, across) = (shape.rows().div_ceil(SIZE), shape.cols().div_ceil(SIZE));
    let (blocks, band) = (down * across, across * SIZE * SIZE);
    check_padding(Format::Dense, csr.nnz(), down * band, size_of::<T>())?;
    let offsets = collect((0..down + 1).map(|block_row| (block_row * across) as u32))?;
    let columns = collect((0..blocks).map(|block| (block % across) as u32))?;
    let grid = Csr::<i8>::new((down, across), offsets, columns, zeroed(blocks)?)?;

    let mut values = Values::zeros(SIZE, blocks)?;
    let threads = pool::threads_for(down * band, cpu.threads());
    let bands_each = down.div_ceil(threads);
    let parts = values.as_mut_slice().chunks_mut((bands_each * band).max(1));
    pool::for_each(threads, parts.enumerate(), |(part, values)| {
        for (values, block_row) in values.chunks_exact_mut(band).zip(part * bands_each..) {
            let lines = values.as_chunks_mut::<SIZE>().0;
            for (within, row) in (0..SIZE).zip(block_row * SIZE..shape.rows()) {
                let (columns, entries) = csr.row(row);
                for (&col, &value) in columns.iter().zip(entries) {
                    lines[col as usize][within] = value;
                }
            }
        }
    });
    Blocks::boxed(cpu, shape, grid.pattern(), values)
}

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, FormatError, bf16};

    use super::*;
    use crate::CpuMatrix;
    use crate::kernels::tests::{assert_exact, integers};

    #[test]
    fn edges_of_blocks_and_bands_are_exact() {
        for (rows, cols, width) in
            [(301, 259, 1), (37, 1030, 2), (1, 13, 25), (13, 1, 7), (5, 0, 30)]
        {
            let (cpu, kernel) = (Cpu::new().with_threads(3).unwrap(), KERNELS[0].kernel());
            assert_exact::<f64>(&cpu, kernel, &integers(rows, cols, |_, _| true), width);
            assert_exact::<bf16>(&cpu, kernel, &integers(rows, cols, |_, _| true), width);
        }
    }

    #[test]
    fn a_large_and_nearly_empty_matrix_is_refused() {
        let a = Coo::from_triplets((8200, 4096), [(0, 0, 1.0)]).unwrap().to_csr().unwrap();
        let refusal =
            CpuMatrix::<f64>::new(&Cpu::new(), &a.into(), &[KERNELS[0].kernel()]).unwrap_err();
        assert!(matches!(
            refusal,
            crate::CpuError::Format(FormatError::TooMuchPadding { bytes: 268_697_600, .. })
        ));
    }
}
