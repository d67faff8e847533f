//! The kernel under test, and how a product is put to it.

use std::cell::Cell;
use std::marker::PhantomData;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Backend, Csr, DenseLayout, DenseRef, Element, Format, Gives, IntoMatrix, Kernel, Plan,
    PlanOptions, Product, Shape, Takes,
};

use crate::Scale;
use crate::operands::{Arrangement, Operand, Operands};
use crate::patterns::{self, Pattern};

pub struct Subject<'a, T, B> {
    pub backend: &'a B,
    pub scale: Scale,
    pub kernel: Kernel,
    /// How many products the kernel ran, and how many it had to leave to another.
    taken: Cell<usize>,
    left: Cell<usize>,
    element: PhantomData<T>,
}

impl<'a, T: Element, B: Backend> Subject<'a, T, B> {
    pub fn new(backend: &'a B, kernel: Kernel, scale: Scale) -> Self {
        let (taken, left) = Default::default();
        Self { backend, scale, kernel, taken, left, element: PhantomData }
    }

    pub fn format(&self) -> Format {
        self.kernel.format()
    }

    pub fn is_on_cpu(&self) -> bool {
        self.backend.target().name() == "cpu"
    }

    /// Whether it is meant for many columns. The others are meant for vectors.
    pub fn is_wide(&self) -> bool {
        let name = self.kernel.name();
        name.contains("wide")
            || name.contains("pairs")
            || matches!(self.format(), Format::Dense | Format::Bitmap)
            || (self.format().is_structured() && !name.contains("spmv"))
    }

    fn takes(&self, x: DenseLayout, address: usize) -> bool {
        self.kernel.takes(T::DTYPE, x, address)
    }

    /// Whether it needs an aligned X.
    fn has_limits(&self) -> bool {
        !self.takes(DenseLayout::strided(4, 3, 7, 2), size_of::<T>())
    }

    pub fn patterns(&self, random: &mut Rng) -> Vec<Pattern> {
        let mut all = patterns::all(self.format(), self.scale, random);
        if self.scale == Scale::Full
            && self.backend.target().name() == "cuda"
            && !self.format().is_structured()
        {
            // The large ones probe indices and are slow to emulate, so three types share them out.
            let mut turn = T::DTYPE as usize;
            all.retain(|pattern| {
                turn += 1;
                pattern.is_small() || turn.is_multiple_of(3)
            });
        }
        if self.scale >= Scale::Full && self.has_limits() {
            all.push(patterns::many_tiles(self.format(), self.scale, random));
        } else if self.scale >= Scale::Full && self.is_wide() && !self.format().is_structured() {
            all.push(patterns::pruned_layer(random));
        }
        all
    }

