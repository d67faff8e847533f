//! Stands for the code that owns the GPU's memory and stream, such as PyTorch or cudarc.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;

type Handle = *mut c_void;

unsafe extern "C" {
    fn cuInit(flags: c_uint) -> c_uint;
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int) -> c_uint;
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int) -> c_uint;
    fn cuCtxSetCurrent(context: Handle) -> c_uint;
    fn cuStreamCreate(stream: *mut Handle, flags: c_uint) -> c_uint;
    fn cuStreamSynchronize(stream: Handle) -> c_uint;
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> c_uint;
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const f32, bytes: usize, stream: Handle) -> c_uint;
    fn cuMemcpyDtoHAsync_v2(to: *mut f32, from: u64, bytes: usize, stream: Handle) -> c_uint;
}

const NON_BLOCKING: c_uint = 1;

fn check(status: c_uint) {
    assert_eq!(status, 0, "the driver refused");
}

/// A stream of the first GPU's primary context. It and its buffers last as long as the process.
pub struct Stream(Handle);

pub struct Buffer {
    address: u64,
    len: usize,
}

impl Buffer {
    pub fn pointer(&self) -> *mut f32 {
        self.address as *mut f32
    }
}

impl Stream {
    pub fn create() -> Self {
        let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
        // SAFETY: each call writes one local, and takes only what the calls before it gave.
        unsafe {
            check(cuInit(0));
            check(cuDeviceGet(&mut device, 0));
            check(cuDevicePrimaryCtxRetain(&mut context, device));
            check(cuCtxSetCurrent(context));
            check(cuStreamCreate(&mut stream, NON_BLOCKING));
        }
        Self(stream)
    }

    pub fn raw(&self) -> Handle {
        self.0
    }

    /// Queues the copy, and does not wait for it.
    pub fn upload(&self, values: &'static [f32]) -> Buffer {
        let (mut address, bytes) = (0, size_of_val(values));
        // SAFETY: the new buffer is as long as `values`, which outlive the copy.
        unsafe {
            check(cuMemAlloc_v2(&mut address, bytes));
            check(cuMemcpyHtoDAsync_v2(address, values.as_ptr(), bytes, self.0));
        }
        Buffer { address, len: values.len() }
    }

    /// Waits for all of the stream's work.
    pub fn download(&self, buffer: &Buffer) -> Vec<f32> {
        let mut values = vec![0.0; buffer.len];
        let bytes = size_of_val(values.as_slice());
        // SAFETY: `values` is as long as the buffer, and is left alone until the wait ends.
        unsafe {
            check(cuMemcpyDtoHAsync_v2(values.as_mut_ptr(), buffer.address, bytes, self.0));
            check(cuStreamSynchronize(self.0));
        }
        values
    }
}
