//! Dense operands in every arrangement, set among values that expose a stray access.

use anyhow::{Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Activation, AsDense, AsDenseMut, Backend, DenseLayout, DenseMut, DenseRef, Dtype, Element,
    Gives, Product, Shape, Space,
};

use crate::subject::same;

/// A multiple of this many elements is a multiple of 16 bytes.
const ALIGNED: usize = 16;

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
    /// Lines that start at multiples of 16 bytes, wherever they end.
    AlignedRows,
    AlignedColumns,
}

impl Arrangement {
    pub const ALL: [Self; 7] = [
        Self::RowMajor,
        Self::ColMajor,
        Self::PaddedRows,
        Self::PaddedColumns,
        Self::Scattered,
        Self::AlignedRows,
        Self::AlignedColumns,
    ];

    pub fn random(random: &mut Rng) -> Self {
        Self::ALL[random.usize(..Self::ALL.len())]
    }

    /// The rows and columns to skip, and the layout of a matrix that has those too.
    fn frame(self, rows: usize, cols: usize) -> ([usize; 2], DenseLayout) {
        let aligned = |length: usize| ALIGNED + length.next_multiple_of(ALIGNED);
        match self {
            Self::RowMajor => ([0, 0], DenseLayout::row_major(rows, cols)),
            Self::ColMajor => ([0, 0], DenseLayout::col_major(rows, cols)),
            Self::PaddedRows => ([0, 1], DenseLayout::row_major(rows, (cols + 1) | 1)),
            Self::PaddedColumns => ([1, 0], DenseLayout::col_major((rows + 1) | 1, cols)),
            Self::Scattered => ([1, 0], DenseLayout::strided(rows + 1, cols, 2 * cols + 1, 2)),
            Self::AlignedRows => ([0, ALIGNED], DenseLayout::row_major(rows, aligned(cols))),
            Self::AlignedColumns => ([ALIGNED, 0], DenseLayout::col_major(aligned(rows), cols)),
        }
    }
}

/// What lies around an operand, and in a Y that must not be read: NaN, if the type has one.
pub fn poison<T: Element>() -> f64 {
    if matches!(T::DTYPE, Dtype::I8 | Dtype::I32) { 77.0 } else { f64::NAN }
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
        let mut operand =
            Self { buffer: vec![T::from_f64(poison::<T>()); len], shape, skipped, frame };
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

    /// Checks that everything in `buffer` but the operand's own elements is still [`poison`].
    pub fn check_surroundings(&self, buffer: &[T]) -> Result<()> {
        let mut intact: Vec<_> =
            buffer.iter().map(|value| same(value.to_f64(), poison::<T>())).collect();
        self.offsets().for_each(|offset| intact[offset] = true);
        let written = intact.iter().position(|intact| !intact);
        ensure!(written.is_none(), "offset {written:?}, outside Y, was written");
        Ok(())
    }
}

pub struct Operands<T: Element, Y = T> {
    pub x: Operand<T>,
    pub y: Operand<Y>,
    pub alpha: f64,
    pub beta: f64,
    /// For the rows, and for the columns.
    pub scales: [Option<Vec<T::Accumulator>>; 2],
    pub bias: Option<Vec<Y>>,
    pub activation: Activation,
    pub multiplier: Option<Operand<Y>>,
    pub is_transposed: bool,
}

impl<T: Gives<Y>, Y: Element> Operands<T, Y> {
    pub fn plain(x: Operand<T>, y: Operand<Y>, beta: f64) -> Self {
        let activation = Activation::Identity;
        let (scales, bias, multiplier) = Default::default();
        Self { x, y, alpha: 1.0, beta, scales, bias, activation, multiplier, is_transposed: false }
    }

