//! The driver calls that timing needs: graphs, events, fills and copies.

use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::Result;
use sparse_dispatch::{AsDense, Cuda, DeviceBuffer};
use sparse_kernels::sys::{self, Status};

const CAPTURE_MODE_RELAXED: u32 = 2;

pub fn check(status: Status, action: &str) -> Result<()> {
    Ok(sys::check(status, action)?)
}

pub fn address<T>(buffer: &DeviceBuffer<T>) -> *mut c_void {
    buffer.as_dense().as_ptr().cast_mut().cast()
}

/// The newest CUDA that the driver supports: 13000 for 13.0.
pub fn version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: the driver writes only `version`.
    check(unsafe { sys::cuDriverGetVersion(&mut version) }, "read the driver's version")?;
    Ok(version)
}

/// Fills a buffer with what is NaN in every float type.
pub fn poison<T>(cuda: &Cuda, buffer: &DeviceBuffer<T>) -> Result<()> {
    let (start, bytes) = (address(buffer) as u64, buffer.len() * size_of::<T>());
    // SAFETY: these are the buffer's bytes, and all work on it is in this stream.
    check(unsafe { sys::cuMemsetD8Async(start, 0xff, bytes, cuda.raw_stream()) }, "fill Y")
}

/// Bytes read and written per second.
pub fn copy_bandwidth(cuda: &Cuda, bytes: usize) -> Result<f64> {
    const COPIES: usize = 4;
    let mut random = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut random);
    let (from, to) = (cuda.upload_plain(&random)?, cuda.zeros_plain::<u8>(bytes)?);
    let copy = |_| {
        let (to, from, stream) = (address(&to) as u64, address(&from) as u64, cuda.raw_stream());
        // SAFETY: both buffers hold `bytes`, and wait for the device before they are freed.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream) }, "copy")
    };
    let times = (0..7).map(|_| time(cuda, || (0..COPIES).try_for_each(copy)));
    Ok((2 * COPIES * bytes) as f64 / median(times.collect::<Result<_>>()?))
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The seconds that the second of two runs takes. The first keeps the card busy while the second is
/// queued, and undoes what the last contender left in the caches.
pub fn time(cuda: &Cuda, mut enqueue: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, end) = (Event::new()?, Event::new()?);
    enqueue()?;
    start.record(cuda)?;
    enqueue()?;
    end.record(cuda)?;
    cuda.synchronize()?;
    let mut milliseconds = 0.0;
    // SAFETY: both events are live, and the driver writes only `milliseconds`.
    check(unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.0, end.0) }, "read a time")?;
    Ok(f64::from(milliseconds) / 1e3)
}

struct Event(sys::Handle);

impl Event {
    fn new() -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: the driver writes only `event`.
        check(unsafe { sys::cuEventCreate(&mut event, 0) }, "create an event")?;
        Ok(Self(event))
    }

    fn record(&self, cuda: &Cuda) -> Result<()> {
        // SAFETY: the event and the stream are live.
        check(unsafe { sys::cuEventRecord(self.0, cuda.raw_stream()) }, "record an event")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: `new` made it, and the driver keeps it until its work is done.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// Captured work, ready to replay.
pub struct Graph {
    cuda: Cuda,
    instance: sys::Handle,
}

impl Graph {
    /// # Safety
    /// All memory that `enqueue` puts work on must outlive the graph's last replay.
    pub unsafe fn capture(cuda: &Cuda, enqueue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (stream, mut graph, mut instance) = (cuda.raw_stream(), null_mut(), null_mut());
        // SAFETY: the stream is live, and the driver writes only the two handles. The capture ends
        // even after a failure, so that the stream can be used again.
        unsafe {
            check(sys::cuStreamBeginCapture_v2(stream, CAPTURE_MODE_RELAXED), "begin a capture")?;
            let enqueued = enqueue();
            let ended = check(sys::cuStreamEndCapture(stream, &mut graph), "end a capture");
            enqueued.and(ended)?;
            let status = sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0);
            sys::cuGraphDestroy(graph);
            check(status, "instantiate a graph")?;
        }
        Ok(Self { cuda: cuda.clone(), instance })
    }

    pub fn seconds(&self) -> Result<f64> {
        let stream = self.cuda.raw_stream();
        // SAFETY: the caller of `capture` keeps the memory alive, and `time` waits for the replays.
        time(&self.cuda, || check(unsafe { sys::cuGraphLaunch(self.instance, stream) }, "replay"))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: `capture` made it.
        unsafe { sys::cuGraphExecDestroy(self.instance) };
    }
}
