//! The driver's functions, found at run time so that a program starts where there is no driver.
//!
//! The GPU kit shares them. They are not API. Each has the contract that `cuda.h` gives it.
#![allow(missing_docs, non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;

pub use super::error::check;
pub use super::tensor_map::TensorMap;

/// A context, module, function, stream, event or graph.
pub type Handle = *mut c_void;
pub type CUstream = Handle;
pub type CUdeviceptr = u64;

/// A `CUresult`. cust's enum of them lacks the codes of later drivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NO_DEVICE: Self = Self(100);
    pub const NO_BINARY_FOR_GPU: Self = Self(209);
    pub const NOT_FOUND: Self = Self(500);
    pub const STREAM_CAPTURE_UNSUPPORTED: Self = Self(900);
}

/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
pub const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

/// The driver, or why it could not be loaded. It stays loaded for the rest of the process.
pub(super) static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: loading the driver runs what linking to it would.
    unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }
});

/// Each function looks itself up on its first call, and gives `NOT_FOUND` if the driver lacks it.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub unsafe fn $name($($argument: $type),*) -> Status {
            static FOUND: LazyLock<Option<unsafe extern "system" fn($($type),*) -> Status>> =
                LazyLock::new(|| {
                    // SAFETY: `cuda.h` gives the function this type, and the library is never closed.
                    unsafe { LIBRARY.as_ref().ok()?.get(stringify!($name).as_bytes()) }.ok().map(|f| *f)
                });
            // SAFETY: the caller meets the function's contract.
            FOUND.map_or(Status::NOT_FOUND, |function| unsafe { function($($argument),*) })
        }
    )*};
}

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuGetErrorString(status: Status, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();

    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: Handle, flags: u32);
    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventRecord(event: Handle, stream: CUstream);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuEventDestroy_v2(event: Handle);

    cuStreamBeginCapture_v2(stream: CUstream, mode: u32);
    cuStreamIsCapturing(stream: CUstream, status: *mut u32);
    cuStreamEndCapture(stream: CUstream, graph: *mut Handle);
    cuGraphInstantiateWithFlags(instance: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(instance: Handle, stream: CUstream);
    cuGraphDestroy(graph: Handle);
    cuGraphExecDestroy(instance: Handle);

    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: CUdeviceptr);
    cuMemsetD8Async(to: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuTensorMapEncodeTiled(
        map: *mut c_void, data_type: u32, rank: u32, address: *mut c_void, extents: *const u64,
        strides: *const u64, box_extents: *const u32, element_strides: *const u32,
        interleave: u32, swizzle: u32, l2_promotion: u32, outside_fill: u32
    );

    cuModuleLoadData(module: *mut Handle, image: *const c_void);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: *mut i32, attribute: u32, function: Handle);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: i32);
    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: CUstream, parameters: *mut *mut c_void,
        extra: *mut *mut c_void
    );
}
