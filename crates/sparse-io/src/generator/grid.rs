//! Matrices that couple neighbouring points of a regular grid.

use std::ops::Range;

use sparse_format::Shape;

use super::random::Random;
use crate::rows::RowSource;

/// The finite-difference Laplacian in `AXES` dimensions, with Dirichlet boundaries.
pub(super) struct Laplacian<const AXES: u32> {
    pub(super) side: usize,
}

impl<const AXES: u32> RowSource for Laplacian<AXES> {
    fn shape(&self) -> Shape {
        Shape::new(self.side.pow(AXES), self.side.pow(AXES))
    }

    fn row_length(&self, row: usize) -> usize {
        let mut length = 0;
        self.row(row, |_, _| length += 1);
        length
    }

    fn row(&self, row: usize, mut emit: impl FnMut(usize, f64)) {
        let point = coordinates(row, self.side);
        let strides = [1, self.side, self.side * self.side];
        for axis in (0..AXES as usize).rev().filter(|&axis| point[axis] > 0) {
            emit(row - strides[axis], -1.0);
        }
        emit(row, f64::from(2 * AXES));
        for axis in (0..AXES as usize).filter(|&axis| point[axis] + 1 < self.side) {
            emit(row + strides[axis], -1.0);
        }
    }
}

/// A cube of nodes, each coupled to itself and the 26 around it by a dense random block.
pub(super) struct Mesh {
    pub(super) side: usize,
    pub(super) block: usize,
}

impl Mesh {
    fn neighbourhood(&self, row: usize) -> [Range<usize>; 3] {
        coordinates(row / self.block, self.side)
            .map(|at| at.saturating_sub(1)..self.side.min(at + 2))
    }
}

impl RowSource for Mesh {
    fn shape(&self) -> Shape {
        let rows = self.side.pow(3) * self.block;
        Shape::new(rows, rows)
    }

    fn row_length(&self, row: usize) -> usize {
        self.neighbourhood(row).iter().map(Range::len).product::<usize>() * self.block
    }

    fn row(&self, row: usize, mut emit: impl FnMut(usize, f64)) {
        let mut random = Random::for_row(row);
        let [xs, ys, zs] = self.neighbourhood(row);
        for z in zs {
            for y in ys.clone() {
                let line = (z * self.side + y) * self.side;
                for col in (line + xs.start) * self.block..(line + xs.end) * self.block {
                    emit(col, random.value());
                }
            }
        }
    }
}

/// A point's x, y and z, where x varies fastest.
fn coordinates(point: usize, side: usize) -> [usize; 3] {
    [point % side, point / side % side, point / side / side]
}
