//! What all handles on one GPU share: its primary context, one stream and the loaded fatbins.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::error::{check, describe};
use super::sys::{self, CUdeviceptr, CUstream, Handle, Status};
use super::{CudaError, Device, Module, Result};
use crate::DeviceInfo;

// Values of cuda.h's enums.
const STREAM_NON_BLOCKING: u32 = 1;
const MULTIPROCESSOR_COUNT: u32 = 16;
const L2_CACHE_SIZE: u32 = 38;
const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;

/// There is one per GPU, so that all safe work on it is in one stream and cannot race.
#[derive(Debug)]
pub(crate) struct Context {
    pub device: Device,
    pub info: DeviceInfo,
    pub stream: CUstream,
    raw_device: i32,
    pub raw: Handle,
    modules: Mutex<BTreeMap<&'static str, Handle>>,
    /// Allocations whose owners are gone, but which a capture kept from being freed.
    dropped: Mutex<Vec<CUdeviceptr>>,
}

// SAFETY: the driver lets any thread use its handles, and they do not change after `create`.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn get(ordinal: usize) -> Result<Arc<Self>> {
        static LIVE: Mutex<BTreeMap<usize, Weak<Context>>> = Mutex::new(BTreeMap::new());
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(context) = live.get(&ordinal).and_then(Weak::upgrade) {
            context.make_current()?;
            return Ok(context);
        }
        let context = Arc::new(Self::create(ordinal)?);
        live.insert(ordinal, Arc::downgrade(&context));
        Ok(context)
    }

    fn create(ordinal: usize) -> Result<Self> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(CudaError::NoDevice { ordinal, count });
        }
        let (mut raw_device, mut raw) = (0, null_mut());
        // SAFETY: the driver writes only `raw_device`.
        check(unsafe { sys::cuDeviceGet(&mut raw_device, ordinal as i32) }, "open the device")?;
        let info = read_info(raw_device)?;
        // SAFETY: the driver writes only `raw`. `drop` releases the context.
        let status = unsafe { sys::cuDevicePrimaryCtxRetain(&mut raw, raw_device) };
        check(status, "open the context")?;
        let (device, modules, dropped) = (Device { ordinal }, Mutex::default(), Mutex::default());
        let mut context =
            Self { device, info, stream: null_mut(), raw_device, raw, modules, dropped };
        context.make_current()?;
        // SAFETY: the driver writes only the stream. `drop` destroys it.
        let status = unsafe { sys::cuStreamCreate(&mut context.stream, STREAM_NON_BLOCKING) };
        check(status, "create a stream")?;
        Ok(context)
    }

    /// Must precede each use of the driver, since the caller may be on a new thread.
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: `create` retained the context, and only `drop` releases it.
        check(unsafe { sys::cuCtxSetCurrent(self.raw) }, "make the context current")
    }

    /// Waits for every stream, the caller's own included, so that anything can then be freed.
    /// It fails if the context is lost or a graph is being captured, and nothing can be freed then.
    #[must_use]
    fn drain(&self) -> bool {
        // SAFETY: takes no arguments.
        self.make_current().is_ok() && unsafe { sys::cuCtxSynchronize() } == Status::SUCCESS
    }

    /// Frees an allocation now, or if a graph is being captured, along with the next one.
    ///
    /// # Safety
    /// It is this context's, and no more work will be put on it.
    pub unsafe fn free(&self, address: CUdeviceptr) {
        self.dropped.lock().unwrap_or_else(PoisonError::into_inner).push(address);
        self.free_dropped();
    }

    /// Returns whether it freed anything.
    pub fn free_dropped(&self) -> bool {
        let mut dropped = self.dropped.lock().unwrap_or_else(PoisonError::into_inner);
        // A launch outlives its borrows, and the driver does not promise that freeing waits.
        if dropped.is_empty() || !self.drain() {
            return false;
        }
        let (before, refusal) = (dropped.len(), sys::Status::STREAM_CAPTURE_UNSUPPORTED);
        // Another thread may have begun a capture since the wait.
        // SAFETY: the caller of `free` gave each up before the wait, so no work on it is left.
        dropped.retain(|&address| unsafe { sys::cuMemFree_v2(address) } == refusal);
        dropped.len() < before
    }

    /// Finds an entry point, loading its module on first use. It lives as long as `self`.
    pub fn function(&self, code: &Module, name: &str) -> Result<Handle> {
        self.make_current()?;
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let module = match modules.entry(code.name) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(missing) => *missing.insert(self.load(code)?),
        };
        let c_name = CString::new(name).expect("the catalogue's names hold no NUL");
        let mut function = null_mut();
        // SAFETY: the module stays loaded until `drop`, and the driver writes only `function`.
        let status = unsafe { sys::cuModuleGetFunction(&mut function, module, c_name.as_ptr()) };
        check(status, format_args!("find the kernel {name}"))?;
        Ok(function)
    }

    fn load(&self, code: &Module) -> Result<Handle> {
        let mut module = null_mut();
        // SAFETY: the build script made the image with nvcc, and the driver writes only `module`.
        let status = unsafe { sys::cuModuleLoadData(&mut module, code.image.0.as_ptr().cast()) };
        if status == Status::NO_BINARY_FOR_GPU {
            let (major, minor) = self.info.compute_capability;
            let name = self.info.name.clone();
            return Err(CudaError::UnsupportedDevice { name, major, minor });
        }
        check(status, format_args!("load the {} kernels", code.name))?;
        Ok(module)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.free_dropped();
        let is_idle = self.drain();
        let modules = self.modules.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every user of these handles held an `Arc` of `self`. No module goes while work
        // may be left, and the driver keeps a stream until its work has ended.
        unsafe {
            for &module in modules.values().filter(|_| is_idle) {
                sys::cuModuleUnload(module);
            }
            if !self.stream.is_null() {
                sys::cuStreamDestroy_v2(self.stream);
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.raw_device);
        }
    }
}

pub(crate) fn device_count() -> Result<usize> {
    sys::LIBRARY.as_ref().map_err(|error| CudaError::NoDriver { reason: error.to_string() })?;
    // SAFETY: may be called any number of times, from any thread.
    match unsafe { sys::cuInit(0) } {
        Status::SUCCESS => {}
        Status::NO_DEVICE => return Ok(0),
        status => return Err(CudaError::NoDriver { reason: describe(status) }),
    }
    let mut count = 0;
    // SAFETY: the driver writes only `count`.
    check(unsafe { sys::cuDeviceGetCount(&mut count) }, "count the devices")?;
    Ok(count as usize)
}

fn read_info(device: i32) -> Result<DeviceInfo> {
    let mut name = [0u8; 256];
    // SAFETY: the driver writes at most the length it is given.
    let status = unsafe { sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) };
    check(status, "read the device's name")?;
    let read = |attribute| {
        let mut value = 0;
        // SAFETY: the driver writes only `value`.
        let status = unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) };
        check(status, format_args!("read device attribute {attribute}")).map(|()| value as u32)
    };
    Ok(DeviceInfo {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        compute_capability: (read(COMPUTE_CAPABILITY_MAJOR)?, read(COMPUTE_CAPABILITY_MINOR)?),
        multiprocessors: read(MULTIPROCESSOR_COUNT)? as usize,
        shared_memory_per_block: read(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
        l2_bytes: read(L2_CACHE_SIZE)? as usize,
    })
}
