//! cust's streams and device slices, as safe operands.
//!
//! What calls cust here is generic, so that only a program which uses it links the driver.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use super::{CUstream, Cuda, CudaError, Device, check, sys};

// Values of cuda.h's enums.
const CAPTURE_STATUS_NONE: u32 = 0;
const EVENT_DISABLE_TIMING: u32 = 2;
const POINTER_CONTEXT: u32 = 1;
const POINTER_DEVICE_ORDINAL: u32 = 9;
const POINTER_RANGE_START: u32 = 11;
const POINTER_RANGE_SIZE: u32 = 12;

/// The bytes of a view, and whether it writes them.
type Claim = (Range<u64>, bool);

/// Those of every open scope, since one product may take its operands from several.
static CLAIMS: Mutex<Vec<Weak<Claim>>> = Mutex::new(Vec::new());

/// Views cust's device slices as operands, inside [`Cuda::with_cust`]. It borrows them for `'slices`.
#[derive(Debug)]
pub struct CustScope<'slices> {
    cuda: Cuda,
    viewed: RefCell<Vec<Arc<Claim>>>,
    /// Invariant, so that no borrow can be shortened to end inside the scope.
    slices: PhantomData<fn(&'slices ()) -> &'slices ()>,
}

impl Cuda {
    /// Runs the products that `work` asks for in the order of a cust stream: after its earlier
    /// work, and before its later work.
    ///
    /// If `work` viewed any of cust's slices, this waits for the products, because cust may free a
    /// buffer without waiting. Otherwise it returns once they are queued.
    ///
    /// cust's `DeviceSlice::index` gives a slice that does not borrow its buffer. As with cust's own
    /// copies, that buffer must outlive the call.
    ///
    /// # Errors
    /// Those of `work`, and if the stream is not of this GPU's primary context.
    pub fn with_cust<'slices, R, E: From<CudaError>>(
        &self,
        stream: &Stream,
        work: impl FnOnce(&CustScope<'slices>) -> Result<R, E>,
    ) -> Result<R, E> {
        let (theirs, ours) = (stream.as_inner().cast(), self.raw_stream());
        // The products stay on our stream, which keeps them from racing on a plan's scratch.
        // SAFETY: both streams are borrowed, and so live.
        unsafe { self.order(theirs, ours) }?;
        let scope =
            CustScope { cuda: self.clone(), viewed: RefCell::default(), slices: PhantomData };
        let result = work(&scope);
        // SAFETY: as above.
        let ordered = unsafe { self.order(ours, theirs) }.and(scope.release());
        result.and_then(|value| Ok(ordered.map(|()| value)?))
    }

    /// Whether a graph is being captured from this stream. It is not API.
    ///
    /// # Safety
    /// The stream is live.
    #[doc(hidden)]
    pub unsafe fn is_capturing(&self, stream: CUstream) -> Result<bool, CudaError> {
        self.context.make_current()?;
        let mut status = CAPTURE_STATUS_NONE;
        // SAFETY: the driver writes only `status`.
        check(unsafe { sys::cuStreamIsCapturing(stream, &mut status) }, "ask about a stream")?;
        Ok(status != CAPTURE_STATUS_NONE)
    }

    /// Makes the later work of `then` wait for the earlier work of `first`. It is not API.
    ///
    /// # Safety
    /// Both streams are live.
    #[doc(hidden)]
    pub unsafe fn order(&self, first: CUstream, then: CUstream) -> Result<(), CudaError> {
        self.context.make_current()?;
        let mut event = null_mut();
        // SAFETY: the driver writes only `event`, refuses to record it on a stream of another
        // context, and keeps it until its work has ended.
        unsafe {
            check(sys::cuEventCreate(&mut event, EVENT_DISABLE_TIMING), "create an event")?;
            let ordered = check(sys::cuEventRecord(event, first), "mark a stream of this context")
                .and_then(|()| check(sys::cuStreamWaitEvent(then, event, 0), "order two streams"));
            sys::cuEventDestroy_v2(event);
            ordered
        }
    }
}

impl<'slices> CustScope<'slices> {
    /// The slice as one column. [`DenseRef::new`] views that as a matrix.
    ///
    /// # Errors
    /// If the slice is not allocated in this GPU's primary context, or overlaps a mutable view.
    pub fn view<T: DeviceCopy>(
        &self,
        slice: &'slices DeviceSlice<T>,
    ) -> Result<DenseRef<'_, T, Device>, CudaError> {
        let (first, layout) = (self.claim(slice, false)?, DenseLayout::vector(slice.len()));
        // SAFETY: `claim` checked the memory, which stays borrowed until `release` has waited.
        Ok(unsafe { DenseRef::from_raw_parts(first, layout, self.cuda.space()) })
    }

    /// The slice as one column to write. [`DenseMut::new`] views that as a matrix.
    ///
    /// # Errors
    /// If the slice is not allocated in this GPU's primary context, or overlaps any other view.
    pub fn view_mut<T: DeviceCopy>(
        &self,
        slice: &'slices mut DeviceSlice<T>,
    ) -> Result<DenseMut<'_, T, Device>, CudaError> {
        let (first, layout) = (self.claim(slice, true)?, DenseLayout::vector(slice.len()));
        // SAFETY: as in `view`, and `claim` keeps every other view away from it.
        Ok(unsafe { DenseMut::from_raw_parts(first, layout, self.cuda.space()) })
    }

    /// A `DeviceSlice` is `Copy`, so a borrow shows neither that it is live nor that it is alone.
    fn claim<T: DeviceCopy>(
        &self,
        slice: &DeviceSlice<T>,
        writes: bool,
    ) -> Result<*mut T, CudaError> {
        let address = slice.as_device_ptr().as_raw();
        let end = address.saturating_add(slice.len().saturating_mul(size_of::<T>()) as u64);
        let refuse = |reason| Err(CudaError::UnusableSlice { address, reason });
        let read = |attribute| {
            let mut value = 0_u64;
            // SAFETY: none of these attributes is over 64 bits wide. An unknown address leaves zero.
            unsafe { sys::cuPointerGetAttribute((&raw mut value).cast(), attribute, address) };
            value
        };
        let is_ours = match read(POINTER_CONTEXT) {
            // A stream-ordered allocation belongs to a device, and to no context.
            0 => read(POINTER_DEVICE_ORDINAL) == self.cuda.space().ordinal as u64,
            context => context == self.cuda.context.raw as u64,
        };
        let is_allocated = end <= read(POINTER_RANGE_START) + read(POINTER_RANGE_SIZE);
        if end > address && !(is_ours && is_allocated) {
            return refuse("is not allocated in this GPU's primary context");
        }
        let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
        claims.retain(|claim| claim.strong_count() > 0);
        let overlaps = |other: &Range<u64>| other.start.max(address) < other.end.min(end);
        let conflicts = |(other, is_written): &Claim| (writes || *is_written) && overlaps(other);
        if claims.iter().filter_map(Weak::upgrade).any(|claim| conflicts(&claim)) {
            return refuse("overlaps another view, and one of them is mutable");
        }
        let claim = Arc::new((address..end, writes));
        claims.push(Arc::downgrade(&claim));
        self.viewed.borrow_mut().push(claim);
        Ok(address as *mut T)
    }

    fn release(&self) -> Result<(), CudaError> {
        // The claims last until the wait has ended.
        let viewed = self.viewed.take();
        if viewed.is_empty() { Ok(()) } else { self.cuda.synchronize() }
    }
}

/// A panic ends the borrows too.
impl Drop for CustScope<'_> {
    fn drop(&mut self) {
        _ = self.release();
    }
}
