//! The sampled product on single entries: eight dot products at a time, whatever rows they are in.
//!
//! Layout   each entry's row is stored, so no loop depends on a row's length. An operand is read in
//!          place if its rows are contiguous, and packed otherwise.
//! Numerics a sum for each lane along the width, then added pairwise, or one sum where rows are
//!          not read by vectors. Threads change nothing.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::backend::Words;
use sparse_format::{CsrPattern, Sample};
use tile_layout::DenseRef;

use crate::kernels::csr::spmm::pack::{self, Source};
use crate::kernels::csr::spmm::parts;
use crate::runtime::memory::{CACHE_LINE, Shared, zeroed};
use crate::runtime::partition::aligned_share;
use crate::runtime::pool;
use crate::simd::{Isa, Lanes, OCTET, Octet, Stored, Vector, on_simd, prefetch, to_octets};
use crate::{Cpu, CpuError, Scratch};

const HALF: usize = OCTET / 2;
/// Below this many entries times vectors, a share takes less time than handing it over.
const MIN_TASK_WORK: usize = 6_000;
const MAX_TASKS_PER_THREAD: usize = 16;
/// Reading the mean row of R this often repays a copy whose vectors straddle no cache lines.
const MIN_READS_TO_ALIGN: usize = 40;
/// A smaller R stays near enough to the core without prefetching.
const MIN_PREFETCHED_BYTES: usize = 1 << 20;
const ENTRIES_AHEAD: usize = 16;
/// The hardware follows a longer row by itself.
const MAX_PREFETCHED_ROW: usize = 4 * CACHE_LINE;

/// A pattern as coordinates, padded with zeros to whole vectors and for prefetching.
pub(crate) struct Entries {
    len: usize,
    rows: Vec<u32>,
    columns: Vec<u32>,
    is_scattered: bool,
}

impl Entries {
    pub fn new(pattern: &CsrPattern) -> Result<Self, CpuError> {
        let (len, padded) = (pattern.nnz(), pattern.nnz() + OCTET + ENTRIES_AHEAD);
        let (mut rows, mut columns) = (zeroed::<u32>(padded)?, zeroed::<u32>(padded)?);
        for row in 0..pattern.shape().rows() {
            rows[pattern.row_range(row)].fill(row as u32);
        }
        columns[..len].copy_from_slice(pattern.columns());
        let stretches = pattern.columns().chunks(len.div_ceil(8).max(1));
        let is_scattered =
            stretches.filter(|columns| parts::is_scattered(Words::Narrow(columns))).count() > 3;
        Ok(Self { len, rows, columns, is_scattered })
    }

    /// Packing an operand that is mostly unread would cost more than the product.
    fn can_pack(&self, rows: usize, width: usize) -> bool {
        width >= HALF && self.len > rows / 8
    }

    /// The elements of scratch that an operand of this shape may take.
    pub fn packed_len(&self, rows: usize, width: usize) -> usize {
        let vectors = if self.can_pack(rows, width) { width.div_ceil(OCTET) } else { 0 };
        vectors.saturating_mul(rows * OCTET)
    }

    /// # Safety
    /// There is an entry, the operands fit the pattern, and the scratch has each one's `packed_len`.
    pub unsafe fn sample<T: Stored>(
        &self,
        cpu: &Cpu,
        mut sample: Sample<'_, T>,
        scratch: &mut Scratch,
    ) {
        let (left, right, width) = (sample.left(), sample.right(), sample.width());
        let packed = Shared(scratch.as_mut_slice::<T>().as_mut_ptr());
        let past_left = Shared(packed.at(self.packed_len(left.layout().rows(), width)));
        let is_worth_packing = |x: DenseRef<'_, T>| {
            x.layout().col_stride() == 1 || self.can_pack(x.layout().rows(), width)
        };
        let by_vectors = width >= HALF && is_worth_packing(left) && is_worth_packing(right);
        let is_far =
            right.layout().rows().saturating_mul(width * size_of::<T>()) > MIN_PREFETCHED_BYTES;
        let is_aligned =
            (right.as_ptr().addr() | right.layout().row_stride().wrapping_mul(size_of::<T>())) % 32
                == 0;
        let aligns = !is_aligned
            && width >= 2 * OCTET
            && self.len / MIN_READS_TO_ALIGN >= right.layout().rows();
        let operands = [(left, packed, false), (right, past_left, aligns)];
        // SAFETY: our caller sized the scratch. `can_pack` holds of an operand that is packed:
        // `by_vectors` asks it, and `aligns` asks more.
        let [left, right] = operands.map(|(x, to, aligns)| unsafe {
            if !(by_vectors && (aligns || x.layout().col_stride() != 1)) {
                return Source::in_place(x);
            }
            let pitch = pack::pitch(width);
            let threads =
                (x.layout().rows() * pitch / OCTET / MIN_TASK_WORK).clamp(1, cpu.threads());
            Source::packed_by(cpu.level, threads, x, 0..width, (to, pitch))
        });
        let (alpha, beta) = (sample.alpha(), sample.beta());
        let values = Shared(sample.values_mut().as_mut_ptr());
        let prefetches =
            self.is_scattered && is_far && width * size_of::<T>() <= MAX_PREFETCHED_ROW;
        let job =
            Job { entries: self, left, right, width, by_vectors, prefetches, values, alpha, beta };