    pub fn widths(&self, pattern: &Pattern) -> &'static [usize] {
        pattern.own_widths.unwrap_or(match (self.scale, pattern.is_small(), self.is_wide()) {
            (Scale::Short, ..) => &[1, 9],
            (_, true, true) => &[1, 0, 3, 8, 16, 45, 136],
            (_, true, false) => &[1, 1, 1, 0, 2, 4, 8, 45],
            (Scale::Card, false, true) => &[1, 16, 40],
            (_, false, true) => &[1, 9],
            (_, false, false) => &[1, 2],
        })
    }

    /// Random operands. A kernel with limits gets an X that it takes, except for some small matrices.
    pub fn operands<Y: Element>(
        &self,
        random: &mut Rng,
        a: Shape,
        width: usize,
        mut value: impl FnMut(&mut Rng) -> f64,
    ) -> Operands<T, Y>
    where
        T: Gives<Y>,
    {
        let may_leave = a.rows() * a.cols() < 1000 && random.u8(..3) == 0;
        let arrangement = if may_leave || !self.has_limits() {
            Arrangement::random(random)
        } else if random.bool() && self.takes(DenseLayout::row_major(32, 32), 0) {
            Arrangement::AlignedRows
        } else {
            Arrangement::AlignedColumns
        };
        let x = Operand::new(Shape::new(a.cols(), width), arrangement, || value(random));
        Operands::random(random, a.rows(), x, value)
    }

    /// Checks that a kernel with limits ran most of the products, and was seen to leave others.
    pub fn check_share(&self) -> Result<()> {
        if !self.has_limits() {
            return Ok(());
        }
        let random = &mut Rng::with_seed(1);
        let value = |random: &mut Rng| f64::from(random.i8(-2..=2));
        let pattern = patterns::all(self.format(), Scale::Short, random).swap_remove(3);
        let a = pattern.with_values(|| value(random));
        let (plan, a) = (self.plan(a.clone())?, a.to_csr()?);
        let left_before = self.left.get();
        let unaligned =
            [Arrangement::PaddedRows, Arrangement::PaddedColumns, Arrangement::Scattered];
        for arrangement in unaligned {
            let x = Operand::new(Shape::new(a.shape().cols(), 20), arrangement, || value(random));
            self.expect_exact::<T>(
                &plan,
                &a,
                &Operands::random(random, a.shape().rows(), x, value),
            )?;
        }
        let (taken, left) = (self.taken.get(), self.left.get());
        ensure!(left == left_before + unaligned.len(), "it claims to take an unaligned X");
        ensure!(taken > left, "it ran only {taken} products, and left {left} to other kernels");
        Ok(())
    }

    pub fn plan(&self, a: impl IntoMatrix<T>) -> Result<Plan<T, B>> {
        self.plan_with(a, PlanOptions::new())
    }

    pub fn plan_with(&self, a: impl IntoMatrix<T>, options: PlanOptions) -> Result<Plan<T, B>> {
        self.plan_mixed(a, options)
    }

    /// A plan for a matrix of `A` and an X of `T`.
    pub fn plan_mixed<A: Takes<T>>(
        &self,
        a: impl IntoMatrix<A>,
        options: PlanOptions,
    ) -> Result<Plan<A, B, T>> {
        Ok(Plan::mixed(self.backend, a, options.kernel(self.kernel.name()).format(self.format()))?)
    }

    /// Runs the product, and returns the whole of Y's buffer.
    pub fn run<Y: Element>(
        &self,
        plan: &Plan<impl Takes<T>, B, T>,
        operands: &Operands<T, Y>,
    ) -> Result<Vec<Y>>
    where
        T: Gives<Y>,
    {
        operands.run(self.backend, |product| {
            let (x, kernel) = (product.x(), plan.decision_for(&product).kernel());
            if kernel != "scatter" {
                let is_taken = self.takes(x.layout(), x.as_ptr().addr());
                ensure!(!is_taken || kernel == self.kernel.name(), "{kernel} ran instead");
                ensure!(
                    is_taken || kernel != self.kernel.name(),
                    "it is named for an X it cannot take"
                );
                if is_taken { &self.taken } else { &self.left }.update(|count| count + 1);
            }
            Ok(plan.multiply(product)?)
        })
    }

    /// Checks that the result is the reference's, rounded once.
    pub fn expect_exact<Y: Element>(
        &self,
        plan: &Plan<impl Takes<T>, B, T>,
        a: &Csr<T>,
        operands: &Operands<T, Y>,
    ) -> Result<()>
    where
        T: Gives<Y>,
    {
        let y = self.run(plan, operands).with_context(|| operands.to_string())?;
        check_exact(&y, a, operands)
    }
}

/// Checks that Y's buffer holds the reference's result, rounded once.
pub fn check_exact<T: Gives<Y>, Y: Element>(
    y: &Vec<Y>,
    a: &Csr<T>,
    operands: &Operands<T, Y>,
) -> Result<()> {
    let y: DenseRef<'_, Y> = operands.y.view(y)?;
    let width = y.layout().cols();
    for (index, expected) in reference(a, operands)?.values().enumerate() {
        let (row, col) = (index / width, index % width);
        let found = y.get(row, col).expect("the reference has Y's shape").to_f64();
        let expected = Y::from_f64(expected).to_f64();
        ensure!(
            same(found, expected),
            "Y[{row}, {col}] is {found}, not {expected}, with {operands}"
        );
    }
    Ok(())
}

pub fn reference<T: Gives<Y>, Y: Element>(
    a: &Csr<T>,
    operands: &Operands<T, Y>,
) -> Result<Expected> {
    let mut y = operands.y.buffer.clone();
    let (x, mut y) = (operands.x.view(&operands.x.buffer)?, operands.y.view_mut(&mut y)?);
    let multiplier = operands.multiplier.as_ref().map(|own| own.view(&own.buffer)).transpose()?;
    let product =
        operands.finish(Product::new(&x, &mut y), &operands.bias, &operands.scales, &multiplier);
    Ok(Expected::new(a, &product)?)
}

pub fn same(left: f64, right: f64) -> bool {
    left == right || (left.is_nan() && right.is_nan())
}
