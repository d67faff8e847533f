//! `ell-8` and `hyb-8`: rows in their own order, eight to a group, and all with as many slots.
//!
//! Suits    ELL: rows of about one length. HYB: the same, with some that are longer. Both convert
//!          faster than sliced ELL, since nothing is sorted.
//! Layout   `[M8 | K M]`, for rows M and slots K. HYB has the median row's number of slots, and lists
//!          the other entries by their coordinates. ELL is HYB with nothing in that list.
//! Numerics a row sums its overflow, and then its slots in order. Padded lanes are masked, and slots
//!          that hold only padding are skipped.

mod cost;
mod geometry;
mod list;
mod pack;
mod run;

use std::ops::Range;

use sparse_format::backend::{Entry, check_padding};
use sparse_format::{Csr, Format};

use self::geometry::GROUP_ROWS;
use super::{Preparation, Variant, entry, widening_packer};
use crate::Cpu;
use crate::runtime::by_column::{ByColumn, Job, OwnedSpmv, Spmv};
use crate::runtime::columns::Columns;
use crate::runtime::entries::Take;
use crate::runtime::memory::held;
use crate::runtime::partition::Partition;
use crate::runtime::pool;
use crate::runtime::slots::{Slots, Visit};
use crate::simd::{Level, Slot, Stored, on_octets};

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry("ell-8", Format::Ell, &ELL, cost::work, "{rows}, and each is padded to the longest"),
    entry(
        "hyb-8",
        Format::Hyb,
        &HYB,
        cost::work,
        "{rows}, and those past the median overflow into a list",
    ),
];

widening_packer!(ELL = |cpu, Csr(matrix), _| prepare(cpu, matrix, Format::Ell));
widening_packer!(HYB = |cpu, Csr(matrix), _| prepare(cpu, matrix, Format::Hyb));

/// Eight rows, or a task's last few.
#[derive(Clone, Copy)]
struct Group {
    /// The slots that hold any entry.
    used: u32,
    /// Whether they have padding, and so each take a mask from `Packed::live_lanes`.
    is_ragged: bool,
}

/// Whole vectors of one row's overflow, which share their row index.
struct Stretch {
    row: u32,
    len: u32,
}

/// Where a window's overflow ends in each of its lists.
#[derive(Clone, Copy, Default)]
struct WindowEnd {
    coordinates: usize,
    stretches: usize,
}

/// One task's share of the matrix. Every column in it, padding included, is one of the matrix's.
struct Packed<T: Stored> {
    width: usize,
    groups: Vec<Group>,
    columns: Columns,
    values: Vec<Slot<T>>,
    live_lanes: Vec<u8>,
    windows: Vec<WindowEnd>,
    /// The row, counted from the start of its window, and the column of single entries of the overflow.
    coordinates: Vec<[u32; 2]>,
    coordinate_values: Vec<T>,
    stretches: Vec<Stretch>,
    /// The entries of the stretches, and then those of the task's pieces.
    long_columns: Vec<u32>,
    long_values: Vec<T>,
}

impl<T: Stored> Packed<T> {
    fn bytes(&self) -> usize {
        let used: usize = self.groups.iter().map(|group| group.used as usize).sum();
        used * (self.columns.slot_bytes() + size_of::<Slot<T>>())
            + size_of_val(&*self.groups)
            + size_of_val(&*self.live_lanes)
            + size_of_val(&*self.coordinates)
            + size_of_val(&*self.coordinate_values)
            + size_of_val(&*self.stretches)
            + size_of_val(&*self.long_columns)
            + size_of_val(&*self.long_values)
    }

    fn held_bytes(&self) -> usize {
        let slots = held(&self.groups)
            + self.columns.held_bytes()
            + held(&self.values)
            + held(&self.live_lanes);
        let singles = held(&self.windows) + held(&self.coordinates) + held(&self.coordinate_values);
        slots + singles + held(&self.stretches) + held(&self.long_columns) + held(&self.long_values)
    }
}

/// Lays `csr` out in `format`, which is ELL or HYB.
fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>, format: Format) -> Preparation {
    let pattern = csr.pattern();
    let (width, partition) = if format == Format::Ell {
        let longest = pattern.row_lengths().max().unwrap_or(0);
        (longest, Partition::whole_rows(pattern.as_rows(), 1, GROUP_ROWS, cpu.threads()))
    } else {
        (pattern.median_row_length(), Partition::splitting_rows(pattern.as_rows(), cpu.threads()))
    };
    let lanes = |rows: &Range<usize>| rows.len().next_multiple_of(GROUP_ROWS);
    let lanes: usize = partition.tasks.iter().map(|task| lanes(&task.rows)).sum();
    let slot_bytes = size_of::<u32>() + size_of::<T>();
    check_padding(format, csr.nnz(), lanes.saturating_mul(width), slot_bytes)?;
    let pack = |task| pack::pack(csr, width, &partition, task);
    let tasks = pool::try_map(partition.threads, partition.tasks.len(), pack)?;
    Ok(ByColumn::new(cpu, csr.shape(), csr.nnz(), partition).with(tasks))
}

impl<T: Stored> OwnedSpmv<T> for Vec<Packed<T>> {
    fn bytes(&self) -> usize {
        self.iter().map(Packed::bytes).sum()
    }

    fn held_bytes(&self) -> usize {
        held(self) + self.iter().map(Packed::held_bytes).sum::<usize>()
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        visit.tasks(self, |Packed { values, coordinate_values, long_values, .. }| {
            [Slot::flatten(values), coordinate_values, long_values].map(Slots::new)
        });
        true
    }
}

impl<T: Stored> Spmv<T> for Vec<Packed<T>> {
    fn list(&self, level: Level, partition: &Partition, task: usize, take: Take<'_>) {
        self[task].list(level, partition, task, take);
    }

    unsafe fn run(&self, Job { level, partition, task, x, out }: Job<'_, T::Accumulator>) {
        // SAFETY: `pack` made it from this task's rows and pieces, and our caller vouches for the rest.
        on_octets!(level, simd => unsafe { run::run(simd, &self[task], partition, task, x, out) });
    }
}
