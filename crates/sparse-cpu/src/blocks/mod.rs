//! The block-sparse kernels: `bsr-4` to `bsr-64`, and `bsr-general` for any other size and for `f64`.
//!
//! Suits    any X and Y. Up to four columns take the `narrow` micro-kernel, and more the `wide` one.
//!          A sized kernel is 1.2 to 1.7 times as fast as the general one against a narrow X, and
//!          1.3 times in 16 bits against a wide one.
//! Layout   each block is column-major. X is widened and packed anew for each product.
//! Numerics the order of each sum is fixed by the pattern, the width and the number of threads.

mod dots;
mod narrow;
mod panels;
mod product;
mod run;
mod sample;
mod sheet;
pub(crate) mod spmv;
mod values;
mod wide;
mod work;

pub use sample::CpuSampler;
use sparse_format::internal::Packer;
use sparse_format::{BlockStream, Bsr, CsrPattern, Dtype, Format, Product, Shape, StreamWords};

pub(crate) use self::values::Values;
use self::work::WorkList;
use crate::kernel::{Entry, Kind, Preparation, Prepared, packer};
use crate::simd::Stored;
use crate::{Cpu, CpuError, Kernel, Scratch};

static PANELS: Packer = packer!(|cpu, Bsr(matrix)| prepare(cpu, matrix));
static SPMV: Packer = packer!(|cpu, Bsr(matrix)| Ok(spmv::prepare(cpu, matrix.clone())));

pub(crate) static KERNELS: &[Entry] = &[
    sized("bsr-4", 4),
    sized("bsr-8", 8),
    sized("bsr-16", 16),
    sized("bsr-32", 32),
    sized("bsr-64", 64),
    Entry {
        any_block: true,
        ..Entry::new(
            "bsr-general",
            Format::Bsr(3),
            Kind::GeneralBlocks,
            &PANELS,
            "this kernel takes any block size and type",
        )
    },
    small("bsr-spmv-2", 2),
    small("bsr-spmv-3", 3),
    small("bsr-spmv-4", 4),
    small("bsr-spmv-6", 6),
];

const fn sized(name: &'static str, size: usize) -> Entry {
    let dtypes = &[Dtype::F32, Dtype::F16, Dtype::Bf16];
    let merit = "tiles of Y stay in registers over packed panels of X";
    Entry { dtypes, ..Entry::new(name, Format::Bsr(size), Kind::SizedBlocks, &PANELS, merit) }
}

const fn small(name: &'static str, size: usize) -> Entry {
    Entry::new(name, Format::Bsr(size), Kind::BlockSpmv, &SPMV, "one index serves a whole block")
}

fn prepare<T: Stored>(cpu: &Cpu, matrix: &Bsr<T>) -> Preparation<T> {
    Ok(Box::new(Blocks::new(cpu, matrix.shape(), matrix.pattern(), Values::new(cpu, matrix)?)?))
}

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
    pub fn new(
        cpu: &Cpu,
        shape: Shape,
        pattern: &CsrPattern,
        values: Values<T>,
    ) -> Result<Self, CpuError> {
        let size = values.block_size();
        let grid = Shape::new(shape.rows().div_ceil(size), shape.cols().div_ceil(size));
        assert_eq!((pattern.shape(), pattern.nnz() * size * size), (grid, values.as_slice().len()));
        let (stream, work) =
            (BlockStream::new(pattern)?, WorkList::new(pattern, size, cpu.threads()));
        Ok(Self { cpu: cpu.clone(), shape, size, stream, work, values })
    }
}

impl<T: Stored> Prepared<T> for Blocks<T> {
    fn bytes(&self, _: Kernel) -> usize {
        size_of_val(self.values.as_slice())
            + match self.stream.words() {
                StreamWords::U16(words) => size_of_val(words),
                StreamWords::U32(words) => size_of_val(words),
            }
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        product::scratch_len(self, width).saturating_mul(size_of::<T::Accumulator>())
    }

    unsafe fn multiply(&self, kernel: Kernel, product: Product<'_, T>, scratch: &mut Scratch) {
        // SAFETY: our caller checked the kernel, the operands and the scratch.
        unsafe { product::multiply(self, kernel, product, scratch.as_mut_slice()) }
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.values.set(&self.cpu, values);
        true
    }
}
