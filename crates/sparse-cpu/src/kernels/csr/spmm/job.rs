//! Sums one part of the matrix, straight into Y where that can be done, or else through a buffer.
//!
//! The tuned constants come from `cargo xtask bench spmm`.

use std::mem::MaybeUninit;
use std::ops::Range;

use sparse_format::Element;

use super::pack::Source;
use super::panel::{MAX_AHEAD, Panel, widest_within};
use super::parts::Part;
use super::product::{Blocking, Layout, Spmm, Work};
use super::split::SplitRows;
use crate::kernels::csr::geometry::MIN_STREAMED_BYTES;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::Shared;
use crate::runtime::partition::steps;
use crate::simd::{Stored, end_streaming};

/// The sums that a task holds on their way to Y.
const BUFFER: usize = 8192;
/// A smaller X stays near enough to the core without prefetching.
const MIN_PREFETCHED_BYTES: usize = 1 << 20;
/// From this size X comes from memory, and prefetching helps even where the columns are regular.
const DISTANT_BYTES: usize = 15 << 20;
/// How far ahead X is prefetched, or twice as far if it is distant and its rows are short.
const BYTES_AHEAD: usize = 3072;
const MIN_AHEAD: usize = 12;
/// Below this, half of Y may stay in the last-level cache. Every other part then streams, so that
/// memory and the cache both take writes, and neither decides the time alone.
const MIN_WHOLLY_STREAMED_BYTES: usize = 32 << 20;

pub(super) struct Job<'a, T: Stored> {
    pub matrix: &'a Spmm,
    pub layout: &'a dyn Layout<T>,
    pub out: Output<'a>,
    pub pieces: Shared<T::Accumulator>,
    pub piece_pitch: usize,
}

/// It has room for twice as many `f32`, as a tall window of the widest vectors needs.
#[repr(C, align(64))]
struct Buffer([MaybeUninit<f64>; BUFFER]);

impl<T: Stored> Job<'_, T> {
    /// # Safety
    /// `source` holds `cols` of X, and no other thread has this part's share of those columns.
    pub unsafe fn run(&self, part: &Part, cols: Range<usize>, source: Source<T>) {
        let Spmm { cpu, shape, parts, .. } = self.matrix;
        let (split, lanes) = (&parts.split, cpu.level.lanes::<T>());
        let Blocking { widest_panel, window_height, revisits_sums } = self.matrix.blocking;
        let widest = if source.col_stride == 1 { widest_panel } else { 1 };
        let bytes = shape.cols().saturating_mul(cols.len() * size_of::<T>());
        let is_far = bytes > MIN_PREFETCHED_BYTES && part.is_scattered;
        let near = (BYTES_AHEAD / size_of::<T>() / cols.len()).clamp(MIN_AHEAD, MAX_AHEAD / 2);
        let ahead = match (revisits_sums || part.band.is_some(), bytes > DISTANT_BYTES, is_far) {
            (false, true, _) if near > MIN_AHEAD => 2 * near,
            (false, true, _) | (false, _, true) => near,
            _ => 0,
        };
        // Writes the sums of `rows` x `band` to `sums`.
        let sum = |rows: &Range<usize>, band: &Range<usize>, (sums, sums_pitch), streams| {
            let (sums, mut col): (*mut T::Accumulator, _) = (sums, band.start);
            while col < band.end {
                // An X without rows may have any strides.
                let offset = (col - cols.start).wrapping_mul(source.col_stride);
                let panel = Panel {
                    x: source.first.at(offset),
                    x_pitch: source.row_stride,
                    width: widest_within(widest.min(band.end - col), lanes),
                    sums: sums.wrapping_add(col - band.start),
                    sums_pitch,
                    ahead,
                    count: if widest > 1 { ((band.end - col) / widest).max(1) } else { 1 },
                    streams,
                };
                let work = Work { part, rows: rows.clone(), split_rows: &split.rows };
                // SAFETY: our caller vouches for X, and each use below for the window and its sums.
                unsafe { self.layout.sum(cpu.level, work, panel) };
                col += panel.count * panel.width;
            }
        };
        if let Some(band) = &part.band {
            let piece = band.index * split.rows.len() + part.rows.start;
            let sums = self.pieces.at(piece * self.piece_pitch + cols.start);
            return sum(&part.rows, &cols, (sums, self.piece_pitch), false);
        }

        let y = self.out.layout();
        let windows = |height: usize| {
            // A layout with windows of its own leaves the split rows out itself.
            let (height, skipped) = match window_height {
                Some(fixed) => (fixed, SplitRows::NONE),
                None => (height.max(1), split),
            };
            skipped.between(part.rows.clone()).flat_map(move |stretch| steps(stretch, height))
        };
        let mut buffer = MaybeUninit::<Buffer>::uninit();
        let buffer = buffer.as_mut_ptr().cast::<T::Accumulator>();
        let takes_sums = self.out.dtype() == T::Accumulator::DTYPE && y.col_stride() == 1;
        if takes_sums && self.out.is_plain() {
            let place = |row: usize| self.out.at(row, cols.start).cast::<T::Accumulator>();
            let width = cols.len();
            if !revisits_sums || y.row_stride() <= widest {
                let is_one_pass = width == widest_within(widest.min(width), lanes)
                    || width.is_multiple_of(widest);
                let least_bytes = [MIN_WHOLLY_STREAMED_BYTES, MIN_STREAMED_BYTES][part.index % 2];
                // Streaming pays only where it fills each cache line in one go.
                let streams = is_one_pass
                    && (y.row_stride(), source.col_stride) == (width, 1)
                    && width.is_multiple_of(lanes)
                    && place(0).addr().is_multiple_of(16)
                    && y.rows() * width * size_of::<T>() >= least_bytes;
                for rows in windows(if is_one_pass { part.rows.len() } else { BUFFER / width }) {
                    sum(&rows, &cols, (place(rows.start), y.row_stride()), streams);
                }
                if streams {
                    end_streaming();
                }
                return;
            }
        }

        // A column of Y is written in stretches of several cache lines.
        let least = if y.row_stride() == 1 { 128 } else { lanes };
        let height = (BUFFER / 2 / cols.len()).clamp(least, 256) / lanes * lanes;
        let height = window_height.unwrap_or(height);
        let pitch =
            (BUFFER / height / lanes * lanes).clamp(lanes, cols.len().next_multiple_of(lanes));
        assert!(height * pitch * size_of::<T::Accumulator>() <= size_of::<Buffer>());
        let pitch = if pitch < cols.len() { pitch / widest * widest } else { pitch };
        let padded = height.min(part.rows.len()) * pitch;
        let pitch = if self.out.joins_rows(&cols) { pitch.min(cols.len()) } else { pitch };
        if !cols.len().is_multiple_of(lanes) {
            // SAFETY: this is within the buffer. The lanes past the last column are read and dropped.
            unsafe { buffer.write_bytes(0, padded) };
        }
        for rows in windows(height) {
            for band in steps(cols.clone(), pitch) {
                sum(&rows, &band, (buffer, pitch), false);
                for stretch in split.between(rows.clone()) {
                    let sums = (
                        buffer.wrapping_add((stretch.start - rows.start) * pitch).cast_const(),
                        pitch,
                    );
                    // SAFETY: the buffer now holds these sums, and our caller vouches for Y.
                    unsafe { self.out.store_rows(cpu.level, (stretch, band.clone()), sums) };
                }
            }
        }
    }
}
