//! `csr5-8x16`: tiles of equally many entries, added up by segmented sums.
//!
//! Suits    rows of any lengths, above all short and uneven ones, since no branch depends on a row.
//! Layout   a tile is 8 lanes of 16 consecutive entries, stored transposed, with bit flags for where
//!          rows start. Tiles run in order within a task, so in place of y offsets and empty-row
//!          offsets each row has one byte, the place in its last tile where its sum turns up.
//! Numerics each lane sums in entry order, and then gains what its row summed in earlier lanes. A
//!          run's last tile is filled out with a segment that belongs to no row.

mod pack;
mod run;

use sparse_format::Csr;

use crate::columns::Columns;
use crate::kernel::Preparation;
use crate::partition::Partition;
use crate::simd::{LANES, Level, Slot, Stored, on_simd};
use crate::spmv::{ByColumn, Spmv, VectorOutput};
use crate::{Cpu, pool};

const DEPTH: usize = 16;
const TILE: usize = DEPTH * LANES;

/// A tile's running sums have a vector for each step, between two more. The first takes the carries
/// that no row needs, and the last holds the zero that is an empty row's sum.
const SUM_VECTORS: usize = DEPTH + 2;
const EMPTY_ROW: u8 = ((DEPTH + 1) * LANES) as u8;

struct Descriptor {
    /// The bit flags: for each step, the lanes whose entry continues a row rather than starts one.
    continues: [u8; DEPTH],
    /// For each lane, the place of the last sum before its first row starts, which lacks the carry.
    carry_places: [u8; LANES],
    /// The tile pointer: how many rows have ended by the end of this tile.
    rows_done: u32,
}

/// The tiles of a task's whole rows, or of one piece. Every column in them is one of the matrix's.
struct Tiles<T: Stored> {
    descriptors: Vec<Descriptor>,
    columns: Columns,
    values: Vec<Slot<T>>,
    /// For each row, the place of its sum.
    places: Vec<u8>,
}

impl<T: Stored> Tiles<T> {
    fn bytes(&self) -> usize {
        self.values.len() * (self.columns.slot_bytes() + size_of::<Slot<T>>())
            + size_of_val(&*self.descriptors)
            + size_of_val(&*self.places)
    }
}

struct Csr5Spmv<T: Stored> {
    /// For each task, its whole rows and then its pieces.
    tasks: Vec<Vec<Tiles<T>>>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation<T> {
    let partition = Partition::splitting_rows(csr.pattern(), cpu.threads());
    let tasks = pool::map(partition.threads, partition.tasks.len(), |task| {
        let task = &partition.tasks[task];
        let rows = &csr.pattern().offsets()[task.rows.start..=task.rows.end];
        let mut runs = vec![pack::pack(csr, rows)];
        for piece in &partition.pieces[task.pieces.clone()] {
            runs.push(pack::pack(csr, &[piece.entries.start as u32, piece.entries.end as u32]));
        }
        runs.into_iter().collect::<Result<Vec<_>, _>>()
    });
    let tasks = tasks.into_iter().collect::<Result<_, _>>()?;
    Ok(ByColumn::boxed(cpu, csr.shape(), partition, Box::new(Csr5Spmv { tasks })))
}

impl<T: Stored> Spmv<T> for Csr5Spmv<T> {
    fn bytes(&self) -> usize {
        self.tasks.iter().flatten().map(Tiles::bytes).sum()
    }

    unsafe fn run(
        &self,
        level: Level,
        partition: &Partition,
        task: usize,
        x: &[T::Accumulator],
        out: VectorOutput<'_, T::Accumulator>,
    ) {
        let (runs, task) = (&self.tasks[task], &partition.tasks[task]);
        let pieces = task.pieces.clone().map(|piece| (out.pieces_as_rows(), piece));
        for (tiles, (out, first)) in
            runs.iter().zip([(out, task.rows.start)].into_iter().chain(pieces))
        {
            // SAFETY: `pack` made the tiles from these rows or this piece, and our caller vouches
            // for the rest.
            on_simd!(level, simd => unsafe { run::run(simd, tiles, x, out, first) });
        }
    }
}
