//! A distributed plan's products.

use sparse_dispatch::sparse_format::backend::zeroed;
use sparse_dispatch::{
    AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Field, Product, Workspace,
};

use super::DistributedPlan;
use crate::error::agree_on;
use crate::exchange::exchange;
use crate::{Error, Staging, agree};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Vector,
    Matrix,
    Transposed,
    Adjoint,
}

/// The number of the one collective call that is no product.
pub(super) const NEW_VALUES: usize = Form::Adjoint as usize + 1;

/// What all ranks must have in common for their messages to match.
pub(super) fn call(number: usize, width: usize) -> [(&'static str, usize); 2] {
    [("which call to make", number), ("the width of X", width)]
}

impl Form {
    fn is_transposed(self) -> bool {
        matches!(self, Self::Transposed | Self::Adjoint)
    }

    fn of<'a, T: Field, S: sparse_dispatch::Space>(
        self,
        plain: Product<'a, T, S>,
    ) -> Product<'a, T, S> {
        match self {
            Self::Vector | Self::Matrix => plain,
            Self::Transposed => plain.with_transposed_a(),
            Self::Adjoint => plain.with_adjoint_a(),
        }
    }
}

/// Row-major rows of an operand on the back end.
struct Rows<T: Field, B: Staging> {
    count: usize,
    buffer: B::Buffer<T>,
    /// What MPI reads and writes, if the back end is not the host.
    copy: Vec<T>,
}

impl<T: Field, B: Staging> Rows<T, B> {
    fn new(
        backend: &B,
        count: usize,
        width: usize,
        travels: bool,
    ) -> sparse_dispatch::Result<Self> {
        let len = count.saturating_mul(width);
        let copy = zeroed(if travels && !B::IS_HOST { len } else { 0 })?;
        Ok(Self { count, buffer: backend.zeros(len)?, copy })
    }

    fn view(&self, width: usize) -> DenseRef<'_, T, B::Space> {
        DenseRef::new(&self.buffer, DenseLayout::row_major(self.count, width))
            .expect("it is as wide")
    }

    fn view_mut(&mut self, width: usize) -> DenseMut<'_, T, B::Space> {
        DenseMut::new(&mut self.buffer, DenseLayout::row_major(self.count, width))
            .expect("it is as wide")
    }

    fn on_host(&mut self) -> &mut [T] {
        B::on_host(&mut self.buffer, &mut self.copy)
    }

    fn copy_out(&mut self, backend: &B, width: usize) -> sparse_dispatch::Result<()> {
        let len = self.copy.len().min(self.count * width);
        backend.copy_out(&self.buffer, &mut self.copy[..len])
    }

    fn copy_in(&mut self, backend: &B, width: usize) -> sparse_dispatch::Result<()> {
        backend.copy_in(&self.copy[..self.copy.len().min(self.count * width)], &mut self.buffer)
    }
}

/// All that products of up to some width need, so that no rank runs out of memory after another has begun.
pub(super) struct Buffers<T: Field, B: Staging> {
    width: usize,
    lent: Rows<T, B>,
    halo: Rows<T, B>,
    boundary: Rows<T, B>,
    local: Workspace<B>,
    remote: Workspace<B>,
}

