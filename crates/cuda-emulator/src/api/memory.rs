//! Allocations, copies and fills. Host and device addresses are both plain numbers here.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::{Out, answer};
use crate::context::{Context, Work};
use crate::controls;
use crate::driver::{Handle, call};
use crate::failure::{Result, Status, require};
use crate::memory::{Memory, pointer};

fn allocate(context: &mut Context, out: Out<usize>, size: usize, is_pooled: bool) -> Result {
    context.check_health()?;
    context.forbid_in_capture("an allocation")?;
    if controls::allocation_must_fail() {
        return Err(Status::OutOfMemory.quietly());
    }
    let address = context.memory.allocate(size)?;
    context.pooled.retain(|&freed| freed != address);
    context.pooled.extend(is_pooled.then_some(address));
    answer(out, address)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(out: Out<usize>, size: usize) -> Status {
    call("cuMemAlloc", |driver| allocate(driver.current()?, out, size, false))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocAsync(out: Out<usize>, size: usize, stream: Handle) -> Status {
    call("cuMemAllocAsync", |driver| {
        let context = driver.current()?;
        context.mark(stream)?;
        allocate(context, out, size, true)
    })
}

/// As on a card, this waits for all work, which may be using the memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: usize) -> Status {
    call("cuMemFree", |driver| {
        let context = driver.current()?;
        if address == 0 {
            return Ok(());
        }
        context.wait_for_all().and(context.memory.free(address))
    })
}

/// Knows `CONTEXT`, `DEVICE_ORDINAL`, `RANGE_START_ADDR` and `RANGE_SIZE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuPointerGetAttribute(
    out: *mut c_void,
    attribute: u32,
    address: usize,
) -> Status {
    // SAFETY: `cuda.h` asks the caller for room for the attribute's type, which each arm gives.
    let write = |value: u64| answer(unsafe { out.cast::<MaybeUninit<_>>().as_mut() }, value);
    call("cuPointerGetAttribute", |driver| {
        let mut contexts = driver.contexts.iter();
        let found =
            contexts.find_map(|(handle, own)| Some((handle, own, own.memory.find(address, 1)?)));
        let (handle, context, range) = found.ok_or(Status::InvalidValue.quietly())?;
        match attribute {
            1 => write(if context.pooled.contains(&range.start) { 0 } else { handle.0 }),
            // SAFETY: as above.
            9 => answer(unsafe { out.cast::<MaybeUninit<i32>>().as_mut() }, 0),
            11 => write(range.start as u64),
            12 => write(range.len() as u64),
            _ => Err(Status::NotSupported.because(format!("attribute {attribute} has no model"))),
        }
    })
}

/// One end of a copy.
#[derive(Clone, Copy)]
enum End {
    Host(usize),
    Device(usize),
}

impl End {
    fn checked(self, memory: &Memory, size: usize) -> Result<*mut u8> {
        match self {
            Self::Host(0) if size > 0 => {
                Err(Status::InvalidValue.because("the host pointer is null"))
            }
            Self::Host(address) => Ok(pointer(address)),
            Self::Device(address) => memory.check(address, size).map(|()| pointer(address)),
        }
    }
}

/// Queues a copy on `stream`. Without one, it goes on the default stream, and the host waits if
/// one end is its own.
///
/// # Safety
/// A host end must stay valid for `size` bytes until the copy has been waited for.
unsafe fn copy(name: &str, to: End, from: End, size: usize, stream: Option<Handle>) -> Status {
    call(name, |driver| {
        let context = driver.current()?;
        to.checked(&context.memory, size)?;
        from.checked(&context.memory, size)?;
        let job = move |memory: &mut Memory| {
            let (to, from) = (to.checked(memory, size)?, from.checked(memory, size)?);
            // SAFETY: the device ends were just checked, and the caller vouches for a host end.
            unsafe { to.copy_from(from, size) };
            Ok(())
        };
        context.enqueue(stream.unwrap_or(Handle::NULL), Work::Run(Box::new(job)))?;
        let is_asynchronous =
            stream.is_some() || matches!((to, from), (End::Device(_), End::Device(_)));
        if is_asynchronous { Ok(()) } else { context.wait_for_stream(Handle::NULL) }
    })
}

macro_rules! copies {
    ($($plain:ident, $on_stream:ident: $to:ident <- $from:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $plain(to: usize, from: usize, size: usize) -> Status {
            // SAFETY: `cuda.h` asks the same of the caller.
            unsafe { copy(stringify!($plain), End::$to(to), End::$from(from), size, None) }
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $on_stream(
            to: usize,
            from: usize,
            size: usize,
            stream: Handle,
        ) -> Status {
            let (to, from) = (End::$to(to), End::$from(from));
            // SAFETY: `cuda.h` asks the same of the caller.
            unsafe { copy(stringify!($on_stream), to, from, size, Some(stream)) }
        }
    )*};
}

copies! {
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2: Device <- Host;
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2: Host <- Device;
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2: Device <- Device;
}

fn fill<T: Copy + Send + 'static>(
    name: &str,
    address: usize,
    value: T,
    count: usize,
    stream: Handle,
) -> Status {
    call(name, |driver| {
        let context = driver.current()?;
        let (width, size) = (size_of::<T>(), size_of::<T>().saturating_mul(count));
        require!(
            address.is_multiple_of(width),
            InvalidValue,
            "{address:#x} is not a multiple of {width}"
        );
        context.memory.check(address, size)?;
        let job = move |memory: &mut Memory| {
            memory.check(address, size)?;
            for index in 0..count {
                // SAFETY: the range was just checked, and its alignment before that.
                unsafe { pointer(address).cast::<T>().add(index).write(value) };
            }
            Ok(())
        };
        context.enqueue(stream, Work::Run(Box::new(job)))
    })
}

macro_rules! fills {
    ($($plain:ident, $on_stream:ident: $element:ty;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $plain(address: usize, value: $element, count: usize) -> Status {
            fill(stringify!($plain), address, value, count, Handle::NULL)
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $on_stream(
            address: usize,
            value: $element,
            count: usize,
            stream: Handle,
        ) -> Status {
            fill(stringify!($on_stream), address, value, count, stream)
        }
    )*};
}

fills! {
    cuMemsetD8_v2, cuMemsetD8Async: u8;
    cuMemsetD32_v2, cuMemsetD32Async: u32;
}
