//! Start-up, error texts and the one emulated device.

use std::ffi::{CStr, c_char};

use super::{Out, answer};
use crate::Architecture;
use crate::architecture::*;
use crate::driver::{self, call};
use crate::failure::{self, Result, Status, require};

const DRIVER_VERSION: i32 = 13000;

pub fn check_device(device: i32) -> Result {
    if device == 0 { Ok(()) } else { Err(Status::InvalidDevice.quietly()) }
}

/// Answers a call that needs no `cuInit`.
fn answer_early<T>(out: Out<T>, value: Option<T>) -> Status {
    let is_written = value.is_some_and(|value| answer(out, value).is_ok());
    if is_written { Status::Success } else { Status::InvalidValue }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> Status {
    driver::initialise()
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(out: Out<i32>) -> Status {
    answer_early(out, Some(DRIVER_VERSION))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGetErrorString(code: u32, out: Out<*const c_char>) -> Status {
    answer_early(out, failure::describe(code).map(CStr::as_ptr))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetCount(out: Out<i32>) -> Status {
    call("cuDeviceGetCount", |_| answer(out, 1))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(out: Out<i32>, ordinal: i32) -> Status {
    call("cuDeviceGet", |_| check_device(ordinal).and_then(|()| answer(out, ordinal)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetName(out: *mut u8, capacity: i32, device: i32) -> Status {
    call("cuDeviceGetName", |driver| {
        check_device(device)?;
        require!(!out.is_null() && capacity > 0, InvalidValue, "there is no room for the name");
        let mut name = format!("emulated {}", driver.architecture).into_bytes();
        name.truncate(capacity as usize - 1);
        name.push(0);
        // SAFETY: the caller gave `capacity` bytes, and `name` is no longer.
        unsafe { out.copy_from_nonoverlapping(name.as_ptr(), name.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(out: Out<u32>, attribute: u32, device: i32) -> Status {
    call("cuDeviceGetAttribute", |driver| {
        check_device(device)?;
        let unknown =
            || Status::InvalidValue.because(format!("attribute {attribute} is not emulated"));
        answer(out, device_attribute(attribute, driver.architecture).ok_or_else(unknown)?)
    })
}

/// The comments give each `CUdevice_attribute`.
fn device_attribute(attribute: u32, architecture: Architecture) -> Option<u32> {
    let max_shared = architecture.max_shared_bytes();
    Some(match attribute {
        1 => MAX_THREADS_PER_BLOCK,
        2..=4 => MAX_BLOCK[attribute as usize - 2], // MAX_BLOCK_DIM_X to Z
        5..=7 => MAX_GRID[attribute as usize - 5],  // MAX_GRID_DIM_X to Z
        8 => DEFAULT_SHARED_BYTES,                  // MAX_SHARED_MEMORY_PER_BLOCK
        10 => WARP_SIZE,
        12 | 82 => REGISTERS_PER_BLOCK, // MAX_REGISTERS_PER_BLOCK, and PER_MULTIPROCESSOR
        13 | 36 | 37 => 0,              // Clock rates and bus width: it has no speed.
        16 => MULTIPROCESSORS,
        38 => architecture.l2_bytes(),
        39 => 2048,                               // MAX_THREADS_PER_MULTIPROCESSOR
        41 | 115 => 1,                            // UNIFIED_ADDRESSING, MEMORY_POOLS_SUPPORTED
        75 => architecture.version() / 10,        // COMPUTE_CAPABILITY_MAJOR
        76 => architecture.version() % 10,        // COMPUTE_CAPABILITY_MINOR
        81 => max_shared + RESERVED_SHARED_BYTES, // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        97 => max_shared,                         // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        106 => 32,                                // MAX_BLOCKS_PER_MULTIPROCESSOR
        111 => RESERVED_SHARED_BYTES,
        _ => return None,
    })
}
