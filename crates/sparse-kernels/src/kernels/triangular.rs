//! Triangular solves: the host side of `triangular/levels.cuh`.

use std::marker::PhantomData;
use std::ops::Range;

use sparse_format::Field;
use sparse_format::backend::{Footprint, Solve, Triangle, check_vector, held, zeroed};
use tile_layout::DenseRef;

use crate::kernels::common::lane_bits;
use crate::kernels::launch::*;

static MODULE: Module = module!("triangular");

const THREADS: u32 = 256;
/// One block goes through a level of up to so many threads' work in less time than a launch takes.
const NARROW_LEVEL: usize = 3 * THREADS as usize;
/// The columns of X in one launch.
const MAX_COLUMNS: usize = 1 << 16;

#[repr(C)]
struct Args {
    /// The levels, the rows, their offsets and columns, the values, the diagonal, B and X.
    arrays: [CUdeviceptr; 8],
    /// Of B and of X.
    strides: [[u64; 2]; 2],
    /// The levels, the width, and whether A is conjugated.
    counts: [u32; 4],
}

/// A triangle's pattern on a GPU, sorted by level. It is not API.
#[doc(hidden)]
#[derive(Debug)]
pub struct DeviceSolver<T> {
    kernel: Forms,
    /// The levels, the rows, and their offsets and columns.
    indices: [DeviceBuffer<u32>; 4],
    /// The levels of each, and its blocks.
    launches: Vec<(Range<u32>, u32)>,
    is_unit: bool,
    element: PhantomData<T>,
}

impl<T: Field> DeviceSolver<T> {
    /// Uploads it, and says what each of its slots takes. Those of the diagonal come last.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn new(cuda: &Cuda, triangle: &Triangle<'_>, is_unit: bool) -> Result<(Self, Vec<u32>)> {
        let (pattern, size) = (triangle.pattern(), triangle.levels().len());
        let (mut levels, mut rows) = (zeroed::<[u32; 4]>(triangle.depth())?, zeroed::<u32>(size)?);
        triangle.levels().iter().for_each(|&level| levels[level as usize][1] += 1);
        levels.iter_mut().fold(0, |start, [first, end, ..]| {
            *first = start;
            start + std::mem::replace(end, start)
        });
        for (&level, row) in triangle.levels().iter().zip(0..) {
            let end = &mut levels[level as usize][1];
            rows[*end as usize] = row;
            *end += 1;
        }

        let (mut offsets, mut columns) = (zeroed::<u32>(size + 1)?, zeroed::<u32>(pattern.nnz())?);
        let mut slots = zeroed::<u32>(pattern.nnz() + if is_unit { 0 } else { size })?;
        for (position, &row) in rows.iter().enumerate() {
            let (first, entries) = (offsets[position] as usize, pattern.row_range(row as usize));
            offsets[position + 1] = (first + entries.len()) as u32;
            for (entry, slot) in entries.zip(first..) {
                (slots[slot], columns[slot]) = (entry as u32, pattern.columns()[entry]);
            }
            slots
                .get_mut(pattern.nnz() + position)
                .into_iter()
                .for_each(|slot| *slot = pattern.nnz() as u32 + row);
        }

        let (mut launches, mut was_narrow) = (Vec::<(Range<u32>, u32)>::new(), false);
        for ([first, end, bits, _], level) in levels.iter_mut().zip(0..) {
            let own = &offsets[*first as usize..=*end as usize];
            let (count, entries) = (own.len() - 1, (own[own.len() - 1] - own[0]) as usize);
            let longest = own.windows(2).map(|span| span[1] - span[0]).max().unwrap_or(0) as usize;
            // A level lasts as long as its longest chain of loads, so idle threads shorten that.
            let idle =
                (THREADS as usize / count).clamp(1, WARP_SIZE).min(longest.next_power_of_two());
            *bits = lane_bits(count, entries, 8 * longest).max(idle.ilog2());
            let is_narrow = count << *bits <= NARROW_LEVEL;
            match launches.last_mut() {
                Some((last, _)) if is_narrow && was_narrow => last.end += 1,
                _ if is_narrow => launches.push((level..level + 1, 1)),
                _ => launches.push((level..level + 1, (count as u32).div_ceil(THREADS >> *bits))),
            }
            was_narrow = is_narrow;
        }

        let load = |form| EntryPoint::load(cuda, &MODULE, form, T::DTYPE, THREADS);
        let [levels, rows, offsets, columns] = [levels.as_flattened(), &rows, &offsets, &columns]
            .map(|words| cuda.upload_plain(words));
        let (kernel, indices) =
            (Forms::new(load("column")?, load("panel")?), [levels?, rows?, offsets?, columns?]);
        Ok((Self { kernel, indices, launches, is_unit, element: PhantomData }, slots))
    }

    /// How many kernels one solve starts.
    pub fn launches(&self) -> usize {
        self.launches.len()
    }

    /// All that it has allocated.
    pub fn footprint(&self) -> Footprint {
        Footprint {
            host: held(&self.launches),
            device: self.indices.iter().map(DeviceBuffer::bytes).sum(),
        }
    }

    /// Starts a solve, with the values of its slots.
    ///
    /// # Errors
    /// If the operands or the values do not fit, or something is on another GPU.
    ///
    /// # Panics
    /// If the values are not aligned to their size, as a whole buffer is.
    pub fn solve(
        &self,
        cuda: &Cuda,
        values: DenseRef<'_, T, Device>,
        operands: Solve<'_, T, Device>,
    ) -> Result<()> {
        let ([levels, rows, offsets, columns], b) = (&self.indices, operands.b());
        operands.check(rows.len())?;
        check_vector(
            "values",
            columns.len() + if self.is_unit { 0 } else { rows.len() },
            values.layout(),
        )?;
        assert!(values.as_ptr().addr().is_multiple_of(size_of::<T>()));
        let x = tile_layout::AsDense::as_dense(&operands.x);
        let stream = cuda.stream_for(&[
            ("the matrix", Some(rows.space())),
            ("the values", Some(values.space())),
            ("B", Some(b.space())),
            ("X", Some(x.space())),
        ])?;
        let diagonal =
            if self.is_unit { 0 } else { values.as_ptr().wrapping_add(columns.len()) as u64 };
        let strides = [b, x].map(|own| byte_strides(own.layout(), size_of::<T>()));
        for first in (0..x.layout().cols()).step_by(MAX_COLUMNS) {
            let width = MAX_COLUMNS.min(x.layout().cols() - first);
            let (kernel, passes) = self.kernel.for_width(width);
            let [b, x] = [(b, strides[0]), (x, strides[1])]
                .map(|(own, [_, across])| own.as_ptr() as u64 + across * first as u64);
            for (own, blocks) in &self.launches {
                let levels = levels.address() + u64::from(own.start) * size_of::<[u32; 4]>() as u64;
                let args = Args {
                    arrays: [
                        levels,
                        rows.address(),
                        offsets.address(),
                        columns.address(),
                        values.as_ptr() as u64,
                        diagonal,
                        b,
                        x,
                    ],
                    strides,
                    counts: [own.len() as u32, width as u32, operands.is_conjugated.into(), 0],
                };
                // SAFETY: `new` sorted a validated triangle and gave several levels one block. The
                // operands and their devices were checked above, and X is borrowed exclusively.
                unsafe { kernel.launch(stream, [*blocks, passes as u32], args) }?;
            }
        }
        Ok(())
    }
}
