//! The 2:4 kernels, which share one packing.
//!
//! Their sizes are tuned on the 2:4 cases of `cargo xtask bench`.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod narrow;
pub(crate) mod packed;
pub(crate) mod queue;
mod shuffle;
mod wide;

use sparse_format::internal::Packer;
use sparse_format::{Format, Product, TwoFour};

use self::packed::Packed;
use crate::kernel::{Entry, Kind, Preparation, Prepared, packer};
use crate::output::Output;
use crate::simd::{Level, Stored};
use crate::{Cpu, Kernel, Scratch};

static PACKER: Packer = packer!(|cpu, TwoFour(matrix)| prepare(cpu, matrix));

pub(crate) static KERNELS: &[Entry] = &[
    Entry::new(
        "2:4-narrow",
        Format::TwoFour,
        Kind::TwoFourNarrow,
        &PACKER,
        "its values stream past a few columns of X at a time",
    ),
    Entry::new(
        "2:4-wide",
        Format::TwoFour,
        Kind::TwoFourWide,
        &PACKER,
        "tiles of Y stay in registers over packed panels of X",
    ),
];

fn prepare<T: Stored>(cpu: &Cpu, matrix: &TwoFour<T>) -> Preparation<T> {
    let packed = Packed::new(matrix, cpu.threads())?;
    Ok(Box::new(Weights { packed, level: cpu.level, max_threads: cpu.threads() }))
}

struct Weights<T> {
    packed: Packed<T>,
    level: Level,
    max_threads: usize,
}

impl<T: Stored> Weights<T> {
    /// How many threads a product of this width deserves.
    fn threads(&self, width: usize) -> usize {
        /// A tile against a column takes 5 to 8 ns, and under 3 µs is not worth handing over.
        const MIN_THREAD_COST: usize = 600;
        self.packed.threads(width, MIN_THREAD_COST, self.max_threads)
    }
}

impl<T: Stored> Prepared<T> for Weights<T> {
    fn bytes(&self, _: Kernel) -> usize {
        size_of_val(self.packed.tiles())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let len = narrow::scratch_len(self, width).max(wide::scratch_len(self, width));
        len * size_of::<T::Accumulator>()
    }

    unsafe fn multiply(&self, kernel: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let is_narrow = Kind::of(kernel) == Kind::TwoFourNarrow;
        let multiply = if is_narrow { narrow::multiply } else { wide::multiply };
        // SAFETY: our caller checked the operands against the matrix.
        unsafe { multiply(self, product.x(), Output::new(&mut product), scratch.as_mut_slice()) }
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.packed.set_values(values, self.max_threads);
        true
    }
}

/// Whether eight sums take two AVX2 registers, so that half as many vectors fit.
const fn is_double<T: Stored>() -> bool {
    size_of::<T::Accumulator>() == size_of::<f64>()
}
