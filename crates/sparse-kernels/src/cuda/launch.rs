//! Embedded fatbins, and launches of their entry points.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use sparse_format::Dtype;

use super::context::Context;
use super::driver;
use super::error::check;
use super::{Cuda, Result};

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`, which cust's bindings lack.
const BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
const BUFFER_SIZE: *mut c_void = without_provenance_mut(2);

/// The driver reads a fatbin's headers in place.
#[repr(C, align(16))]
pub(crate) struct Aligned<Bytes: ?Sized>(pub Bytes);

/// The fatbin of one `.cu` file.
pub(crate) struct Family {
    pub name: &'static str,
    pub image: &'static Aligned<[u8]>,
}

impl Family {
    /// False if it confines itself to an architecture that this build left out.
    pub fn is_built(&self) -> bool {
        !self.image.0.is_empty()
    }
}

/// Embeds the fatbin that the build script made of `<name>.cu`.
macro_rules! family {
    ($name:literal) => {
        $crate::cuda::launch::Family {
            name: $name,
            image: &$crate::cuda::launch::Aligned(*include_bytes!(concat!(
                env!("OUT_DIR"),
                "/",
                $name,
                ".fatbin"
            ))),
        }
    };
}
pub(crate) use family;

/// A loaded kernel that takes one argument.
#[derive(Debug)]
pub(crate) struct EntryPoint {
    name: String,
    function: driver::CUfunction,
    threads: u32,
    shared_bytes: u32,
    /// Keeps the function's module loaded.
    context: Arc<Context>,
}

// SAFETY: the driver lets any thread launch a function.
unsafe impl Send for EntryPoint {}
// SAFETY: as above.
unsafe impl Sync for EntryPoint {}

impl EntryPoint {
    /// Loads `<family>_<kernel>_<dtype>`, to run in blocks of `threads`.
    pub fn load(
        cuda: &Cuda,
        family: &Family,
        kernel: &str,
        dtype: Dtype,
        threads: u32,
    ) -> Result<Self> {
        let name = format!("{}_{}_{dtype}", family.name, kernel.replace('-', "_"));
        let function = cuda.context.function(family, &name)?;
        Ok(Self { name, function, threads, shared_bytes: 0, context: Arc::clone(&cuda.context) })
    }

    /// Gives each block this much dynamic shared memory, opting in to more than 48 KiB.
    pub fn with_shared_memory(self, shared_bytes: u32) -> Result<Self> {
        let limit = driver::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        self.context.make_current()?;
        // SAFETY: the function's module is loaded.
        let status =
            unsafe { driver::cuFuncSetAttribute(self.function, limit, shared_bytes as i32) };
        check(status, format_args!("give {} {shared_bytes} bytes of shared memory", self.name))?;
        Ok(Self { shared_bytes, ..self })
    }

    /// How many registers each thread is launched with.
    pub fn registers(&self) -> Result<u32> {
        let (mut count, which) = (0, driver::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS);
        self.context.make_current()?;
        // SAFETY: the function's module is loaded, and the driver writes only `count`.
        let status = unsafe { driver::cuFuncGetAttribute(&mut count, which, self.function) };
        check(status, format_args!("count the registers of {}", self.name)).map(|()| count as u32)
    }

    /// # Safety
    /// The context must be current and `stream` one of its streams. `Args` must mirror the kernel's
    /// argument, and `args` and `grid` must meet the contract that opens the kernel's file.
    pub unsafe fn launch<Args>(
        &self,
        stream: driver::CUstream,
        grid: [u32; 2],
        mut args: Args,
    ) -> Result<()> {
        // As a sized buffer, so that the driver refuses an `Args` that does not mirror the kernel's.
        let mut size = size_of::<Args>();
        let mut extra = [
            BUFFER_POINTER,
            (&raw mut args).cast(),
            BUFFER_SIZE,
            (&raw mut size).cast(),
            null_mut(),
        ];
        // SAFETY: the caller vouches for the launch.
        unsafe { self.start(stream, grid, null_mut(), extra.as_mut_ptr()) }
    }

    /// [`launch`](Self::launch), for an argument that is aligned to more than 16 bytes. The compiler
    /// puts padding before one, which a buffer would have to include.
    ///
    /// # Safety
    /// As for `launch`. Here nothing checks the size of `Args`.
    pub unsafe fn launch_aligned<Args>(
        &self,
        stream: driver::CUstream,
        grid: [u32; 2],
        mut args: Args,
    ) -> Result<()> {
        let mut parameters = [(&raw mut args).cast()];
        // SAFETY: the caller vouches for the launch.
        unsafe { self.start(stream, grid, parameters.as_mut_ptr(), null_mut()) }
    }

    unsafe fn start(
        &self,
        stream: driver::CUstream,
        [x, y]: [u32; 2],
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result<()> {
        let Self { name, function, threads, shared_bytes, .. } = self;
        // SAFETY: the caller vouches for the launch, and the driver copies the argument at once.
        let status = unsafe {
            driver::cuLaunchKernel(
                *function,
                x,
                y,
                1,
                *threads,
                1,
                1,
                *shared_bytes,
                stream,
                parameters,
                extra,
            )
        };
        check(status, format_args!("launch {name}"))
    }
}