    /// A random Y and options, all exact on small integers. Where `beta` is 0, Y starts as [`poison`].
    pub fn random(
        random: &mut Rng,
        rows: usize,
        x: Operand<T>,
        mut value: impl FnMut(&mut Rng) -> f64,
    ) -> Self {
        let (width, takes_options) = (x.shape.cols(), Y::DTYPE != Dtype::I32);
        let factors = [(1.0, 0.0), (1.0, 1.0), (-2.0, 0.0), (0.5, -3.0)];
        let (alpha, beta) = factors[random.usize(..if takes_options { 4 } else { 2 })];
        let arrangement = Arrangement::random(random);
        let old_y = || if beta == 0.0 { poison::<Y>() } else { value(random) };
        let y = Operand::new(Shape::new(rows, width), arrangement, old_y);
        let mut sometimes = |len: usize, choices: [f64; 3]| {
            let is_wanted = takes_options && random.u8(..4) == 0;
            is_wanted.then(|| (0..len).map(|_| choices[random.usize(..3)]).collect::<Vec<_>>())
        };
        let scales = [rows, width].map(|len| Some(elements(&sometimes(len, [-1.0, 0.5, 2.0])?)));
        let bias = sometimes(rows, [-3.0, 1.0, 8.0]).map(|bias| elements(&bias));
        let has_relu = takes_options && random.u8(..4) == 0;
        let activation = if has_relu { Activation::Relu } else { Activation::Identity };
        let multiplier = (takes_options && random.u8(..4) == 0).then(|| {
            let arrangement = Arrangement::random(random);
            Operand::new(y.shape, arrangement, || [-2.0, 0.5, 1.0, 4.0][random.usize(..4)])
        });
        Self { x, y, alpha, beta, scales, bias, activation, multiplier, is_transposed: false }
    }

    /// The same, for a product with the transpose, which takes no row scales.
    pub fn transposing(mut self) -> Self {
        (self.is_transposed, self.scales[0]) = (true, None);
        self
    }

    /// Hands `multiply` the product on the back end, and returns the whole of Y's buffer.
    pub fn run<B: Backend>(
        &self,
        backend: &B,
        multiply: impl FnOnce(Product<'_, T, B::Space>) -> Result<()>,
    ) -> Result<Vec<Y>> {
        let (x, mut y) = (backend.upload(&self.x.buffer)?, backend.upload(&self.y.buffer)?);
        let (x_view, mut y_view) = (self.x.view(&x)?, self.y.view_mut(&mut y)?);
        let bias = self.bias.as_ref().map(|bias| backend.upload(bias)).transpose()?;
        let [row_scales, column_scales] = self
            .scales
            .each_ref()
            .map(|scales| scales.as_ref().map(|scales| backend.upload(scales)).transpose());
        let (scales, given) = ([row_scales?, column_scales?], self.multiplier.as_ref());
        let factors = given.map(|given| backend.upload(&given.buffer)).transpose()?;
        let multiplier =
            given.zip(factors.as_ref()).map(|(given, factors)| given.view(factors)).transpose()?;
        multiply(self.finish(Product::new(&x_view, &mut y_view), &bias, &scales, &multiplier))?;
        let y = backend.download(&y)?;
        self.y.check_surroundings(&y)?;
        Ok(y)
    }

    /// Adds the options, given copies of the bias, the scales and the multiplier in the product's space.
    pub fn finish<'a, S: Space>(
        &self,
        product: Product<'a, T, S>,
        bias: &'a Option<impl AsDense<Y, S>>,
        [row_scales, column_scales]: &'a [Option<impl AsDense<T::Accumulator, S>>; 2],
        multiplier: &'a Option<DenseRef<'a, Y, S>>,
    ) -> Product<'a, T, S> {
        let [alpha, beta] = [self.alpha, self.beta].map(Element::from_f64);
        let product = product.with_alpha(alpha).with_beta(beta).with_activation(self.activation);
        let product = if self.is_transposed { product.with_transposed_a() } else { product };
        let product = bias.iter().fold(product, Product::with_bias::<Y>);
        let product = multiplier.iter().fold(product, Product::with_multiplier::<Y>);
        let product = row_scales.iter().fold(product, Product::with_row_scales);
        column_scales.iter().fold(product, Product::with_input_scales)
    }
}

impl<T: Element, Y: Element> std::fmt::Display for Operands<T, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { x, y, alpha, beta, scales, bias, activation, multiplier, is_transposed } = self;
        let [rows, columns] = scales.each_ref().map(Option::is_some);
        write!(f, "X in {}, {} Y in {}, alpha {alpha}, beta {beta}, ", x.frame, Y::DTYPE, y.frame)?;
        write!(f, "row scales: {rows}, column scales: {columns}, transposed: {is_transposed}, ")?;
        let multiplier = multiplier.as_ref().map(|multiplier| multiplier.frame.to_string());
        write!(f, "bias: {}, {activation:?}, multiplier: {multiplier:?}", bias.is_some())
    }
}

pub fn elements<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}
