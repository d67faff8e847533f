//! `sell-8`: sliced ELL with eight rows to a slice, one in each SIMD lane.
//!
//! Suits    almost any matrix that is used often: sorting rows by length leaves little padding and
//!          few mispredicted branches.
//! Layout   `[M8 | K M]`, for rows M and slots K, so a slot is eight entries. Each
//!          [`Slice`] takes its slots from the front of the streams in
//!          [`Packed`], in the most compact form that its columns allow.
//! Numerics a sliced row sums in entry order. Padded lanes are masked, so they add nothing.

mod pack;
mod run;
mod values;

use sparse_format::Csr;

use self::values::Values;
use crate::kernel::Preparation;
use crate::partition::Partition;
use crate::simd::{LANES, Level, Stored, on_simd};
use crate::spmv::{ByColumn, Spmv, VectorOutput};
use crate::{Cpu, pool};

/// More values than this are unlikely to stay in a last-level cache between products.
const CACHED_BYTES: usize = 8 << 20;

/// How to read the next stretch of the streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slice {
    /// Adjacent rows, each a copy of the last shifted right by one, as in a stencil. Every slot is a
    /// run: its columns are adjacent, so it stores only the first and X is read by one vector load.
    Diagonals { first_row: u32, runs: u32 },
    /// Rows by falling length. Their distances from `base_row` come first in `narrow`.
    Rows { base_row: u32, gathers: Gathers },
    /// One row or piece across all lanes, because no others are near its length.
    Alone { target: Target, runs: u32, gathers: Gathers },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    Row(u32),
    Piece(u32),
}

/// Slots that name a column for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Gathers {
    full: u32,
    /// These follow the full slots, and each takes its number of real lanes from `live_lanes`.
    ragged: u16,
    /// Whether columns are 16-bit distances from a base in `words`, rather than 32-bit.
    narrow: bool,
}

/// One task's share of the matrix. Every column in it, padding included, is one of the matrix's.
struct Packed<T: Stored> {
    slices: Vec<Slice>,
    /// The first column of each run, and the base of each narrow slice.
    words: Vec<u32>,
    narrow: Vec<[u16; LANES]>,
    wide: Vec<[u32; LANES]>,
    live_lanes: Vec<u8>,
    values: Values<T>,
}

impl<T: Stored> Packed<T> {
    fn bytes(&self) -> usize {
        size_of_val(&*self.slices)
            + size_of_val(&*self.words)
            + size_of_val(&*self.narrow)
            + size_of_val(&*self.wide)
            + size_of_val(&*self.live_lanes)
            + self.values.bytes()
    }
}

struct SellSpmv<T: Stored> {
    tasks: Vec<Packed<T>>,
    is_in_memory: bool,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation<T> {
    let partition = Partition::splitting_rows(csr.pattern(), cpu.threads());
    let pack = |task| pack::pack(csr, &partition, task);
    let tasks = pool::map(partition.threads, partition.tasks.len(), pack);
    let tasks = tasks.into_iter().collect::<Result<_, _>>()?;
    let kernel = SellSpmv { tasks, is_in_memory: size_of_val(csr.values()) > CACHED_BYTES };
    Ok(ByColumn::boxed(cpu, csr.shape(), partition, Box::new(kernel)))
}

impl<T: Stored> Spmv<T> for SellSpmv<T> {
    fn bytes(&self) -> usize {
        self.tasks.iter().map(Packed::bytes).sum()
    }

    unsafe fn run(
        &self,
        level: Level,
        _: &Partition,
        task: usize,
        x: &[T::Accumulator],
        out: VectorOutput<'_, T::Accumulator>,
    ) {
        // SAFETY: `pack` made it from this task's rows and pieces, and our caller vouches for the rest.
        on_simd!(level, simd => unsafe {
            run::run(simd, &self.tasks[task], self.is_in_memory, x, out)
        });
    }
}
