//! A case's X and Y on the device.

use std::rc::Rc;

use anyhow::Result;
use rayon::prelude::*;
use sparse_dispatch::MatrixLayout::{ColMajor, RowMajor};
use sparse_dispatch::{
    Cuda, DenseLayout, DeviceBuffer, Dtype, E4m3, Element, Gives, MatrixLayout, Shape, bf16, f16,
};

use crate::check::Sample;

/// A type of A and X, and the type of Y that it is timed with.
pub trait Timed: Element + Gives<<Self as Timed>::Y> {
    type Y: Element;
}

macro_rules! timed {
    ($($input:ty => $output:ty),*) => {$(impl Timed for $input { type Y = $output; })*};
}

timed!(f64 => f64, f32 => f32, f16 => f16, bf16 => bf16, i8 => bf16, E4m3 => bf16);

/// How X and Y lie: both ways, unless those are the same, or tensor cores can take only one.
pub fn layouts(dtype: Dtype, width: usize) -> &'static [MatrixLayout] {
    if width == 1 || dtype.size() == 1 { &[ColMajor] } else { &[ColMajor, RowMajor] }
}

/// What all contenders multiply by and write to, one at a time.
pub struct Operands<T: Timed> {
    /// The matrix's.
    pub shape: Shape,
    pub width: usize,
    pub layout: MatrixLayout,
    pub host_x: Vec<T>,
    pub x: DeviceBuffer<T>,
    pub y: DeviceBuffer<T::Y>,
    /// What Y should then hold.
    pub sample: Rc<Sample>,
}

impl<T: Timed> Operands<T> {
    /// `columns` is X, column after column.
    pub fn new(
        cuda: &Cuda,
        shape: Shape,
        columns: &[T],
        layout: MatrixLayout,
        sample: Rc<Sample>,
    ) -> Result<Self> {
        let (depth, width) = (shape.cols(), columns.len() / shape.cols());
        let transposed = |index| columns[index % width * depth + index / width];
        let host_x: Vec<_> = match layout {
            ColMajor => columns.into(),
            RowMajor => (0..columns.len()).into_par_iter().map(transposed).collect(),
        };
        let (x, y) = (cuda.upload(&host_x)?, cuda.zeros(shape.rows() * width)?);
        Ok(Self { shape, width, layout, host_x, x, y, sample })
    }

    pub fn x_layout(&self) -> DenseLayout {
        self.layout_of(self.shape.cols())
    }

    pub fn y_layout(&self) -> DenseLayout {
        self.layout_of(self.shape.rows())
    }

    fn layout_of(&self, rows: usize) -> DenseLayout {
        match self.layout {
            RowMajor => DenseLayout::row_major(rows, self.width),
            ColMajor => DenseLayout::col_major(rows, self.width),
        }
    }
}
