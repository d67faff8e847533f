//! `csr5-8x16`: tiles of equally many entries, added up by segmented sums.
//!
//! Suits    rows of any lengths, above all short and uneven ones, since no branch depends on a row.
//! Layout   a tile is 8 lanes of 16 consecutive entries, stored transposed, with bit flags for where
//!          rows start. Tiles run in order within a task, so in place of y offsets and empty-row
//!          offsets each row has one byte, the place in its last tile where its sum turns up.
//! Numerics each lane sums in entry order, and then gains what its row summed in earlier lanes. A
//!          run's last tile is filled out with a segment that belongs to no row.

mod geometry;
mod list;
mod pack;
mod run;

use sparse_format::backend::{Entry, Profile};
use sparse_format::{Csr, Format};

use self::geometry::{DEPTH, WIDTH};
use super::{Preparation, Variant, entry, widening_packer};
use crate::Cpu;
use crate::cost::{Processor, RateKey, Work};
use crate::runtime::by_column::{ByColumn, Job, OwnedSpmv, Spmv};
use crate::runtime::columns::Columns;
use crate::runtime::entries::Take;
use crate::runtime::memory::held;
use crate::runtime::partition::Partition;
use crate::runtime::pool;
use crate::runtime::slots::{Slots, Visit};
use crate::simd::{Level, Slot, Stored, on_octets};

pub(super) static KERNELS: &[Entry<Variant>] =
    &[entry("csr5-8x16", Format::Csr5, &PACKER, work, "{rows}, and work is shared out by entries")];

widening_packer!(PACKER = |cpu, Csr(matrix), _| prepare(cpu, matrix));

fn work(profile: &Profile<'_>, _: Processor) -> Work {
    Work::by_column(RateKey::Csr5, profile, [profile.nnz, 0.0, 0.0]).with_short_indices(profile)
}

struct Descriptor {
    /// The bit flags: for each step, the lanes whose entry continues a row rather than starts one.
    continues: [u8; DEPTH],
    /// For each lane, the place of the last sum before its first row starts, which lacks the carry.
    carry_places: [u8; WIDTH],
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

fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation {
    let partition = Partition::splitting_rows(csr.pattern().as_rows(), cpu.threads());
    let tasks = pool::try_map(partition.threads, partition.tasks.len(), |task| {
        let task = &partition.tasks[task];
        let rows = &csr.pattern().offsets()[task.rows.start..=task.rows.end];
        let mut runs = vec![pack::pack(csr, rows)];
        for piece in &partition.pieces[task.pieces.clone()] {
            runs.push(pack::pack(csr, &[piece.entries.start as u32, piece.entries.end as u32]));
        }
        runs.into_iter().collect::<Result<Vec<_>, _>>()
    })?;
    Ok(ByColumn::new(cpu, csr.shape(), csr.nnz(), partition).with(tasks))
}

impl<T: Stored> OwnedSpmv<T> for Vec<Vec<Tiles<T>>> {
    fn bytes(&self) -> usize {
        self.iter().flatten().map(Tiles::bytes).sum()
    }

    fn held_bytes(&self) -> usize {
        let bytes = |Tiles { descriptors, columns, values, places }: &Tiles<T>| {
            held(descriptors) + columns.held_bytes() + held(values) + held(places)
        };
        held(self) + self.iter().map(held).chain(self.iter().flatten().map(bytes)).sum::<usize>()
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        visit.tasks(self, |runs| {
            // A task has its rows, and at most two pieces.
            let mut arrays = runs.iter_mut().map(|tiles| Slot::flatten(&mut tiles.values));
            [(); 3].map(|()| Slots::new(arrays.next().unwrap_or_default()))
        });
        true
    }
}

/// For each task, its whole rows and then its pieces.
impl<T: Stored> Spmv<T> for Vec<Vec<Tiles<T>>> {
    fn list(&self, level: Level, partition: &Partition, task: usize, take: Take<'_>) {
        let (runs, task) = (&self[task], &partition.tasks[task]);
        let pieces = partition.pieces[task.pieces.clone()].iter().map(|piece| piece.row);
        for (tiles, first_row) in runs.iter().zip([task.rows.start].into_iter().chain(pieces)) {
            tiles.list(level, first_row, take);
        }
    }

    unsafe fn run(&self, Job { level, partition, task, x, out }: Job<'_, T::Accumulator>) {
        let (runs, task) = (&self[task], &partition.tasks[task]);
        let pieces = task.pieces.clone().map(|piece| (out.pieces_as_rows(), piece));
        for (tiles, (out, first)) in
            runs.iter().zip([(out, task.rows.start)].into_iter().chain(pieces))
        {
            // SAFETY: `pack` made the tiles from these rows or this piece, and our caller vouches
            // for the rest.
            on_octets!(level, simd => unsafe { run::run(simd, tiles, x, out, first) });
        }
    }
}
