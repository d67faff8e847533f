//! The forms in which a matrix can be handed to the planner.

use std::sync::Arc;

use sparse_format::{Coo, Csr, Element, FormatError, Sell};

/// A matrix to plan. [`Plan::new`](crate::Plan::new) converts each storage type into one.
///
/// An `Arc<Csr<T>>` lets several plans, and the caller, share one copy.
#[derive(Clone, Debug)]
pub struct Matrix<T>(Storage<T>);

#[derive(Clone, Debug)]
enum Storage<T> {
    Coo(Coo<T>),
    Csr(Arc<Csr<T>>),
    Sell(Sell<T>),
}

impl<T: Element> Matrix<T> {
    pub(crate) fn into_csr(self) -> Result<Arc<Csr<T>>, FormatError> {
        match self.0 {
            Storage::Coo(coo) => coo.to_csr().map(Arc::new),
            Storage::Csr(csr) => Ok(csr),
            Storage::Sell(sell) => sell.to_csr().map(Arc::new),
        }
    }
}

impl<T> From<Coo<T>> for Matrix<T> {
    fn from(coo: Coo<T>) -> Self {
        Self(Storage::Coo(coo))
    }
}

impl<T> From<Csr<T>> for Matrix<T> {
    fn from(csr: Csr<T>) -> Self {
        Arc::new(csr).into()
    }
}

impl<T> From<Arc<Csr<T>>> for Matrix<T> {
    fn from(csr: Arc<Csr<T>>) -> Self {
        Self(Storage::Csr(csr))
    }
}

impl<T> From<Sell<T>> for Matrix<T> {
    fn from(sell: Sell<T>) -> Self {
        Self(Storage::Sell(sell))
    }
}
