//! A triangle laid out for one direction, and where its values come from.

use std::sync::{RwLock, RwLockReadGuard};

use sparse_format::assembly::{Excess, sorted_csr};
use sparse_format::backend::{Footprint, Triangle, zeroed};
use sparse_format::{Csr, Field};
use tile_layout::{AsDense, DenseRef};

use super::{TriangularDecision, TriangularOptions};
use crate::{Backend, Error, Result};

/// For each value of a triangle, its place in some array.
pub(super) struct Sources {
    /// The entries off the diagonal.
    pub strict: Csr<i32>,
    /// It is empty for a unit diagonal.
    pub diagonal: Vec<u32>,
}

/// The index, and the row and column, of each zero that is stored in the other triangle.
type Zeros = Vec<(u32, [u32; 2])>;

impl Sources {
    /// The places among a square matrix's own values, which it checks.
    pub fn of<T: Field>(csr: &Csr<T>, options: TriangularOptions) -> Result<(Self, Zeros)> {
        let (pattern, size) = (csr.pattern(), csr.shape().rows());
        // A row's entries that are inside the triangle, on the diagonal, and outside.
        let parts = |row: usize| {
            let (span, columns) = (pattern.row_range(row), csr.row(row).0);
            let first = span.start + columns.partition_point(|&col| (col as usize) < row);
            let end = first + usize::from(columns.get(first - span.start) == Some(&(row as u32)));
            match options.is_lower {
                true => [span.start..first, first..end, end..span.end],
                false => [end..span.end, first..end, span.start..first],
            }
        };
        let (mut offsets, mut zeros) = (zeroed::<u32>(size + 1)?, Vec::new());
        let mut diagonal = zeroed(if options.is_unit { 0 } else { size })?;
        let mut singular = None;
        for row in 0..size {
            let [inside, on, outside] = parts(row);
            for entry in outside.filter(|_| !options.ignores_other) {
                let col = pattern.columns()[entry];
                if !csr.values()[entry].is_zero() {
                    return Err(Error::NotTriangular { row, col: col as usize });
                }
                zeros.push((entry as u32, [row as u32, col]));
            }
            if let Some(place) = diagonal.get_mut(row) {
                *place = on.start as u32;
                if on.is_empty() || csr.values()[on.start].is_zero() {
                    singular.get_or_insert(Error::Singular { row, is_missing: on.is_empty() });
                }
            }
            offsets[row + 1] = offsets[row] + inside.len() as u32;
        }
        singular.map_or(Ok(()), Err)?;
        let nnz = offsets[size] as usize;
        let (mut columns, mut places) = (zeroed(nnz)?, zeroed(nnz)?);
        for (at, entry) in (0..size).flat_map(|row| parts(row)[0].clone()).enumerate() {
            (columns[at], places[at]) = (pattern.columns()[entry], entry as i32);
        }
        let strict = sorted_csr(csr.shape(), offsets, columns, places, Excess::Refuse)?;
        Ok((Self { strict, diagonal }, zeros))
    }

    pub fn transposed(&self) -> Result<Self> {
        let mut diagonal = zeroed(self.diagonal.len())?;
        diagonal.copy_from_slice(&self.diagonal);
        Ok(Self { strict: self.strict.transposed()?, diagonal })
    }
}

pub(crate) struct Side<T: Field, B: Backend> {
    pub(super) solver: B::Solver<T>,
    map: B::ValueMap,
    /// A side that was made on first use is only ever lent. Its plan is borrowed exclusively while
    /// this is written, so nothing waits for the lock.
    values: RwLock<B::Buffer<T>>,
    pub(super) decision: TriangularDecision,
}

impl<T: Field, B: Backend> Side<T, B> {
    /// `fill` gets each slot's place, and gives the map from those and the values. The sources then
    /// name the slots.
    pub(super) fn new(
        backend: &B,
        sources: &mut Sources,
        options: TriangularOptions,
        fill: impl FnOnce(Vec<u32>) -> Result<(B::ValueMap, B::Buffer<T>)>,
    ) -> Result<Self> {
        let triangle = Triangle::new(sources.strict.pattern(), options.is_lower)?;
        let (solver, mut slots, schedule) = backend.solver::<T>(&triangle, options.is_unit)?;
        let decision = TriangularDecision {
            rows: triangle.levels().len(),
            levels: triangle.depth(),
            schedule,
        };
        let strict: &mut [u32] = bytemuck::cast_slice_mut(sources.strict.values_mut());
        for (taken, slot) in slots.iter_mut().zip(0..) {
            let place = match (*taken as usize).checked_sub(strict.len()) {
                Some(row) => &mut sources.diagonal[row],
                None => &mut strict[*taken as usize],
            };
            *taken = std::mem::replace(place, slot);
        }
        let (map, values) = fill(slots)?;
        Ok(Self { solver, map, values: values.into(), decision })
    }

    pub(super) fn values(&self) -> RwLockReadGuard<'_, B::Buffer<T>> {
        self.values.read().expect("a panic is our bug")
    }

    pub(super) fn refill(&self, backend: &B, from: DenseRef<'_, T, B::Space>) -> Result<()> {
        backend.gather(from, &self.map, &mut self.values.write().expect("a panic is our bug"))
    }

    pub(super) fn footprint(&self) -> Footprint {
        let bytes = self.values().as_dense().layout().rows() * size_of::<T>();
        B::solver_footprint::<T>(&self.solver) + B::gather_footprint(&self.map, bytes)
    }
}
