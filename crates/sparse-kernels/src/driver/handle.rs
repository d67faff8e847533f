//! A handle on a GPU, and copies to and from it.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use sparse_format::Element;
use sparse_format::backend::{check_vector, zeroed};
use tile_layout::{AsDense, Space};

use super::context::{self, Context};
use super::{CUstream, CudaError, DeviceBuffer, Meter, Result, check, sys};
use crate::DeviceInfo;

/// The memory of one GPU, as the space of a dense view. [`Cuda::space`] gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub(crate) ordinal: usize,
}

impl Space for Device {}

impl Device {
    /// The number that [`Cuda::new`] was given.
    pub fn ordinal(self) -> usize {
        self.ordinal
    }

    pub(crate) fn check_holds(self, what: &'static str, space: Self) -> Result<()> {
        if space == self {
            return Ok(());
        }
        Err(CudaError::WrongDevice { what, found: space.ordinal, expected: self.ordinal })
    }
}

/// A GPU, through its primary context.
///
/// All handles that [`new`](Self::new) gives for one GPU share one stream, so their work runs in
/// the order it was asked for. Each call makes the context current on the calling thread.
#[derive(Clone, Debug)]
pub struct Cuda {
    pub(crate) context: Arc<Context>,
    stream: CUstream,
    pub(super) meter: Option<Meter>,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

impl Cuda {
    /// Opens a GPU. The first is 0.
    ///
    /// # Errors
    /// Says whether the driver or the device is missing.
    pub fn new(ordinal: usize) -> Result<Self> {
        let context = Context::get(ordinal)?;
        Ok(Self { stream: context.stream, context, meter: None })
    }

    /// The number of GPUs, which may be zero.
    ///
    /// # Errors
    /// If the driver does not start.
    pub fn device_count() -> Result<usize> {
        context::device_count()
    }

    /// The GPU's name and limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    /// This GPU's memory, for making views of device pointers with `from_raw_parts`.
    ///
    /// Work on a view goes on after its borrow has ended. So whoever makes one must also keep that
    /// memory allocated, and other streams away from it, until the work has finished.
    pub fn space(&self) -> Device {
        self.context.device
    }

    /// The `CUstream` that this handle's work goes to. It does not wait for the default stream.
    pub fn raw_stream(&self) -> *mut c_void {
        self.stream
    }

