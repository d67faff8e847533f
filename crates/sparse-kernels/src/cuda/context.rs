//! What all handles on one GPU share: its primary context, one stream and the loaded fatbins.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::driver::{self, CUdevice_attribute, Status};
use super::error::{check, describe};
use super::launch::Family;
use super::{CudaError, Device, Result};
use crate::DeviceInfo;

/// There is one per GPU, so that all safe work on it is in one stream and cannot race.
#[derive(Debug)]
pub(crate) struct Context {
    pub device: Device,
    pub info: DeviceInfo,
    pub stream: driver::CUstream,
    raw_device: driver::CUdevice,
    raw: driver::CUcontext,
    modules: Mutex<BTreeMap<&'static str, driver::CUmodule>>,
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
        check(unsafe { driver::cuDeviceGet(&mut raw_device, ordinal as i32) }, "open the device")?;
        let info = read_info(raw_device)?;
        // SAFETY: the driver writes only `raw`. `drop` releases the context.
        let status = unsafe { driver::cuDevicePrimaryCtxRetain(&mut raw, raw_device) };
        check(status, "open the context")?;
        let (device, modules) = (Device { ordinal }, Mutex::default());
        let mut context = Self { device, info, stream: null_mut(), raw_device, raw, modules };
        context.make_current()?;
        let flags = driver::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the driver writes only the stream. `drop` destroys it.
        check(unsafe { driver::cuStreamCreate(&mut context.stream, flags) }, "create a stream")?;
        Ok(context)
    }

    /// Must precede each use of the driver, since the caller may be on a new thread.
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: `create` retained the context, and only `drop` releases it.
        check(unsafe { driver::cuCtxSetCurrent(self.raw) }, "make the context current")
    }

    /// Waits for every stream, the caller's own included, so that anything can then be freed.
    /// It fails if the context is lost or a graph is being captured, and nothing can be freed then.
    #[must_use]
    pub fn drain(&self) -> bool {
        // SAFETY: takes no arguments.
        self.make_current().is_ok() && unsafe { driver::cuCtxSynchronize() } == Status::SUCCESS
    }

    /// Finds an entry point, loading its family on first use. It lives as long as `self`.
    pub fn function(&self, family: &Family, name: &str) -> Result<driver::CUfunction> {
        self.make_current()?;
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let module = match modules.entry(family.name) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(missing) => *missing.insert(self.load(family)?),
        };
        let c_name = CString::new(name).expect("the catalogue's names hold no NUL");
        let mut function = null_mut();
        // SAFETY: the module stays loaded until `drop`, and the driver writes only `function`.
        let status = unsafe { driver::cuModuleGetFunction(&mut function, module, c_name.as_ptr()) };
        check(status, format_args!("find the kernel {name}"))?;
        Ok(function)
    }

    fn load(&self, family: &Family) -> Result<driver::CUmodule> {
        let mut module = null_mut();
        // SAFETY: the build script made the image with nvcc, and the driver writes only `module`.
        let status =
            unsafe { driver::cuModuleLoadData(&mut module, family.image.0.as_ptr().cast()) };
        if status == Status::NO_BINARY_FOR_GPU {
            let (major, minor) = self.info.compute_capability;
            return Err(CudaError::UnsupportedDevice {
                name: self.info.name.clone(),
                major,
                minor,
            });
        }
        check(status, format_args!("load the {} kernels", family.name))?;
        Ok(module)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let is_idle = self.drain();
        let modules = self.modules.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every user of these handles held an `Arc` of `self`. No module goes while work
        // may be left, and the driver keeps a stream until its work has ended.
        unsafe {
            for &module in modules.values().filter(|_| is_idle) {
                driver::cuModuleUnload(module);
            }
            if !self.stream.is_null() {
                driver::cuStreamDestroy_v2(self.stream);
            }
            driver::cuDevicePrimaryCtxRelease_v2(self.raw_device);
        }
    }
}

pub(crate) fn device_count() -> Result<usize> {
    // SAFETY: may be called any number of times, from any thread.
    match unsafe { driver::cuInit(0) } {
        Status::SUCCESS => {}
        Status::NO_DEVICE => return Ok(0),
        status => return Err(CudaError::NoDriver { reason: describe(status) }),
    }
    let mut count = 0;
    // SAFETY: the driver writes only `count`.
    check(unsafe { driver::cuDeviceGetCount(&mut count) }, "count the devices")?;
    Ok(count as usize)
}

fn read_info(device: driver::CUdevice) -> Result<DeviceInfo> {
    use CUdevice_attribute::*;

    let mut name = [0u8; 256];
    // SAFETY: the driver writes at most the length it is given.
    let status = unsafe { driver::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) };
    check(status, "read the device's name")?;
    let read = |attribute| {
        let mut value = 0;
        // SAFETY: the driver writes only `value`.
        let status = unsafe { driver::cuDeviceGetAttribute(&mut value, attribute, device) };
        check(status, format_args!("read {attribute:?}")).map(|()| value as u32)
    };
    Ok(DeviceInfo {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        compute_capability: (
            read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        multiprocessors: read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        shared_memory_per_block: read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            as usize,
        l2_bytes: read(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
    })
}