impl<T: Field, B: Staging> DistributedPlan<T, B> {
    /// `y = A x`, where `x` has this rank's [`columns`](Self::columns) and `y` its [`rows`](Self::rows).
    ///
    /// # Errors
    /// Before any rank writes: if on any rank [`Plan::multiply`](sparse_dispatch::Plan::multiply)
    /// would refuse, or the ranks make different calls. Also if a GPU fails.
    pub fn spmv(
        &mut self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<(), Error> {
        self.multiply(Form::Vector, x.as_dense(), y.as_dense_mut())
    }

    /// `Y = A X`, for views of any strides, and of the same width on every rank.
    ///
    /// # Errors
    /// As [`spmv`](Self::spmv).
    pub fn spmm(
        &mut self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<(), Error> {
        self.multiply(Form::Matrix, x.as_dense(), y.as_dense_mut())
    }

    /// `Y = Aᵀ X`, for vectors or views. X has this rank's `rows`, and Y its `columns`.
    ///
    /// # Errors
    /// As [`spmv`](Self::spmv).
    pub fn multiply_transposed(
        &mut self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<(), Error> {
        self.multiply(Form::Transposed, x.as_dense(), y.as_dense_mut())
    }

    /// `Y = Aᴴ X`: the same, with the complex conjugate of each entry.
    ///
    /// # Errors
    /// As [`spmv`](Self::spmv).
    pub fn multiply_adjoint(
        &mut self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<(), Error> {
        self.multiply(Form::Adjoint, x.as_dense(), y.as_dense_mut())
    }

    fn multiply(
        &mut self,
        form: Form,
        x: DenseRef<'_, T, B::Space>,
        mut y: DenseMut<'_, T, B::Space>,
    ) -> Result<(), Error> {
        let width = x.layout().cols();
        let prepared = self.prepare(form, form.of(Product::new(&x, &mut y)));
        agree_on(&self.ranks, prepared, call(form as usize, width))?;
        let result = self.run(form, x, y);
        if self.all_on_hosts {
            result.expect("a checked product with a workspace cannot fail on the host");
            return Ok(());
        }
        agree(&self.ranks, result.and_then(|()| self.backend.synchronize()))
    }

    /// Does all that can fail on the host.
    fn prepare(
        &mut self,
        form: Form,
        product: Product<'_, T, B::Space>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let width = product.width();
        if form == Form::Vector && width != 1 {
            return Err(format!("`spmv` takes one column, but X has {width}; call `spmm`").into());
        }
        product.check(self.local.shape())?;
        if self.buffers.as_ref().is_none_or(|buffers| buffers.width < width) {
            self.buffers = None;
            let rows = |count, travels| Rows::new(&self.backend, count, width, travels);
            self.buffers = Some(Buffers {
                width,
                lent: rows(self.borrowers.rows(), true)?,
                halo: rows(self.lenders.rows(), true)?,
                boundary: rows(self.remote.shape().rows(), false)?,
                local: self.local.workspace(width)?,
                remote: self.remote.workspace(width)?,
            });
        }
        let Buffers { halo, boundary, local, remote, .. } =
            self.buffers.as_mut().expect("it is made");
        self.local.rehearse(product, local)?;
        let (x, y) = if form.is_transposed() { (boundary, halo) } else { (halo, boundary) };
        let (x, mut y) = (x.view(width), y.view_mut(width));
        Ok(self.remote.rehearse(form.of(Product::new(&x, &mut y)), remote)?)
    }

    /// It takes part in the exchange whatever fails, so that no neighbour is left waiting.
    fn run(
        &mut self,
        form: Form,
        x: DenseRef<'_, T, B::Space>,
        mut y: DenseMut<'_, T, B::Space>,
    ) -> sparse_dispatch::Result<()> {
        let Buffers { lent, halo, boundary, local, remote, .. } =
            self.buffers.as_mut().expect("it was prepared");
        let (backend, width) = (&self.backend, x.layout().cols());
        let mut multiply_remote = |x: &Rows<T, B>, y: &mut Rows<T, B>| {
            let (x, mut y) = (x.view(width), y.view_mut(width));
            self.remote.multiply_with(form.of(Product::new(&x, &mut y)), remote)
        };
        let mut multiply_local =
            || self.local.multiply_with(form.of(Product::new(&x, &mut y)), local);
        if form.is_transposed() {
            let sent = B::gather_rows(&self.boundary, x, boundary.view_mut(width))
                .and_then(|()| multiply_remote(boundary, halo))
                .and_then(|()| halo.copy_out(backend, width));
            let (from, to) = ((&self.lenders, &*halo.on_host()), (&self.borrowers, lent.on_host()));
            exchange(&self.ranks, width, from, to, || sent.and_then(|()| multiply_local()))?;
            lent.copy_in(backend, width)?;
            B::scatter_add(&self.lent, lent.view(width), y)
        } else {
            let sent = B::gather_rows(&self.lent, x, lent.view_mut(width))
                .and_then(|()| lent.copy_out(backend, width));
            let (from, to) = ((&self.borrowers, &*lent.on_host()), (&self.lenders, halo.on_host()));
            exchange(&self.ranks, width, from, to, || sent.and_then(|()| multiply_local()))?;
            halo.copy_in(backend, width)?;
            multiply_remote(halo, boundary)?;
            B::scatter_add(&self.boundary, boundary.view(width), y)
        }
    }
}
