//! The kernel under test, and how a product is put to it.

use std::marker::PhantomData;

use anyhow::{Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Backend, Csr, DenseRef, Element, Format, IntoMatrix, Kernel, Plan, PlanOptions, Product,
};

use crate::Scale;
use crate::operands::Operands;

pub struct Subject<'a, T, B> {
    pub backend: &'a B,
    pub scale: Scale,
    kernel: Kernel,
    element: PhantomData<T>,
}

impl<'a, T: Element, B: Backend> Subject<'a, T, B> {
    pub fn new(backend: &'a B, kernel: Kernel, scale: Scale) -> Self {
        Self { backend, scale, kernel, element: PhantomData }
    }

    pub fn format(&self) -> Format {
        self.kernel.format()
    }

    pub fn plan(&self, a: impl IntoMatrix<T>) -> Result<Plan<T, B>> {
        self.plan_with(a, PlanOptions::new())
    }

    pub fn plan_with(&self, a: impl IntoMatrix<T>, options: PlanOptions) -> Result<Plan<T, B>> {
        Ok(Plan::new(self.backend, a, options.kernel(self.kernel.name()).format(self.format()))?)
    }

    /// Runs the product, and returns the whole of Y's buffer.
    pub fn run(&self, plan: &Plan<T, B>, operands: &Operands<T>) -> Result<Vec<T>> {
        let x = self.backend.upload(&operands.x.buffer)?;
        let mut y = self.backend.upload(&operands.y.buffer)?;
        let (x_view, mut y_view) = (operands.x.view(&x)?, operands.y.view_mut(&mut y)?);
        let bias = operands.bias.as_ref().map(|bias| self.backend.upload(bias)).transpose()?;
        let scales =
            operands.row_scales.as_ref().map(|scales| self.backend.upload(scales)).transpose()?;
        let product = operands.finish(Product::new(&x_view, &mut y_view), &bias, &scales);
        let kernel = plan.decision_for(&product).kernel();
        ensure!(kernel == self.kernel.name(), "{kernel} ran instead");
        plan.multiply(product)?;
        let y = self.backend.download(&y)?;
        operands.y.check_surroundings(&y)?;
        Ok(y)
    }

    /// Checks that the result is the reference's, rounded once.
    pub fn expect_exact(
        &self,
        plan: &Plan<T, B>,
        a: &Csr<T>,
        operands: &Operands<T>,
    ) -> Result<()> {
        let y = self.run(plan, operands)?;
        let y: DenseRef<'_, T> = operands.y.view(&y)?;
        let width = y.layout().cols();
        for (index, expected) in reference(a, operands)?.values().enumerate() {
            let (row, col) = (index / width, index % width);
            let found = y.get(row, col).expect("the reference has Y's shape").to_f64();
            let expected = T::from_f64(expected).to_f64();
            ensure!(same(found, expected), "Y[{row}, {col}] is {found}, not {expected}");
        }
        Ok(())
    }
}

pub fn reference<T: Element>(a: &Csr<T>, operands: &Operands<T>) -> Result<Expected> {
    let mut y = operands.y.buffer.clone();
    let (x, mut y) = (operands.x.view(&operands.x.buffer)?, operands.y.view_mut(&mut y)?);
    let product = operands.finish(Product::new(&x, &mut y), &operands.bias, &operands.row_scales);
    Ok(Expected::new(a, &product)?)
}

pub fn same(left: f64, right: f64) -> bool {
    left == right || (left.is_nan() && right.is_nan())
}
