//! Creating contexts, and making them current.

use std::cell::Cell;

use super::device::check_device;
use super::{Out, answer};
use crate::context::Context;
use crate::driver::{CURRENT_CONTEXT, Driver, Handle, call};
use crate::failure::{Result, Status, require};

const MAX_NESTING: usize = 16;

thread_local! {
    /// The contexts under the current one, nearest first. It has no destructor, so it still works
    /// in those of other thread-locals.
    static COVERED: Cell<[Handle; MAX_NESTING]> = const { Cell::new([Handle::NULL; MAX_NESTING]) };
}

fn push(context: Handle) -> Result {
    let mut covered = COVERED.get();
    covered.rotate_right(1);
    require!(
        covered[0] == Handle::NULL,
        InvalidValue,
        "{MAX_NESTING} contexts were pushed and never popped"
    );
    covered[0] = CURRENT_CONTEXT.replace(context);
    COVERED.set(covered);
    Ok(())
}

fn pop() -> Handle {
    let mut covered = COVERED.get();
    let popped = CURRENT_CONTEXT.replace(std::mem::replace(&mut covered[0], Handle::NULL));
    covered.rotate_left(1);
    COVERED.set(covered);
    popped
}

fn check_exists(driver: &Driver, context: Handle) -> Result {
    require!(driver.contexts.contains_key(&context), InvalidContext, "there is no such context");
    Ok(())
}

/// Runs what is still queued, so that its faults are not lost.
fn destroy(driver: &mut Driver, context: Handle) -> Result {
    check_exists(driver, context)?;
    driver.contexts.remove(&context).map_or(Ok(()), |mut context| context.wait_for_all())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(out: Out<Handle>, device: i32) -> Status {
    call("cuDevicePrimaryCtxRetain", |driver| {
        check_device(device)?;
        answer(out, Handle::PRIMARY_CONTEXT)?;
        driver.contexts.entry(Handle::PRIMARY_CONTEXT).or_default();
        driver.primary_references += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    call("cuDevicePrimaryCtxRelease", |driver| {
        check_device(device)?;
        require!(driver.primary_references > 0, InvalidContext, "the context is not retained");
        driver.primary_references -= 1;
        if driver.primary_references > 0 {
            Ok(())
        } else {
            destroy(driver, Handle::PRIMARY_CONTEXT)
        }
    })
}

/// The flags only choose how the host waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxSetFlags_v2(device: i32, _flags: u32) -> Status {
    call("cuDevicePrimaryCtxSetFlags", |_| check_device(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxCreate_v2(out: Out<Handle>, _flags: u32, device: i32) -> Status {
    call("cuCtxCreate", |driver| {
        check_device(device)?;
        let context = driver.new_context_handle();
        answer(out, context)?;
        driver.contexts.insert(context, Context::default());
        push(context)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxDestroy_v2(context: Handle) -> Status {
    call("cuCtxDestroy", |driver| {
        require!(context != Handle::PRIMARY_CONTEXT, InvalidContext, "release a primary context");
        if CURRENT_CONTEXT.get() == context {
            pop();
        }
        destroy(driver, context)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    call("cuCtxSetCurrent", |driver| {
        if context == Handle::NULL {
            pop();
        } else {
            check_exists(driver, context)?;
            CURRENT_CONTEXT.set(context);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    call("cuCtxPushCurrent", |driver| check_exists(driver, context).and_then(|()| push(context)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPopCurrent_v2(out: Out<Handle>) -> Status {
    call("cuCtxPopCurrent", |_| {
        let popped = pop();
        require!(popped != Handle::NULL, InvalidContext, "this thread has no current context");
        if out.is_some() { answer(out, popped) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> Status {
    call("cuCtxSynchronize", |driver| driver.current()?.wait_for_all())
}
