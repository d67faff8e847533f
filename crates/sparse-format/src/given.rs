//! How the array of values that made a matrix relates to the matrix's own, which is sorted.

use std::sync::Arc;

use crate::csr::{Excess, add_to};
use crate::memory::{collected, copied, push};
use crate::shape::check_extent;
use crate::{Coo, Csc, Csr, Element, Format, FormatError, KernelError, Matrix};

/// A matrix, and the order in which the caller had its values.
///
/// Each constructor takes `wants_map`. Without it, nothing is allocated for the order.
pub struct Given<T> {
    /// The matrix, sorted.
    pub matrix: Matrix<T>,
    /// The caller's order.
    pub order: Order,
}

/// The order of the caller's values.
pub enum Order {
    /// That of [`Matrix::values`].
    Sorted,
    /// Another one, and the way from it.
    Mapped(ValueMap),
    /// Another one, for which no map was wanted.
    Unmapped {
        /// The length of the caller's array.
        count: usize,
    },
    /// That of a format which was packed from CSR. The caller may think in either of their orders.
    Packed {
        /// The format.
        format: Format,
        /// The length of its own array, padding included.
        count: usize,
    },
}

/// Puts values from one order into another, and adds up those that meet.
#[derive(Debug)]
pub struct ValueMap {
    /// The length of the array that it reads.
    pub count: usize,
    /// For each place that it writes, the first that it reads. One past the end stands for zero.
    pub firsts: Vec<u32>,
    /// The place written and the place read of each duplicate, in rising order.
    pub duplicates: Vec<[u32; 2]>,
}

impl ValueMap {
    /// Sorts [`count`](Self::count) values, and sums duplicates exactly as the constructors do.
    ///
    /// # Errors
    /// If there is not enough memory, or a sum is past the range of a type without infinities.
    pub fn apply<T: Element>(&self, given: &[T]) -> Result<Vec<T>, FormatError> {
        let first = |&from: &u32| given.get(from as usize).copied().unwrap_or_default();
        let mut sorted = collected(self.firsts.len(), self.firsts.iter().map(first))?;
        for others in self.duplicates.chunk_by(|left, right| left[0] == right[0]) {
            let sum = &mut sorted[others[0][0] as usize];
            *sum = add_to(*sum, others, Excess::Refuse, |&[_, from]| given[from as usize])?;
        }
        Ok(sorted)
    }
}

impl Order {
    /// `moves` gives each entry's index in the matrix, and then in the caller's array, where they rise.
    fn new(
        (count, stored, area): (usize, usize, usize),
        moves: impl Iterator<Item = [usize; 2]> + Clone,
        wants_map: bool,
    ) -> Result<Self, FormatError> {
        if count == stored && moves.clone().all(|[to, from]| to == from) {
            return Ok(Self::Sorted);
        }
        if !wants_map {
            return Ok(Self::Unmapped { count });
        }
        check_extent("values", count)?;
        let firsts = collected(stored, std::iter::repeat_n(u32::MAX, stored))?;
        let mut map = ValueMap { count, firsts, duplicates: Vec::new() };
        for [to, from] in moves {
            for [to, from] in
                (0..area).map(|within| [to, from].map(|at| (at * area + within) as u32))
            {
                match &mut map.firsts[to as usize] {
                    first @ &mut u32::MAX => *first = from,
                    _ => push(&mut map.duplicates, [to, from])?,
                }
            }
        }
        map.duplicates.shrink_to_fit();
        map.duplicates.sort_unstable();
        Ok(Self::Mapped(map))
    }
}

