//! `sell-8`: sliced ELL with eight rows to a slice, one in each SIMD lane.
//!
//! Suits    almost any matrix that is used often: sorting rows by length leaves little padding and
//!          few mispredicted branches.
//! Layout   `[M8 | K M]`, for rows M and slots K, so a slot is eight entries. Each [`Step`] takes
//!          its words and slots from the front of the two streams in [`Packed`]. Instructions bound
//!          a gather, not bytes, so adjacent columns are loaded together wherever they occur.
//!          Where X outgrows L2 and is read at random, the columns are cut into [`panels`].
//! Numerics a sliced row sums its pairs of adjacent columns, and then the rest in entry order.
//!          A lone row has eight interleaved sums, and panels are added in order. Padded lanes are
//!          masked, so they add nothing.

mod adjacent;
mod alone;
mod cost;
mod diagonals;
mod gathers;
pub(crate) mod geometry;
mod interleaved;
mod list;
mod pack;
mod panels;
mod read;
mod slices;
#[cfg(test)]
mod tests;
mod values;
mod window;

use sparse_format::backend::Entry;
use sparse_format::{Csr, Format};

use self::read::{Reader, SlotValues, Stream};
use self::values::Values;
use super::{Preparation, Variant, entry, widening_packer};
use crate::Cpu;
use crate::runtime::by_column::{ByColumn, Job, OwnedSpmv, Spmv};
use crate::runtime::entries::Take;
use crate::runtime::memory::held;
use crate::runtime::partition::Partition;
use crate::runtime::pool;
use crate::runtime::slots::{Slots, Visit};
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Level, Stored};

pub(super) static KERNELS: &[Entry<Variant>] = &[entry(
    "sell-8",
    Format::Sell,
    &PACKER,
    cost::work,
    "{rows}, and grouping like lengths fills the SIMD lanes",
)];

widening_packer!(
    PACKER = |cpu, Csr(matrix), purpose| prepare(cpu, matrix, purpose.changing_values)
);

/// `count` items of one kind, which its module both writes and reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Step {
    kind: Kind,
    count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Diagonals,
    /// The steps after this one add to rows that those before it wrote.
    Resume,
    Slices {
        first_row: u32,
        columns: Columns,
    },
    Alone {
        are_pieces: bool,
        is_narrow: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Columns {
    /// 16-bit distances from this column.
    Narrow(u32),
    Wide,
}

/// One task's share of the matrix. Every column in it, padding included, is one of the matrix's.
struct Packed<T: Stored> {
    steps: Vec<Step>,
    /// All but the values of slots. One stream leaves the loops enough registers.
    words: Vec<u32>,
    values: Values<T>,
}

impl<T: Stored> Packed<T> {
    fn bytes(&self) -> usize {
        size_of_val(&*self.steps) + size_of_val(&*self.words) + self.values.bytes()
    }

    /// # Safety
    /// `values` reads this task's, `x` has an element for each column of the matrix, and the task's
    /// rows and pieces in `out` exist and belong to this thread.
    unsafe fn run<V: SlotValues<T>>(
        &self,
        level: Level,
        values: V,
        x: *const T::Accumulator,
        mut out: VectorOutput<'_, T::Accumulator>,
    ) {
        let mut reader = Reader { words: Stream::new(&*self.words), values };
        for &Step { kind, count } in &self.steps {
            // SAFETY: each step wrote what it now reads, and our caller vouches for the operands.
            reader = unsafe {
                match kind {
                    Kind::Resume => {
                        out = out.adding();
                        reader
                    }
                    Kind::Diagonals => diagonals::run(level, reader, count, x, out),
                    Kind::Slices { first_row, columns } => {
                        let out = out.starting_at(first_row as usize);
                        match columns {
                            Columns::Narrow(base) => {
                                let x = x.add(base as usize);
                                slices::run::<T, V, u16>(level, reader, count, x, out)
                            }
                            Columns::Wide => slices::run::<T, V, u32>(level, reader, count, x, out),
                        }
                    }
                    Kind::Alone { are_pieces, is_narrow } => {
                        let out = if are_pieces { out.pieces_as_rows() } else { out };
                        match is_narrow {
                            true => alone::run::<T, V, u16>(level, reader, count, x, out),
                            false => alone::run::<T, V, u32>(level, reader, count, x, out),
                        }
                    }
                }
            };
        }
        reader.words.assert_read();
        reader.values.finish();
    }
}

struct SellSpmv<T: Stored> {
    tasks: Vec<Packed<T>>,
    has_panels: bool,
}

fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>, changing_values: bool) -> Preparation {
    let partition = Partition::splitting_rows(csr.pattern().as_rows(), cpu.threads());
    let pack = |task| pack::pack(csr, &partition, task, changing_values);
    let tasks = pool::try_map(partition.threads, partition.tasks.len(), pack)?;
    let has_panels =
        tasks.iter().flat_map(|task| &task.steps).any(|step| step.kind == Kind::Resume);
    Ok(ByColumn::new(cpu, csr.shape(), csr.nnz(), partition).with(SellSpmv { tasks, has_panels }))
}

impl<T: Stored> OwnedSpmv<T> for SellSpmv<T> {
    fn bytes(&self) -> usize {
        self.tasks.iter().map(Packed::bytes).sum()
    }

    fn held_bytes(&self) -> usize {
        let bytes =
            |task: &Packed<T>| held(&task.steps) + held(&task.words) + task.values.held_bytes();
        held(&self.tasks) + self.tasks.iter().map(bytes).sum::<usize>()
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        visit.tasks(&mut self.tasks, |task| task.values.arrays().map(Slots::new));
        true
    }
}

impl<T: Stored> Spmv<T> for SellSpmv<T> {
    fn list(&self, level: Level, partition: &Partition, task: usize, take: Take<'_>) {
        self.tasks[task].list(level, &partition.pieces, take);
    }

    fn adds_up_rows(&self) -> bool {
        self.has_panels
    }

    unsafe fn run(&self, Job { level, task, x, out, .. }: Job<'_, T::Accumulator>) {
        let (packed, x) = (&self.tasks[task], x.as_ptr());
        // SAFETY: `pack` made it from this task's rows and pieces, and our caller vouches for the rest.
        unsafe {
            match &packed.values {
                Values::Common(value) => packed.run(level, read::Common(value.widen()), x, out),
                Values::Repeated { table, picks } => {
                    let (table, picks) = (Stream::new(&**table), Stream::new(&**picks));
                    packed.run(level, read::Picked { table, picks }, x, out);
                }
                Values::Single(slots) => {
                    if const { size_of::<T>() == 8 } {
                        return packed.run(level, read::Widened(Stream::new(&**slots)), x, out);
                    }
                    unreachable!("only `f64` is stored as `f32`");
                }
                Values::Interleaved(slots) => {
                    let streams = slots.streams().map(Stream::new);
                    packed.run(level, read::Interleaved(streams), x, out);
                }
                Values::Prefetched(slots) => {
                    packed.run(level, read::Prefetched(Stream::new(&**slots)), x, out);
                }
                Values::Each(slots) => packed.run(level, Stream::new(&**slots), x, out),
            }
        }
    }
}
