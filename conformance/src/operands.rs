//! Dense operands in every arrangement, set among NaNs that expose a stray access.

use anyhow::{Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Activation, AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Element, Product, Shape,
    Space,
};

/// How an operand lies in its buffer.
#[derive(Clone, Copy, Debug)]
pub enum Arrangement {
    RowMajor,
    ColMajor,
    /// An odd offset and an odd pitch, so that no vector access is aligned.
    PaddedRows,
    PaddedColumns,
    /// Gaps along both axes.
    Scattered,
}

impl Arrangement {
    pub const ALL: [Self; 5] =
        [Self::RowMajor, Self::ColMajor, Self::PaddedRows, Self::PaddedColumns, Self::Scattered];

    /// The rows and columns to skip, and the layout of a matrix that has those too.
    fn frame(self, rows: usize, cols: usize) -> ([usize; 2], DenseLayout) {
        match self {
            Self::RowMajor => ([0, 0], DenseLayout::row_major(rows, cols)),
            Self::ColMajor => ([0, 0], DenseLayout::col_major(rows, cols)),
            Self::PaddedRows => ([0, 1], DenseLayout::row_major(rows, (cols + 1) | 1)),
            Self::PaddedColumns => ([1, 0], DenseLayout::col_major((rows + 1) | 1, cols)),
            Self::Scattered => ([1, 0], DenseLayout::strided(rows + 1, cols, 2 * cols + 1, 2)),
        }
    }
}

pub struct Operand<T> {
    pub buffer: Vec<T>,
    shape: Shape,
    skipped: [usize; 2],
    frame: DenseLayout,
}

impl<T: Element> Operand<T> {
    pub fn new(shape: Shape, arrangement: Arrangement, mut value: impl FnMut() -> f64) -> Self {
        let (skipped, frame) = arrangement.frame(shape.rows(), shape.cols());
        let len = (frame.rows() * frame.row_stride()).max(frame.cols() * frame.col_stride());
        let mut operand = Self { buffer: vec![T::from_f64(f64::NAN); len], shape, skipped, frame };
        for offset in operand.offsets().collect::<Vec<_>>() {
            operand.buffer[offset] = T::from_f64(value());
        }
        operand
    }

    pub fn vector(values: &[f64]) -> Self {
        let mut values = values.iter().copied();
        Self::new(Shape::new(values.len(), 1), Arrangement::RowMajor, || values.next().unwrap())
    }

    fn offsets(&self) -> impl Iterator<Item = usize> {
        let [rows, cols] = self.ranges();
        let offset = |row, col| row * self.frame.row_stride() + col * self.frame.col_stride();
        rows.flat_map(move |row| cols.clone().map(move |col| offset(row, col)))
    }

    fn ranges(&self) -> [std::ops::Range<usize>; 2] {
        let [row, col] = self.skipped;
        [row..row + self.shape.rows(), col..col + self.shape.cols()]
    }

    pub fn view<'a, S: Space>(&self, buffer: &'a impl AsDense<T, S>) -> Result<DenseRef<'a, T, S>> {
        let [rows, cols] = self.ranges();
        Ok(DenseRef::new(buffer, self.frame)?.block(rows, cols)?)
    }

    pub fn view_mut<'a, S: Space>(
        &self,
        buffer: &'a mut impl AsDenseMut<T, S>,
    ) -> Result<DenseMut<'a, T, S>> {
        let [rows, cols] = self.ranges();
        Ok(DenseMut::new(buffer, self.frame)?.block(rows, cols)?)
    }

    /// Checks that everything in `buffer` but the operand's own elements is still NaN.
    pub fn check_surroundings(&self, buffer: &[T]) -> Result<()> {
        let mut intact: Vec<_> = buffer.iter().map(|value| value.to_f64().is_nan()).collect();
        self.offsets().for_each(|offset| intact[offset] = true);
        let written = intact.iter().position(|intact| !intact);
        ensure!(written.is_none(), "offset {written:?}, outside Y, was written");
        Ok(())
    }
}

pub struct Operands<T: Element> {
    pub x: Operand<T>,
    pub y: Operand<T>,
    pub alpha: f64,
    pub beta: f64,
    pub row_scales: Option<Vec<T::Accumulator>>,
    pub bias: Option<Vec<T>>,
    pub activation: Activation,
}

impl<T: Element> Operands<T> {
    pub fn plain(x: Operand<T>, y: Operand<T>, beta: f64) -> Self {
        Self {
            x,
            y,
            alpha: 1.0,
            beta,
            row_scales: None,
            bias: None,
            activation: Activation::Identity,
        }
    }

    /// Random arrangements and options, all exact on small integers. Where `beta` is 0, Y starts as NaN.
    pub fn random(
        random: &mut Rng,
        a: Shape,
        width: usize,
        mut value: impl FnMut(&mut Rng) -> f64,
    ) -> Self {
        let [x, y] = [(); 2].map(|()| Arrangement::ALL[random.usize(..Arrangement::ALL.len())]);
        let (alpha, beta) = [(1.0, 0.0), (-2.0, 0.0), (1.0, 1.0), (0.5, -3.0)][random.usize(..4)];
        let x = Operand::new(Shape::new(a.cols(), width), x, || value(random));
        let old_y = || if beta == 0.0 { f64::NAN } else { value(random) };
        let y = Operand::new(Shape::new(a.rows(), width), y, old_y);
        let [has_scales, has_bias, has_relu] = [(); 3].map(|()| random.u8(..4) == 0);
        let mut for_each_row = |choices: [f64; 3]| {
            (0..a.rows()).map(|_| choices[random.usize(..3)]).collect::<Vec<_>>()
        };
        let row_scales = has_scales.then(|| elements(&for_each_row([-1.0, 0.5, 2.0])));
        let bias = has_bias.then(|| elements(&for_each_row([-3.0, 1.0, 8.0])));
        let activation = if has_relu { Activation::Relu } else { Activation::Identity };
        Self { x, y, alpha, beta, row_scales, bias, activation }
    }

    /// Adds the options, given copies of the bias and the row scales in the product's space.
    pub fn finish<'a, S: Space>(
        &self,
        product: Product<'a, T, S>,
        bias: &'a Option<impl AsDense<T, S>>,
        row_scales: &'a Option<impl AsDense<T::Accumulator, S>>,
    ) -> Product<'a, T, S> {
        let [alpha, beta] = [self.alpha, self.beta].map(Element::from_f64);
        let product = product.with_alpha(alpha).with_beta(beta).with_activation(self.activation);
        let product = bias.iter().fold(product, Product::with_bias);
        row_scales.iter().fold(product, Product::with_row_scales)
    }
}

impl<T: Element> std::fmt::Display for Operands<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { x, y, alpha, beta, row_scales, bias, activation } = self;
        write!(f, "X in {}, Y in {}, alpha {alpha}, beta {beta}, ", x.frame, y.frame)?;
        write!(f, "row scales: {}, bias: {}, {activation:?}", row_scales.is_some(), bias.is_some())
    }
}

pub fn elements<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}