        let shares = self.len.saturating_mul(1 + width / OCTET) / MIN_TASK_WORK;
        let threads = shares.clamp(1, cpu.threads());
        let tasks = threads * (shares / 4 / threads).clamp(1, MAX_TASKS_PER_THREAD);
        pool::run(threads, tasks, &|task| {
            // SAFETY: both operands are ready, and tasks have disjoint values.
            on_simd!(cpu.level, simd => unsafe { job.run(simd, aligned_share(self.len, 2 * OCTET, tasks, task)) });
        });
    }
}

/// Its unsafe methods ask that the operands have the rows they are given.
#[derive(Clone, Copy)]
struct Job<'a, T: Stored> {
    entries: &'a Entries,
    left: Source<T>,
    right: Source<T>,
    width: usize,
    /// If so, both operands' rows are contiguous and at least half a vector long.
    by_vectors: bool,
    prefetches: bool,
    values: Shared<T>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<T: Stored> Job<'_, T> {
    /// No other thread may have these values.
    #[inline(always)]
    unsafe fn run<S: Isa>(self, simd: S, entries: Range<usize>) {
        for first in entries.clone().step_by(OCTET) {
            let at = |indices: &[u32], first: usize| -> [u32; OCTET] {
                *indices[first..].first_chunk().expect("the indices are padded")
            };
            let (rows, columns) = (at(&self.entries.rows, first), at(&self.entries.columns, first));
            if self.prefetches {
                let last = self.width * size_of::<T>() - 1;
                let later = at(&self.entries.columns, first + ENTRIES_AHEAD);
                for line in 0..last / CACHE_LINE + 2 {
                    for col in later {
                        prefetch(
                            self.right.row(col).wrapping_byte_add(last.min(line * CACHE_LINE)),
                        );
                    }
                }
            }
            let count = OCTET.min(entries.end - first);
            // SAFETY: each index is a row of its operand, the padding's 0 too, and `count` keeps to
            // our own values.
            unsafe {
                let sums = match self.by_vectors {
                    true => self.along_rows(simd, rows, columns, count == OCTET),
                    false => self.across_rows(simd, rows, columns),
                };
                let (mut results, place) = (sums * self.alpha, self.values.at(first));
                if !self.beta.is_zero() {
                    let mut old = [T::default(); OCTET];
                    copy_lanes(place, old.as_mut_ptr(), count);
                    results += T::load(simd, &old) * self.beta;
                }
                copy_lanes(T::round(simd, results).as_ptr(), place, count);
            }
        }
    }

    /// Each lane sums its own entry, by scalar loads.
    #[inline(always)]
    unsafe fn across_rows<S: Isa>(
        self,
        simd: S,
        rows: [u32; OCTET],
        columns: [u32; OCTET],
    ) -> Octet<T, S> {
        let mut sums = Octet::<T, S>::zeros(simd);
        for col in 0..self.width {
            let (mut left, mut right) = ([T::default(); OCTET], [T::default(); OCTET]);
            for lane in 0..OCTET {
                // SAFETY: our caller vouches for the rows, and both operands have this column.
                unsafe {
                    left[lane] = self.left.row(rows[lane]).add(col * self.left.col_stride).read();
                    right[lane] =
                        self.right.row(columns[lane]).add(col * self.right.col_stride).read();
                }
            }
            sums = T::load(simd, &left).mul_add(T::load(simd, &right), sums);
        }
        sums
    }

    #[inline(always)]
    unsafe fn along_rows<S: Isa>(
        self,
        simd: S,
        rows: [u32; OCTET],
        columns: [u32; OCTET],
        is_whole: bool,
    ) -> Octet<T, S> {
        let ([a, b, c, d, e, f, g, h], [i, j, k, l, m, n, o, p]) = (rows, columns);
        // SAFETY: our caller vouches for the rows.
        let sums = unsafe {
            if a == h && is_whole {
                self.dots(simd, [a], columns)
            } else {
                // Sixteen pointers would not fit the registers.
                let [a, b, c, d] = self.dots(simd, [a, b, c, d], [i, j, k, l]);
                let [e, f, g, h] = self.dots(simd, [e, f, g, h], [m, n, o, p]);
                [a, b, c, d, e, f, g, h]
            }
        };
        simd.totals::<T::Accumulator>(sums)
    }

    /// The partial sums of `N` entries, which are in one row or each in its own.
    #[inline(always)]
    unsafe fn dots<S: Isa, const ROWS: usize, const N: usize>(
        self,
        simd: S,
        rows: [u32; ROWS],
        columns: [u32; N],
    ) -> [Octet<T, S>; N] {
        let (mut left, mut right) = ([self.left.row(0); ROWS], [self.right.row(0); N]);
        for place in 0..N {
            (left[place % ROWS], right[place]) =
                (self.left.row(rows[place % ROWS]), self.right.row(columns[place]));
        }
        let (mut sums, lanes) = ([Vector::<T, S>::zeros(simd); N], simd.lanes::<T>());
        // SAFETY: each load lies within a row.
        unsafe {
            for step in 0..self.width / lanes {
                for place in 0..N {
                    let left = Vector::<T, S>::load::<T>(
                        simd,
                        &*left[place % ROWS].add(step * lanes).cast(),
                    );
                    let right =
                        Vector::<T, S>::load::<T>(simd, &*right[place].add(step * lanes).cast());
                    sums[place] = left.mul_add(right, sums[place]);
                }
            }
            let mut sums = to_octets(simd, sums);
            for step in self.width / lanes * lanes / OCTET..self.width / OCTET {
                for place in 0..N {
                    let left = left[place % ROWS].cast::<[T; OCTET]>().add(step).read();
                    let right = right[place].cast::<[T; OCTET]>().add(step).read();
                    sums[place] = T::load(simd, &left).mul_add(T::load(simd, &right), sums[place]);
                }
            }
            let rest = self.width % OCTET;
            if rest != 0 {
                // The last vector is two halves that end with the row, less the lanes that repeat.
                let starts = [self.width.saturating_sub(OCTET), self.width - HALF];
                let is_new = |lane: usize| match self.width < OCTET {
                    true => lane < HALF || lane >= OCTET + HALF - rest,
                    false => lane >= OCTET - rest,
                };
                let kept = Octet::<T, S>::from_fn(simd, |lane| u8::from(is_new(lane)).into());
                let kept = kept.simd_gt(Octet::<T, S>::zeros(simd));
                for place in 0..N {
                    let (left, right) =
                        (halves(left[place % ROWS], starts), halves(right[place], starts));
                    let sum = T::load(simd, &left).mul_add(T::load(simd, &right), sums[place]);
                    sums[place] = kept.select(sum, sums[place]);
                }
            }
            sums
        }
    }
}

#[inline(always)]
unsafe fn halves<T: Copy>(row: *const T, [low, high]: [usize; 2]) -> [T; OCTET] {
    // SAFETY: the caller vouches for half a vector at each start.
    let ([a, b, c, d], [e, f, g, h]) = unsafe {
        (row.add(low).cast::<[T; HALF]>().read(), row.add(high).cast::<[T; HALF]>().read())
    };
    [a, b, c, d, e, f, g, h]
}

#[inline(always)]
unsafe fn copy_lanes<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller vouches for `count` elements on both sides.
    unsafe {
        match count {
            OCTET => to.cast::<[T; OCTET]>().write(from.cast::<[T; OCTET]>().read()),
            _ => to.copy_from_nonoverlapping(from, count),
        }
    }
}