    /// Checks that each named operand is on this GPU, and makes the context current for a launch.
    pub(crate) fn stream_for(
        &self,
        operands: &[(&'static str, Option<Device>)],
    ) -> Result<CUstream> {
        for &(what, space) in operands {
            space.map_or(Ok(()), |space| self.space().check_holds(what, space))?;
        }
        self.context.make_current().map(|()| self.stream)
    }

    /// A handle whose work, and that of the matrices made with it, goes to the caller's stream.
    ///
    /// # Safety
    /// `stream` must be a `CUstream` of this GPU's primary context, and outlive those handles and
    /// matrices. The caller must order its work against that of every other stream that uses the
    /// same buffers or scratch.
    #[must_use]
    pub unsafe fn with_stream(&self, stream: *mut c_void) -> Self {
        Self { stream, ..self.clone() }
    }

    /// A handle whose buffers count towards `meter` for as long as they live.
    pub(crate) fn with_meter(&self, meter: &Meter) -> Self {
        Self { meter: Some(meter.clone()), ..self.clone() }
    }

    /// Copies to a new buffer, and waits for the copy.
    ///
    /// # Errors
    /// If the GPU has too little memory.
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<DeviceBuffer<T>> {
        self.upload_plain(data)
    }

    /// [`upload`](Self::upload) for indices and other plain data. It is not API.
    #[doc(hidden)]
    pub fn upload_plain<T: Pod>(&self, data: &[T]) -> Result<DeviceBuffer<T>> {
        self.upload_padded(data, 1)
    }

    /// Uploads, with zeros after the data up to a multiple of `multiple` elements.
    pub(crate) fn upload_padded<T: Pod>(
        &self,
        data: &[T],
        multiple: usize,
    ) -> Result<DeviceBuffer<T>> {
        let mut buffer = DeviceBuffer::allocate(self, data.len().next_multiple_of(multiple))?;
        self.clear(&buffer, size_of_val(data)..buffer.bytes())?;
        self.upload_into(data, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies to the start of a buffer of this GPU's, and waits for the copy. It is not API.
    #[doc(hidden)]
    pub fn upload_into<T: Pod>(&self, data: &[T], buffer: &mut DeviceBuffer<T>) -> Result<()> {
        let (source, bytes) = (data.as_ptr().cast(), size_of_val(data));
        assert!(bytes <= buffer.bytes());
        if bytes > 0 {
            self.context.make_current()?;
            // SAFETY: the buffer is at least as long as `data`, which outlives the wait below.
            let status =
                unsafe { sys::cuMemcpyHtoDAsync_v2(buffer.address(), source, bytes, self.stream) };
            check(status, "copy to the device")?;
            self.synchronize()?;
        }
        Ok(())
    }

    /// A new buffer of zeros.
    ///
    /// # Errors
    /// If the GPU has too little memory.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        self.zeros_plain(len)
    }

    /// [`zeros`](Self::zeros) for any plain data. It is not API.
    #[doc(hidden)]
    pub fn zeros_plain<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let buffer = DeviceBuffer::allocate(self, len)?;
        self.clear(&buffer, 0..buffer.bytes())?;
        Ok(buffer)
    }

    /// Zeroes some bytes of a buffer that `allocate` has just returned.
    pub(crate) fn clear<T>(&self, buffer: &DeviceBuffer<T>, bytes: Range<usize>) -> Result<()> {
        assert!(bytes.end <= buffer.bytes());
        if bytes.is_empty() {
            return Ok(());
        }
        let (address, bytes) = (buffer.address() + bytes.start as u64, bytes.len());
        // SAFETY: these bytes lie in the buffer, which waits for the GPU before it is freed.
        check(unsafe { sys::cuMemsetD8Async(address, 0, bytes, self.stream) }, "zero a buffer")
    }

    /// Waits for earlier work, and copies a buffer to the host.
    ///
    /// # Errors
    /// If it is not a contiguous vector on this GPU, the host has too little memory, or earlier work failed.
    pub fn download<T: Element>(
        &self,
        buffer: &(impl AsDense<T, Device> + ?Sized),
    ) -> Result<Vec<T>> {
        self.download_plain(buffer)
    }

    /// [`download`](Self::download) for any plain data. It is not API.
    #[doc(hidden)]
    pub fn download_plain<T: Pod>(
        &self,
        buffer: &(impl AsDense<T, Device> + ?Sized),
    ) -> Result<Vec<T>> {
        let mut data = zeroed::<T>(buffer.as_dense().layout().rows())?;
        self.download_into(buffer, &mut data)?;
        Ok(data)
    }

    /// The same for the start of a buffer, into memory of the caller's. It is not API.
    #[doc(hidden)]
    pub fn download_into<T: Pod>(
        &self,
        buffer: &(impl AsDense<T, Device> + ?Sized),
        data: &mut [T],
    ) -> Result<()> {
        let (buffer, bytes) = (buffer.as_dense(), size_of_val(data));
        check_vector("buffer", buffer.layout().rows().max(data.len()), buffer.layout())?;
        self.space().check_holds("the buffer", buffer.space())?;
        if bytes > 0 {
            self.context.make_current()?;
            // SAFETY: `data` is no longer than the buffer, and is not touched before the wait below.
            let status = unsafe {
                let target = data.as_mut_ptr().cast();
                sys::cuMemcpyDtoHAsync_v2(target, buffer.as_ptr() as u64, bytes, self.stream)
            };
            check(status, "copy to the host")?;
        }
        self.synchronize()
    }

    /// Waits for all work in this handle's stream.
    ///
    /// # Errors
    /// If any of that work failed.
    pub fn synchronize(&self) -> Result<()> {
        self.context.make_current()?;
        // SAFETY: the stream is the context's, or the caller of `with_stream` keeps it alive.
        check(unsafe { sys::cuStreamSynchronize(self.stream) }, "finish the device's work")
    }
}
