//! The product for an X that the fast kernels would get wrong: one that is not finite, which turns
//! fill into NaN, or one so small that an instruction would flush it. Only entries meet X here.

use sparse_format::Element;

use super::input::MAX_TILE_COLS;
use super::product::{Sums, Task};
use super::{Dot, STRIP_ROWS, Source};
use crate::simd::{Level, on_octets};

/// A column of a tile.
#[derive(Clone, Copy, Default)]
struct Column {
    weights: [f32; STRIP_ROWS],
    /// All ones for an entry.
    held: [u32; STRIP_ROWS],
}

pub(super) unsafe fn sum<W: Source>(level: Level, task: &mut Task<'_, W>) {
    for (place, strip) in task.strips.clone().enumerate() {
        let (mut cursor, len) = task.source.start(strip);
        for passed in 0..len {
            let mut columns = [Column::default(); MAX_TILE_COLS];
            // SAFETY: the loop keeps to the strip's tiles.
            let tile = unsafe { W::index(cursor, passed) };
            let mut note = |row: usize, col: usize, weight| {
                (columns[col].weights[row], columns[col].held[row]) = (weight, u32::MAX);
            };
            // SAFETY: likewise.
            unsafe {
                task.source.visit(&mut cursor, (strip * STRIP_ROWS, tile * W::Dot::COLS), &mut note)
            };
            for (first, width) in task.panels.iter() {
                for (run, col) in
                    task.x[first * task.depth + tile * width..][..width].iter().zip(first..)
                {
                    let x: &[<W::Dot as Dot>::Input] =
                        bytemuck::cast_slice(std::slice::from_ref(run));
                    add(level, &columns, x, &mut task.sums[col * task.pitch + place]);
                }
            }
        }
    }
}

fn add<X: Element<Accumulator = f32>>(
    level: Level,
    columns: &[Column],
    x: &[X],
    stored: &mut Sums,
) {
    let mut sums: [f32; STRIP_ROWS] = bytemuck::cast(*stored);
    on_octets!(level, _simd => for (Column { weights, held }, x) in columns.iter().zip(x) {
        let x = x.widen().to_bits();
        for row in 0..STRIP_ROWS {
            sums[row] += weights[row] * f32::from_bits(x & held[row]);
        }
    });
    *stored = bytemuck::cast(sums);
}
