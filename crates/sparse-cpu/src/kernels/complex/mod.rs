//! `csr-complex` and `sell-complex`: a real or complex matrix against a complex X.
//!
//! Layout   CSR as it was given, or [runs](crate::runtime::runs) of four rows. A vector holds four
//!          complex numbers, as they lie in memory.
//! Numerics the terms of A's real parts and of its imaginary parts are summed apart, and joined once.
//!          A real matrix has no imaginary zeros for an infinity to meet.

mod product;
mod sliced;
mod sums;

use std::sync::Arc;

use sparse_format::backend::{
    AnyDense, Compressed, Entry, Packer, PerType, Profile, Purpose, per_type,
};
use sparse_format::{Csr, Format, Matrix, Product, Shape};

use self::product::{Job, Part};
use self::sliced::Sliced;
use self::sums::Value;
use super::csr::plain::bytes;
use super::{COMPLEX_PASS, Preparation, Prepared, Variant, entry};
use crate::cost::{RateKey, Work, sum_bytes};
use crate::runtime::entries::{Entries, Room, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::held;
use crate::runtime::partition::Partition;
use crate::runtime::pool;
use crate::runtime::slots::{Slots, Visit};
use crate::simd::QUAD;
use crate::{Cpu, CpuError, Kernel, Scratch};

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry(
        "csr-complex",
        Format::Csr,
        &PLAIN,
        |profile, _| work(profile),
        "the rows are read as they were given",
    )
    .complex(),
    entry(
        "sell-complex",
        Format::Sell,
        &SLICED,
        |profile, _| work(profile),
        "{rows}, and four of one length fill the SIMD lanes",
    )
    .complex(),
];

static PLAIN: Packer<Cpu> =
    per_type!(cf64, cf32, f64_cf64, f32_cf32 => |cpu, matrix, to| prepare(cpu, matrix, to, false));
static SLICED: Packer<Cpu> =
    per_type!(cf64, cf32, f64_cf64, f32_cf32 => |cpu, matrix, to| prepare(cpu, matrix, to, true));

/// What an entry costs, in real ones.
const WEIGHT: usize = 2;

/// It borrows the rates of the real kernels that it is most like.
fn work(profile: &Profile<'_>) -> Work {
    let (is_sliced, steps) = (profile.format == Format::Sell, WEIGHT as f64 * profile.nnz);
    let work = if profile.width > 1.0 {
        let gathers = (profile.nnz, profile.width * sum_bytes(profile));
        Work { gathers, ..Work::by_panel(RateKey::CsrRows, profile, profile.width) }
    } else if is_sliced {
        // Both parts of an entry share a gather.
        Work::by_column(RateKey::Sell, profile, [profile.nnz, 0.0, 0.0]).with_short_indices(profile)
    } else {
        let last = (WEIGHT as f64 * profile.rows * QUAD as f64 / 2.0).min(steps);
        Work::by_column(RateKey::CsrSimd, profile, [steps - last, last, 0.0])
    };
    Work { surprises: if is_sliced { 0.0 } else { profile.length_changes }, ..work }
}

struct Layout<V> {
    cpu: Cpu,
    shape: Shape,
    nnz: usize,
    partition: Partition,
    stored: Stored<V>,
}

enum Stored<V> {
    Plain(Arc<Csr<V>>),
    /// One for each task.
    Sliced(Vec<Sliced<V>>),
}

fn prepare<V: Value>(
    cpu: &Cpu,
    matrix: &Matrix<V>,
    purpose: Purpose<'_>,
    is_sliced: bool,
) -> Preparation {
    let csr = matrix.to_csr()?;
    let (shape, nnz) = (csr.shape(), csr.nnz());
    let partition = Partition::whole_rows(csr.pattern().as_rows(), WEIGHT, 1, cpu.threads());
    let slice = |task: usize| Sliced::new(&csr, partition.tasks[task].rows.clone());
    let stored = match (is_sliced, purpose.changing_values) {
        (true, _) => {
            Stored::Sliced(pool::try_map(partition.threads, partition.tasks.len(), slice)?)
        }
        (false, true) => Stored::Plain(Arc::new(csr.try_clone()?)),
        (false, false) => Stored::Plain(csr),
    };
    Ok(Box::new(Layout { cpu: cpu.clone(), shape, nnz, partition, stored }))
}

impl<V: Value> Layout<V> {
    fn part(&self, task: usize) -> Part<'_, V> {
        match &self.stored {
            Stored::Sliced(tasks) => Part::Sliced(&tasks[task]),
            Stored::Plain(csr) => {
                Part::Plain(csr.pattern().as_rows(), csr.values(), &self.partition.tasks[task].rows)
            }
        }
    }
}

impl<V: Value> Entries for Layout<V> {
    fn count(&self) -> usize {
        self.nnz
    }

    fn parts(&self) -> usize {
        self.partition.tasks.len()
    }

    fn list(&self, part: usize, take: Take<'_>) {
        let mut room = Room::new();
        let mut batcher = room.batcher(take);
        self.part(part).each_row(|row| {
            row.entries().for_each(|(col, value)| batcher.push(row.number, col, value));
        });
    }
}

impl<V: Value> Prepared for Layout<V> {
    fn bytes(&self) -> usize {
        match &self.stored {
            Stored::Plain(csr) => bytes(csr.pattern(), csr.values()),
            Stored::Sliced(tasks) => tasks.iter().map(Sliced::held_bytes).sum(),
        }
    }

    fn held_bytes(&self) -> usize {
        held(&self.partition.tasks)
            + match &self.stored {
                Stored::Plain(csr) => csr.held_bytes(),
                Stored::Sliced(tasks) => held(tasks) + self.bytes(),
            }
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.shape.cols() * product::staged_pitch(width.min(COMPLEX_PASS)) * size_of::<V::Complex>()
    }

    unsafe fn multiply(&self, _: Kernel, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        let (part, x) = (&|task| self.part(task), x.typed().expect("it was packed for this type"));
        let job = Job { cpu: &self.cpu, partition: &self.partition, part, x, out };
        // SAFETY: the parts were made by this partition, and our caller vouches for the rest.
        unsafe { job.run(scratch) }
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        match &mut self.stored {
            Stored::Plain(csr) => {
                visit.stretches(Arc::get_mut(csr).expect("it has its own copy").values_mut());
            }
            Stored::Sliced(tasks) => visit.tasks(tasks, |task| [Slots::new(&mut task.values)]),
        }
        true
    }
}

/// One product on borrowed arrays, for the types that have none among the real kernels.
pub(crate) static ONCE: PerType<super::csr::Once> = per_type!(cf64, cf32 => once);

fn once<V: Value<Complex = V>>(
    cpu: &Cpu,
    a: Compressed<'_, V>,
    product: Product<'_, V>,
) -> Result<(), CpuError> {
    product.check(a.shape())?;
    cpu.check_matrix(a)?;
    let mut product = if a.is_by_columns() { product.for_transpose() } else { product };
    let partition = Partition::whole_rows(a.rows(), WEIGHT, 1, cpu.threads());
    let part = &|task: usize| Part::Plain(a.rows(), a.values(), &partition.tasks[task].rows);
    let job =
        Job { cpu, partition: &partition, part, x: product.x(), out: Output::new(&mut product) };
    // SAFETY: the matrix and the operands were checked, and the scratch is made for them.
    unsafe { job.run(&mut Scratch::new(job.scratch_len() * V::DTYPE.size())?) };
    Ok(())
}