impl<T: Element> Given<T> {
    /// Takes over the order that the matrix's constructor remembered. A matrix that is shared keeps
    /// its record of it.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn of_matrix(mut matrix: Matrix<T>, wants_map: bool) -> Result<Self, FormatError> {
        let (places, area) = given_places(&matrix);
        if places.is_empty() {
            return Ok(Self { matrix, order: Order::Sorted });
        }
        let moves = places.iter().enumerate().map(|(from, &to)| [to as usize, from]);
        let order =
            Order::new((places.len() * area, matrix.values().len(), area), moves, wants_map)?;
        match &mut matrix {
            Matrix::Csr(csr) => Arc::get_mut(csr).map(Csr::forget_given_order),
            Matrix::Bsr(bsr) => Arc::get_mut(bsr).map(crate::Bsr::forget_given_order),
            Matrix::TwoFour(_) => None,
        };
        Ok(Self { matrix, order })
    }

    /// Sorts a list.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn of_coo(coo: &Coo<T>, wants_map: bool) -> Result<Self, FormatError> {
        let entries = coo.triplets().enumerate().map(|(from, (row, col, _))| (from, row, col));
        Self::of_entries(coo.to_csr()?, coo.nnz(), entries, wants_map)
    }

    /// Converts to rows.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn of_csc(csc: &Csc<T>, wants_map: bool) -> Result<Self, FormatError> {
        let places = &csc.transpose.pattern().given_places;
        let count = places.len().max(csc.nnz());
        // Sorting moves an entry only within its column, so the columns come in order.
        let entries = (0..count).scan(0, |col, from| {
            let place = places.get(from).map_or(from, |&place| place as usize);
            *col +=
                csc.offsets()[*col + 1..].iter().take_while(|&&end| end as usize <= place).count();
            Some((from, csc.rows()[place] as usize, *col))
        });
        Self::of_entries(csc.to_csr()?, count, entries, wants_map)
    }

    /// Takes a matrix that was made from an array of `count` values. `entries` gives the index there,
    /// the row and the column of each one that was used.
    ///
    /// # Errors
    /// If there is not enough memory, or a map is wanted of an array past the limit on entries.
    pub fn of_entries(
        csr: Csr<T>,
        count: usize,
        entries: impl Iterator<Item = (usize, usize, usize)> + Clone,
        wants_map: bool,
    ) -> Result<Self, FormatError> {
        let (pattern, columns) = (csr.pattern(), csr.pattern().columns());
        let moves = entries.map(|(from, row, col)| {
            let span = pattern.row_range(row);
            // Most input is sorted, and needs no search.
            if span.contains(&from) && columns[from] as usize == col {
                return [from, from];
            }
            [span.start + columns[span].partition_point(|&other| (other as usize) < col), from]
        });
        let order = Order::new((count, csr.nnz(), 1), moves, wants_map)?;
        Ok(Self { matrix: csr.into(), order })
    }

    /// The matrix, with no record of another order. That takes a copy if it has one and is shared.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn into_sorted(self) -> Result<Matrix<T>, FormatError> {
        without_given_places(self.matrix)
    }
}

fn without_given_places<T: Element>(matrix: Matrix<T>) -> Result<Matrix<T>, FormatError> {
    if given_places(&matrix).0.is_empty() {
        return Ok(matrix);
    }
    matrix.with_values(copied(matrix.values())?)
}

/// Checks that an array as long as [`Matrix::values`] cannot be one in the caller's unsorted order.
///
/// # Errors
/// If the matrix's constructor sorted the values, and merged none.
pub(crate) fn check_value_order<T: Element>(matrix: &Matrix<T>) -> Result<(), KernelError> {
    let ((places, area), count) = (given_places(matrix), matrix.values().len());
    if count > 0 && places.len() * area == count {
        return Err(KernelError::AmbiguousValueOrder { count });
    }
    Ok(())
}

/// What the matrix's constructor remembered, and the number of values in an entry.
fn given_places<T: Element>(matrix: &Matrix<T>) -> (&[u32], usize) {
    match matrix {
        Matrix::Csr(csr) => (&csr.pattern().given_places, 1),
        Matrix::Bsr(bsr) => (&bsr.pattern().given_places, bsr.block_size().pow(2)),
        Matrix::TwoFour(_) => (&[], 1),
    }
}
