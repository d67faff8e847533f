//! A matrix that a kernel has packed anew, each of its parts on its own.

use std::ops::Range;

use sparse_format::Csr;
use sparse_format::backend::AnyDense;

use super::panel::Panel;
use super::parts::{self, Part, Parts};
use super::product::{Blocking, Layout, Spmm, Work};
use super::split::SplitRows;
use crate::kernels::{Preparation, Prepared};
use crate::runtime::entries::{Entries, Room, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::held;
use crate::runtime::pool;
use crate::runtime::slots::{Slots, Visit};
use crate::simd::{Level, Stored};
use crate::{Cpu, CpuError, Kernel, Scratch};

/// One part, in windows of rows. The pieces of split rows all lie in one.
pub(super) trait PackedPart<T: Stored>: Send + Sync + 'static {
    const WINDOW: usize;

    /// What a product reads of it.
    fn bytes(&self) -> usize;

    fn held_bytes(&self) -> usize;

    fn values_mut(&mut self) -> &mut [T];

    /// Calls `visit` with each entry's place among the part's rows, its column and its value.
    fn for_each(&self, visit: impl FnMut(usize, u32, T));

    /// Sums one window against one panel.
    ///
    /// # Safety
    /// As for [`Layout::sum`].
    unsafe fn sum(&self, level: Level, window: usize, panel: Panel<T>);
}

struct PackedParts<T, P> {
    spmm: Spmm,
    parts: Vec<P>,
    values: std::marker::PhantomData<T>,
}

pub(super) fn prepare<T: Stored, P: PackedPart<T>>(
    cpu: &Cpu,
    csr: &Csr<T>,
    (parts, widest_panel, revisits_sums): (Parts, usize, bool),
    pack: impl Fn(&Part, &SplitRows) -> Result<P, CpuError> + Sync,
) -> Preparation {
    let pattern = csr.pattern().as_rows();
    let threads = cpu.threads().min(1 + parts::cost(pattern) / 4096);
    let packed =
        pool::try_map(threads, parts.list.len(), |at| pack(&parts.list[at], &parts.split))?;
    let blocking = Blocking { widest_panel, window_height: Some(P::WINDOW), revisits_sums };
    let spmm = Spmm::new(cpu, pattern, parts, blocking);
    Ok(Box::new(PackedParts { spmm, parts: packed, values: std::marker::PhantomData }))
}

impl<T: Stored, P: PackedPart<T>> Prepared for PackedParts<T, P> {
    fn bytes(&self) -> usize {
        self.parts.iter().map(P::bytes).sum()
    }

    fn held_bytes(&self) -> usize {
        self.spmm.held_bytes()
            + held(&self.parts)
            + self.parts.iter().map(P::held_bytes).sum::<usize>()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.spmm.scratch_bytes::<T>(width)
    }

    unsafe fn multiply(&self, _: Kernel, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        // SAFETY: it was packed by these parts, and our caller vouches for the rest.
        unsafe { self.spmm.multiply(self, x, out, scratch) }
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        visit.tasks(&mut self.parts, |part| [Slots::new(part.values_mut())]);
        true
    }
}

impl<T: Stored, P: PackedPart<T>> Entries for PackedParts<T, P> {
    fn count(&self) -> usize {
        self.spmm.nnz
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn list(&self, index: usize, take: Take<'_>) {
        let (Parts { list, split, .. }, mut room) = (&self.spmm.parts, Room::new());
        let (Part { rows: Range { start, .. }, band, .. }, mut batcher) =
            (&list[index], room.batcher(take));
        self.parts[index].for_each(|place, col, value| {
            let row =
                if band.is_some() { split.rows[start + place] as usize } else { start + place };
            batcher.push(row, col as usize, value.widen());
        });
    }
}

impl<T: Stored, P: PackedPart<T>> Layout<T> for PackedParts<T, P> {
    unsafe fn sum(&self, level: Level, Work { part, rows, .. }: Work<'_>, panel: Panel<T>) {
        let window = (rows.start - part.rows.start) / P::WINDOW;
        for index in 0..panel.count {
            // SAFETY: our caller vouches for the panels.
            unsafe { self.parts[part.index].sum(level, window, panel.nth(index)) }
        }
    }
}
