//! Embedded fatbins, and launches of their entry points.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use sparse_format::Dtype;

use super::context::Context;
use super::{CUstream, Cuda, Result, check, sys};

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
const BUFFER_SIZE: *mut c_void = without_provenance_mut(2);
/// `CU_FUNC_ATTRIBUTE_NUM_REGS`.
const REGISTERS: u32 = 4;

/// The driver reads a fatbin's headers in place.
#[repr(C, align(16))]
pub(crate) struct Aligned<Bytes: ?Sized>(pub Bytes);

/// The fatbin of one `.cu` file.
pub(crate) struct Module {
    pub name: &'static str,
    pub image: &'static Aligned<[u8]>,
}

impl Module {
    /// False if it confines itself to an architecture that this build left out.
    pub fn is_built(&self) -> bool {
        !self.image.0.is_empty()
    }
}

/// Embeds the fatbin that the build script made of `<name>.cu`.
macro_rules! module {
    ($name:literal) => {
        $crate::driver::Module {
            name: $name,
            image: &$crate::driver::Aligned(*include_bytes!(concat!(
                env!("OUT_DIR"),
                "/",
                $name,
                ".fatbin"
            ))),
        }
    };
}
pub(crate) use module;

/// A loaded kernel that takes one argument.
#[derive(Debug)]
pub(crate) struct EntryPoint {
    name: String,
    function: sys::Handle,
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
    /// Loads `<module>_<kernel>_<dtype>`, to run in blocks of `threads`.
    pub fn load(
        cuda: &Cuda,
        module: &Module,
        kernel: &str,
        dtype: Dtype,
        threads: u32,
    ) -> Result<Self> {
        let name = format!("{}_{}_{dtype}", module.name, kernel);
        let function = cuda.context.function(module, &name)?;
        Ok(Self { name, function, threads, shared_bytes: 0, context: Arc::clone(&cuda.context) })
    }

    /// Gives each block this much dynamic shared memory, opting in to more than 48 KiB.
    pub fn with_shared_memory(self, shared_bytes: u32) -> Result<Self> {
        let limit = sys::MAX_DYNAMIC_SHARED_BYTES;
        self.context.make_current()?;
        // SAFETY: the function's module is loaded.
        let status = unsafe { sys::cuFuncSetAttribute(self.function, limit, shared_bytes as i32) };
        check(status, format_args!("give {} {shared_bytes} bytes of shared memory", self.name))?;
        Ok(Self { shared_bytes, ..self })
    }

    /// How many registers each thread is launched with.
    pub fn registers(&self) -> Result<u32> {
        let mut count = 0;
        self.context.make_current()?;
        // SAFETY: the function's module is loaded, and the driver writes only `count`.
        let status = unsafe { sys::cuFuncGetAttribute(&mut count, REGISTERS, self.function) };
        check(status, format_args!("count the registers of {}", self.name)).map(|()| count as u32)
    }

    /// # Safety
    /// The context must be current and `stream` one of its streams. `Args` must mirror the kernel's
    /// argument, and `args` and the grid must meet the contract that opens the kernel's file.
    pub unsafe fn launch<Args>(
        &self,
        stream: CUstream,
        [x, y]: [u32; 2],
        mut args: Args,
    ) -> Result<()> {
        let (mut size, argument) = (size_of::<Args>(), (&raw mut args).cast());
        let mut parameters = [argument];
        let mut extra = [BUFFER_POINTER, argument, BUFFER_SIZE, (&raw mut size).cast(), null_mut()];
        // Given a sized buffer, the driver refuses an `Args` that does not mirror the kernel's. But
        // a buffer would have to include the padding before an argument aligned to over 16 bytes.
        let (list, extra) = match align_of::<Args>() {
            ..=16 => (null_mut(), extra.as_mut_ptr()),
            _ => (parameters.as_mut_ptr(), null_mut()),
        };
        let Self { function, threads, shared_bytes, .. } = *self;
        // SAFETY: the caller vouches for the launch, and the driver copies the argument at once.
        let status = unsafe {
            sys::cuLaunchKernel(function, x, y, 1, threads, 1, 1, shared_bytes, stream, list, extra)
        };
        check(status, format_args!("launch {}", self.name))
    }
}
