//! Owned device memory.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef};

use super::context::Context;
use super::sys::{self, CUdeviceptr, Status};
use super::{Cuda, CudaError, Device, Result, check};

/// The total size of some buffers, wherever they have since been moved or shared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// An array in GPU memory, from [`Cuda::upload`] or [`Cuda::zeros`].
///
/// As an operand it is one column; [`DenseRef::new`] and [`DenseMut::new`] view it as a matrix.
/// Dropping it waits for the GPU, so keep buffers between products.
pub struct DeviceBuffer<T> {
    context: Arc<Context>,
    address: CUdeviceptr,
    len: usize,
    meter: Option<Meter>,
    element: PhantomData<T>,
}

impl<T> DeviceBuffer<T> {
    /// Leaves the memory unwritten, and the context current. No bytes give a null address.
    pub(crate) fn allocate(cuda: &Cuda, len: usize) -> Result<Self> {
        let context = Arc::clone(&cuda.context);
        context.make_current()?;
        let bytes = len.saturating_mul(size_of::<T>());
        let out_of_memory = CudaError::OutOfMemory { bytes, ordinal: Some(context.device.ordinal) };
        if bytes > isize::MAX as usize {
            return Err(out_of_memory);
        }
        let mut address = 0;
        if bytes > 0 {
            // SAFETY: the driver writes only `address`.
            let mut allocate = || unsafe { sys::cuMemAlloc_v2(&mut address, bytes) };
            let mut status = allocate();
            if status == Status::OUT_OF_MEMORY && context.free_dropped() {
                status = allocate();
            }
            match status {
                Status::OUT_OF_MEMORY => return Err(out_of_memory),
                status => check(status, format_args!("allocate {bytes} bytes"))?,
            }
        }
        let meter = cuda.meter.clone();
        if let Some(Meter(total)) = &meter {
            total.fetch_add(bytes, Ordering::Relaxed);
        }
        Ok(Self { context, address, len, meter, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    pub(crate) fn address(&self) -> CUdeviceptr {
        self.address
    }

    pub(crate) fn space(&self) -> Device {
        self.context.device
    }
}

impl<T> AsDense<T, Device> for DeviceBuffer<T> {
    fn as_dense(&self) -> DenseRef<'_, T, Device> {
        let layout = DenseLayout::vector(self.len);
        // SAFETY: the layout names exactly this allocation, which `upload` or `zeros` filled.
        // Earlier writes are ahead of any later read in the GPU's one stream.
        unsafe { DenseRef::from_raw_parts(self.address as *const T, layout, self.space()) }
    }
}

impl<T> AsDenseMut<T, Device> for DeviceBuffer<T> {
    fn as_dense_mut(&mut self) -> DenseMut<'_, T, Device> {
        let layout = DenseLayout::vector(self.len);
        // SAFETY: as in `as_dense`, and `self` is borrowed exclusively.
        unsafe { DenseMut::from_raw_parts(self.address as *mut T, layout, self.space()) }
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if let Some(Meter(total)) = &self.meter {
            total.fetch_sub(self.bytes(), Ordering::Relaxed);
        }
        if self.address != 0 {
            // SAFETY: `allocate` made this allocation, and nothing can name it again.
            unsafe { self.context.free(self.address) };
        }
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceBuffer").field("len", &self.len).field("on", &self.space()).finish()
    }
}
