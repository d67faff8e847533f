//! Streams and events.

use std::ffi::c_void;

use super::{Out, answer};
use crate::context::{Work, find};
use crate::driver::{Driver, Handle, call};
use crate::failure::{Result, Status, require};
use crate::memory::{Memory, pointer};

const NON_BLOCKING: u32 = 1;

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(out: Out<Handle>, flags: u32) -> Status {
    call("cuStreamCreate", |driver| {
        let stream = driver.new_handle();
        driver.current()?.streams.insert(stream, flags & NON_BLOCKING != 0);
        answer(out, stream)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreateWithPriority(
    out: Out<Handle>,
    flags: u32,
    _priority: i32,
) -> Status {
    cuStreamCreate(out, flags)
}

/// The stream's work stays queued, as it would go on running on a card.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    call("cuStreamDestroy", |driver| {
        let streams = &mut driver.owner(stream)?.streams;
        require!(
            streams.remove(&stream).is_some(),
            InvalidHandle,
            "the context has no such stream"
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    call("cuStreamSynchronize", |driver| driver.owner(stream)?.wait_for_stream(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Status {
    call("cuStreamWaitEvent", |driver| {
        let context = driver.owner(stream)?;
        let mark = *find(&context.events, event, "event")?;
        mark.map_or(Ok(()), |mark| context.enqueue(stream, Work::Await(mark)))
    })
}

/// As on a card, `function` must not call the driver.
#[unsafe(no_mangle)]
pub extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: extern "C" fn(*mut c_void),
    data: usize,
) -> Status {
    let job = move |_: &mut Memory| {
        function(pointer(data).cast());
        Ok(())
    };
    call("cuLaunchHostFunc", |driver| {
        driver.owner(stream)?.enqueue(stream, Work::Run(Box::new(job)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(out: Out<Handle>, _flags: u32) -> Status {
    call("cuEventCreate", |driver| {
        let event = driver.new_handle();
        driver.current()?.events.insert(event, None);
        answer(out, event)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    call("cuEventDestroy", |driver| {
        let events = &mut driver.owner(event)?.events;
        require!(events.remove(&event).is_some(), InvalidHandle, "the context has no such event");
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    call("cuEventRecord", |driver| {
        let context = driver.owner(stream)?;
        find(&context.events, event, "event")?;
        context.events.insert(event, Some(context.mark(stream)?));
        Ok(())
    })
}

/// Says whether the event has been recorded.
fn wait_for_event(driver: &mut Driver, event: Handle) -> Result<bool> {
    let context = driver.owner(event)?;
    let Some(mark) = *find(&context.events, event, "event")? else { return Ok(false) };
    context.wait(mark).map(|()| true)
}

/// Always zero, so that nothing can take the emulator's time for a card's.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) -> Status {
    call("cuEventElapsedTime", |driver| {
        let are_recorded = wait_for_event(driver, start)? && wait_for_event(driver, end)?;
        require!(are_recorded, InvalidHandle, "an event was never recorded");
        answer(out, 0.0)
    })
}
