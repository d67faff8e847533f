//! What a packer makes of a matrix, and what each of its kernels is handed for a product.

use std::sync::Arc;

use sparse_format::backend::{self, AnyDense, Footprint, Purpose};
use tile_layout::DenseRef;

use super::*;
use crate::driver::Meter;
use crate::kernels::common::shares::Shares;

/// A matrix in the form that its kernels are laid out from.
#[derive(Clone, Copy)]
pub enum Source<'a, T> {
    Csr(&'a Csr<T>),
    Bsr(&'a Bsr<T>),
    TwoFour(&'a DeviceTwoFour<T>),
}

pub(crate) type Packer = backend::Packer<Cuda>;

/// Makes a [`Packer`] of an expression that gives a boxed [`Layout`], for the listed element types.
/// It sees one variant of [`Source`], and the [`Purpose`].
///
/// `+ mixed` adds the pairs of types. So does `+ widened`, and the CSR then comes in X's type.
macro_rules! packer {
    ($($type:ident),+ + widened => |$cuda:ident, Csr($matrix:ident), $purpose:pat_param| $body:expr) => {
        packer!($($type),+ + mixed => |$cuda, Csr(given), $purpose| {
            $crate::kernels::launch::with_widened(given, |$matrix| $body)
        })
    };
    ($($type:ident),+ $(+ $mixed:ident)? => |$cuda:ident, $format:ident($matrix:ident), $purpose:pat_param| $body:expr) => {
        sparse_format::per_type!($($type),+ $(+ $mixed)? => |cuda, source, purpose| {
            $crate::kernels::launch::Layout::pack(cuda, source, purpose, |$cuda, $purpose| match source {
                $crate::kernels::launch::Source::$format($matrix) => $body,
                _ => unreachable!("`PackedMatrix` gives a packer only the format of its kernels"),
            })
        })
    };
}
pub(crate) use packer;

/// Owns the arrays that a kernel reads, so that its arguments need only their addresses.
pub struct Uploads {
    cuda: Cuda,
    buffers: Vec<DeviceBuffer<u8>>,
    pub(crate) slots: Vec<SlotArray>,
}

impl Uploads {
    pub fn new(cuda: &Cuda) -> Self {
        Self { cuda: cuda.clone(), buffers: Vec::new(), slots: Vec::new() }
    }

    /// The address is valid for as long as `self` lives, and null for an empty array.
    pub fn add(&mut self, array: &[impl bytemuck::Pod]) -> Result<CUdeviceptr> {
        let buffer = self.cuda.upload_plain::<u8>(bytemuck::cast_slice(array))?;
        let address = buffer.address();
        self.buffers.push(buffer);
        Ok(address)
    }

    /// The same for an array of the matrix's values, which new ones may replace.
    pub fn add_values<T: Element>(&mut self, values: &[T]) -> Result<CUdeviceptr> {
        let address = self.add(values)?;
        self.slots.push(SlotArray::at::<T>(address, values.len()));
        Ok(address)
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(DeviceBuffer::len).sum()
    }
}

/// A kernel, with the matrix as it reads it.
pub trait Prepared<T: Element>: Send + Sync {
    /// The bytes of the matrix that one pass reads.
    fn bytes(&self) -> usize;

    /// Enough for any operands of up to this width. It must not depend on the values.
    fn scratch_bytes(&self, _width: usize) -> usize {
        0
    }

    /// The same, for an X whose rows are whole, aligned vectors.
    fn scratch_bytes_in_place(&self, width: usize) -> usize {
        self.scratch_bytes(width)
    }

    /// # Safety
    /// The context is current, and Y is not empty. The operands fit the matrix, and they and the
    /// scratch stay valid and unshared until the work ends.
    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()>;
}

/// A structured format's values on the device, which several kernels may read.
pub trait Values: Send + Sync {
    /// # Safety
    /// The context is current, and no other stream uses these values. Until the work ends, `values`
    /// holds as many as the matrix that they were made from.
    unsafe fn replace(&self, stream: CUstream, values: CUdeviceptr) -> Result<()>;
}

/// How new values reach a layout.
pub(crate) enum Refill {
    /// In the order of its source, a structured format.
    InOrder(Vec<Arc<dyn Values>>),
    /// They do not, though these arrays hold its values.
    Fixed(Vec<SlotArray>),
    /// Through a map of its slots. It was packed for changing values.
    Mapped(Slots),
}

/// A matrix on the device, laid out for the kernels of one packer.
pub struct Layout<T: Element> {
    kernels: Vec<Kernel>,
    prepared: Vec<Box<dyn Prepared<T>>>,
    pub(crate) refill: Refill,
    meter: Meter,
}

impl<T: Element> Layout<T> {
    /// What every packer does around its own `body`. No arrangement depends on the values, so all can
    /// take new ones.
    pub(crate) fn pack<W: Element>(
        cuda: &Cuda,
        _: Source<'_, W>,
        purpose: Purpose<'_>,
        body: impl FnOnce(&Cuda, Purpose<'_>) -> Result<Box<Self>>,
    ) -> Result<Box<Self>> {
        let meter = Meter::default();
        let mut layout = body(&cuda.with_meter(&meter), purpose)?;
        if let (Refill::Fixed(arrays), true) = (&mut layout.refill, purpose.changing_values) {
            layout.refill = Refill::Mapped(Slots::new(cuda, std::mem::take(arrays), W::DTYPE)?);
        }
        layout.meter = meter;
        Ok(layout)
    }

    /// Calls `prepare` for each kernel.
    pub(crate) fn new(
        kernels: &[Kernel],
        refill: Refill,
        prepare: impl FnMut(Kernel) -> Result<Box<dyn Prepared<T>>>,
    ) -> Result<Box<Self>> {
        let prepared = kernels.iter().copied().map(prepare).collect::<Result<_>>()?;
        Ok(Box::new(Self { kernels: kernels.into(), prepared, refill, meter: Meter::default() }))
    }

    /// For a packer of CSR that has one kernel, which owns the `slots`. It answers to any kernel.
    pub(crate) fn single(slots: Vec<SlotArray>, prepared: impl Prepared<T> + 'static) -> Box<Self> {
        let (refill, meter) = (Refill::Fixed(slots), Meter::default());
        Box::new(Self { kernels: vec![], prepared: vec![Box::new(prepared)], refill, meter })
    }

    pub(crate) fn get(&self, kernel: Kernel) -> &dyn Prepared<T> {
        &*self.prepared[self.kernels.iter().position(|&own| own == kernel).unwrap_or(0)]
    }
}

impl<T: Element> backend::Layout for Layout<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        self.get(kernel).bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.prepared.iter().map(|prepared| prepared.scratch_bytes(width)).max().unwrap_or(0)
    }

    fn scratch_bytes_in_place(&self, width: usize) -> usize {
        self.prepared.iter().map(|own| own.scratch_bytes_in_place(width)).max().unwrap_or(0)
    }

    /// The host keeps no array that grows with the matrix.
    fn footprint(&self) -> Footprint {
        Footprint { host: 0, device: self.meter.bytes() }
    }
}

/// One product.
pub struct Launch<'a, T: Element> {
    pub stream: CUstream,
    /// For their layouts and alignment. Kernels take `operands`.
    pub x: DenseRef<'a, T, Device>,
    pub y: AnyDense<'a, Device>,
    pub multiplier: Option<AnyDense<'a, Device>>,
    pub operands: Operands<T>,
    /// Aligned to 256 bytes, and holding whatever the last product left there.
    pub scratch: CUdeviceptr,
    /// The scratch's counters, which a kernel must leave at zero.
    pub counters: CUdeviceptr,
}

/// Mirrors `Shares` in `common/shares.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawShares {
    pub counters: CUdeviceptr,
    pub slots: CUdeviceptr,
    pub shares: Shares,
}

impl<T: Element> Launch<'_, T> {
    /// How to store runs of `run` elements of Y, in pieces of up to 16 bytes. X has 16 bits or more.
    pub(crate) fn y_access(&self, run: usize) -> Access {
        fn of<Y>(y: DenseRef<'_, Y, Device>, run: usize) -> Access {
            Access::new(y, nearest_layout(y), run.min(vector::<Y>()))
        }
        (self.y.typed::<T>().map(|y| of(y, run)))
            .or_else(|| self.y.typed::<f32>().map(|y| of(y, run)))
            .expect("only an 8-bit X gives a third type")
    }
}
