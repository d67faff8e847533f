//! Capturing one stream's work as a graph, and replaying it.

use std::sync::{Arc, Mutex};

use super::{Out, answer};
use crate::context::{Work, find};
use crate::driver::{Handle, call};
use crate::failure::{Status, require};
use crate::memory::Memory;

/// Every mode is taken as the global one, which forbids the most.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: Handle, _mode: u32) -> Status {
    call("cuStreamBeginCapture", |driver| {
        let context = driver.owner(stream)?;
        context.check_health()?;
        find(&context.streams, stream, "stream")?;
        require!(!context.captures.contains_key(&stream), InvalidValue, "it is capturing already");
        context.captures.insert(stream, Some(Vec::new()));
        Ok(())
    })
}

/// The status is 0 for none, 1 for a capture in progress, and 2 for one that has been spoilt.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamIsCapturing(stream: Handle, out: Out<u32>) -> Status {
    call("cuStreamIsCapturing", |driver| {
        let capture = driver.owner(stream)?.captures.get(&stream);
        answer(out, capture.map_or(0, |jobs| if jobs.is_some() { 1 } else { 2 }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamEndCapture(stream: Handle, out: Out<Handle>) -> Status {
    call("cuStreamEndCapture", |driver| {
        let graph = driver.new_handle();
        let context = driver.owner(stream)?;
        let jobs = (context.captures.remove(&stream))
            .ok_or_else(|| Status::InvalidValue.because("the stream is not capturing"))?
            .ok_or_else(|| Status::NotSupported.because("a refused call spoilt the capture"))?;
        context.graphs.insert(graph, Arc::new(Mutex::new(jobs)));
        answer(out, graph)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(
    out: Out<Handle>,
    graph: Handle,
    _flags: u64,
) -> Status {
    call("cuGraphInstantiateWithFlags", |driver| {
        let instance = driver.new_handle();
        let graphs = &mut driver.owner(graph)?.graphs;
        graphs.insert(instance, Arc::clone(find(graphs, graph, "graph")?));
        answer(out, instance)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(instance: Handle, stream: Handle) -> Status {
    call("cuGraphLaunch", |driver| {
        let context = driver.owner(stream)?;
        let graph = Arc::clone(find(&context.graphs, instance, "graph")?);
        let replay = move |memory: &mut Memory| {
            let jobs = graph.lock().expect("a panic in a driver call aborts the process");
            jobs.iter().try_for_each(|job| job(memory))
        };
        context.enqueue(stream, Work::Run(Box::new(replay)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    call("cuGraphDestroy", |driver| {
        let graphs = &mut driver.owner(graph)?.graphs;
        require!(graphs.remove(&graph).is_some(), InvalidHandle, "the context has no such graph");
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(instance: Handle) -> Status {
    cuGraphDestroy(instance)
}
