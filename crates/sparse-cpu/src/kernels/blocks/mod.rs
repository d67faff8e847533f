//! The block-sparse kernels: `bsr-4` to `bsr-64`, and `bsr-general` for any other size and for `f64`.
//! `bsr-dot`, `bsr-spmv` and their contracts are in `tiles` and `spmv`.
//!
//! Suits    any X and Y. Up to four columns take the `narrow` micro-kernel, and more the `wide` one.
//!          A sized kernel is 1.2 to 1.7 times as fast as the general one against a narrow X, and
//!          1.3 times in 16 bits against a wide one.
//! Layout   each block is column-major. X is widened and packed anew for each product.
//! Numerics the order of each sum is fixed by the pattern, the width and the number of threads.

pub(super) mod cost;
mod geometry;
mod list;
mod narrow;
mod pack;
mod panels;
mod product;
mod run;
mod sheet;
mod spmv;
pub(super) mod tiles;
mod wide;
pub(super) mod work;

use sparse_format::backend::{Entry, Packer};
use sparse_format::{BlockStream, CsrPattern, Dtype, Format, Shape};

pub(crate) use self::pack::Values;
use self::work::WorkList;
use super::{CountWork, Preparation, SIXTEEN_BIT, Variant, entry, packer};
use crate::Cpu;
use crate::cost::RateKey;
use crate::runtime::strips::by_arithmetic;
use crate::simd::Stored;

const GENERAL: &str = "bsr-general";

pub(super) static KERNELS: &[Entry<Variant>] = &[
    sized("bsr-4", 4),
    sized("bsr-8", 8),
    sized("bsr-16", 16),
    sized("bsr-32", 32),
    sized("bsr-64", 64),
    entry(
        GENERAL,
        Format::Bsr(3),
        &PANELS,
        |profile, _| cost::panels(profile, true),
        "this kernel takes any block size and type",
    )
    .of_any_block(),
    entry(
        "bsr-dot",
        Format::Bsr(16),
        &TILES,
        cost::tiles,
        "sixteen rows at a time meet each element of X",
    )
    .of_any_block()
    .taking(&[Dtype::Bf16, Dtype::I8])
    .mixing(&[Dtype::I8]),
    small("bsr-spmv-2", 2, |profile, _| cost::spmv(RateKey::BlockSpmv2, profile)),
    small("bsr-spmv-3", 3, |profile, _| cost::spmv(RateKey::BlockSpmv3, profile)),
    small("bsr-spmv-4", 4, |profile, _| cost::spmv(RateKey::BlockSpmv4, profile)),
    small("bsr-spmv-6", 6, |profile, _| cost::spmv(RateKey::BlockSpmv6, profile)),
];

const fn sized(name: &'static str, size: usize) -> Entry<Variant> {
    let merit = "tiles of Y stay in registers over packed panels of X";
    entry(name, Format::Bsr(size), &PANELS, |profile, _| cost::panels(profile, false), merit)
        .taking(&[Dtype::F32, Dtype::F16, Dtype::Bf16])
        .mixing(SIXTEEN_BIT)
}

const fn small(name: &'static str, size: usize, work: CountWork) -> Entry<Variant> {
    entry(name, Format::Bsr(size), &SPMV, work, "one index serves a whole block")
        .mixing(SIXTEEN_BIT)
}

static PANELS: Packer<Cpu> = packer!(f64, f32, f16, bf16, f16_f32, bf16_f32, i8_f16, i8_bf16, i8_f32 => |cpu, Bsr(matrix), _| {
    Blocks::boxed(cpu, matrix.shape(), matrix.pattern(), Values::new(cpu, matrix)?)
});
static SPMV: Packer<Cpu> = packer!(f64, f32, f16, bf16, f16_f32, bf16_f32 => |cpu, Bsr(matrix), purpose| spmv::prepare(cpu, matrix, purpose.changing_values));
static TILES: Packer<Cpu> = by_arithmetic!(bf16, i8, i8_f16, i8_bf16, i8_f32 => tiles::prepare);

pub(crate) struct Blocks<T> {
    cpu: Cpu,
    shape: Shape,
    size: usize,
    stream: BlockStream,
    work: WorkList,
    values: Values<T>,
}

impl<T: Stored> Blocks<T> {
    /// # Panics
    /// Unless `pattern` is a grid of blocks over `shape`, with the values of each.
    pub fn boxed(cpu: &Cpu, shape: Shape, pattern: &CsrPattern, values: Values<T>) -> Preparation {
        let size = values.block_size();
        let grid = Shape::new(shape.rows().div_ceil(size), shape.cols().div_ceil(size));
        assert_eq!((pattern.shape(), pattern.nnz() * size * size), (grid, values.as_slice().len()));
        let (stream, work) =
            (BlockStream::new(pattern)?, WorkList::new(pattern, size, cpu.threads()));
        Ok(Box::new(Self { cpu: cpu.clone(), shape, size, stream, work, values }))
    }
}
