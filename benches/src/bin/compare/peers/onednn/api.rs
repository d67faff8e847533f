//! The part of oneDNN's C interface that we call. Signatures and constants follow `dnnl.h`.

use std::ffi::{c_int, c_uint, c_void};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub type Handle = *mut c_void;

pub const UNIMPLEMENTED: c_int = 3;
pub const CPU: c_int = 1;
pub const IN_ORDER: c_uint = 1;
pub const FORWARD_INFERENCE: c_int = 96;
pub const DIRECT_CONVOLUTION: c_int = 1;
pub const USER_SCRATCHPAD: c_int = 1;
pub const MAX_DIMENSIONS: usize = 12;

pub const BF16: c_int = 2;
pub const F32: c_int = 3;
pub const S8: c_int = 5;
pub const U8: c_int = 6;

pub const ANY_ORDER: c_int = 1;
pub const ROW_MAJOR: c_int = 3;
pub const COLUMN_MAJOR: c_int = 14;
/// Of three dimensions, the second is the innermost.
pub const CHANNELS_LAST: c_int = 15;

pub const QUERY_IMPLEMENTATION: c_int = 8;
pub const QUERY_WEIGHTS: c_int = 131;
pub const QUERY_SCRATCHPAD: c_int = 136;

pub const SOURCE: c_int = 1;
pub const DESTINATION: c_int = 17;
pub const WEIGHTS: c_int = 33;
pub const SCRATCHPAD: c_int = 80;

/// What a memory object is to a primitive, such as [`SOURCE`], and that object.
#[repr(C)]
pub struct Argument(pub c_int, pub Handle);

type Out = *mut Handle;
type Extents = *const [i64; MAX_DIMENSIONS];
pub type Destroy = unsafe extern "C" fn(Handle) -> c_int;

#[rustfmt::skip]
pub struct Api {
    /// The structure that it points to starts with these three numbers.
    pub version: unsafe extern "C" fn() -> *const [c_int; 3],
    pub set_threads: unsafe extern "C" fn(c_int),
    pub create_engine: unsafe extern "C" fn(Out, c_int, usize) -> c_int,
    pub create_stream: unsafe extern "C" fn(Out, Handle, c_uint) -> c_int,
    pub wait: unsafe extern "C" fn(Handle) -> c_int,
    pub create_attributes: unsafe extern "C" fn(Out) -> c_int,
    pub set_scratchpad_mode: unsafe extern "C" fn(Handle, c_int) -> c_int,
    pub create_layout: unsafe extern "C" fn(Out, c_int, Extents, c_int, c_int) -> c_int,
    pub layout_bytes: unsafe extern "C" fn(Handle) -> usize,
    pub destroy_layout: Destroy,
    pub create_memory: unsafe extern "C" fn(Out, Handle, Handle, *mut c_void) -> c_int,
    pub set_data: unsafe extern "C" fn(Handle, *mut c_void) -> c_int,
    pub destroy_memory: Destroy,
    pub describe_matmul: unsafe extern "C" fn(Out, Handle, Handle, Handle, Handle, Handle, Handle) -> c_int,
    pub describe_inner_product: unsafe extern "C" fn(Out, Handle, c_int, Handle, Handle, Handle, Handle, Handle) -> c_int,
    pub describe_convolution: unsafe extern "C" fn(Out, Handle, c_int, c_int, Handle, Handle, Handle, Handle, Extents, Extents, Extents, Extents, Handle) -> c_int,
    pub describe_reorder: unsafe extern "C" fn(Out, Handle, Handle, Handle, Handle, Handle) -> c_int,
    pub query: unsafe extern "C" fn(Handle, c_int, c_int, *mut c_void) -> c_int,
    pub query_layout: unsafe extern "C" fn(Handle, c_int, c_int) -> Handle,
    pub destroy_description: Destroy,
    pub create_primitive: unsafe extern "C" fn(Out, Handle) -> c_int,
    pub execute: unsafe extern "C" fn(Handle, Handle, c_int, *const Argument) -> c_int,
    pub destroy_primitive: Destroy,
}

impl Api {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the path names oneDNN 3 built for OpenMP, whose functions have these types.
        unsafe {
            let library = crate::peers::load(path).context("cannot load oneDNN")?;
            Ok(Self {
                version: *library.get(b"dnnl_version")?,
                set_threads: *library.get(b"omp_set_num_threads")?,
                create_engine: *library.get(b"dnnl_engine_create")?,
                create_stream: *library.get(b"dnnl_stream_create")?,
                wait: *library.get(b"dnnl_stream_wait")?,
                create_attributes: *library.get(b"dnnl_primitive_attr_create")?,
                set_scratchpad_mode: *library.get(b"dnnl_primitive_attr_set_scratchpad_mode")?,
                create_layout: *library.get(b"dnnl_memory_desc_create_with_tag")?,
                layout_bytes: *library.get(b"dnnl_memory_desc_get_size")?,
                destroy_layout: *library.get(b"dnnl_memory_desc_destroy")?,
                create_memory: *library.get(b"dnnl_memory_create")?,
                set_data: *library.get(b"dnnl_memory_set_data_handle")?,
                destroy_memory: *library.get(b"dnnl_memory_destroy")?,
                describe_matmul: *library.get(b"dnnl_matmul_primitive_desc_create")?,
                describe_inner_product: *library
                    .get(b"dnnl_inner_product_forward_primitive_desc_create")?,
                describe_convolution: *library
                    .get(b"dnnl_convolution_forward_primitive_desc_create")?,
                describe_reorder: *library.get(b"dnnl_reorder_primitive_desc_create")?,
                query: *library.get(b"dnnl_primitive_desc_query")?,
                query_layout: *library.get(b"dnnl_primitive_desc_query_md")?,
                destroy_description: *library.get(b"dnnl_primitive_desc_destroy")?,
                create_primitive: *library.get(b"dnnl_primitive_create")?,
                execute: *library.get(b"dnnl_primitive_execute")?,
                destroy_primitive: *library.get(b"dnnl_primitive_destroy")?,
            })
        }
    }
}

pub fn succeeded(step: &str, status: c_int) -> Result<()> {
    ensure!(status == 0, "oneDNN failed to {step}, with status {status}");
    Ok(())
}

/// The handle that `call` writes.
pub fn create(step: &str, call: impl FnOnce(Out) -> c_int) -> Result<Handle> {
    let mut handle = std::ptr::null_mut();
    succeeded(step, call(&mut handle))?;
    Ok(handle)
}

/// A live handle, and the function that destroys it.
pub struct Owned(pub Handle, pub Destroy);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.1)(self.0) };
    }
}
