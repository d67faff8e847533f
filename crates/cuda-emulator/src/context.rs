//! A context's resources, and its streams, whose work runs only when something waits for it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::driver::Handle;
use crate::failure::{Result, Status, require};
use crate::launch::Function;
use crate::memory::Memory;

/// Past this a stream starts its oldest work, as a card's full queue makes the host wait.
const MAX_QUEUED: usize = 1024;
/// The default stream and the blocking ones, which wait for each other, share one queue.
const DEFAULT_QUEUE: Handle = Handle::NULL;

/// A launch, copy, fill, free or host function.
pub type Job = Box<dyn Fn(&mut Memory) -> Result + Send>;
/// The jobs captured from one stream, in order.
pub type Graph = Arc<Mutex<Vec<Job>>>;

pub enum Work {
    Run(Job),
    Await(Mark),
}

/// Everything put in a queue up to some moment.
#[derive(Clone, Copy)]
pub struct Mark {
    queue: Handle,
    ticket: u64,
}

#[derive(Default)]
pub struct Context {
    pub memory: Memory,
    /// The allocations from the device's pool. A card reports no context for them.
    pub pooled: Vec<usize>,
    /// Each module's functions.
    pub modules: BTreeMap<Handle, Vec<Handle>>,
    pub functions: BTreeMap<Handle, Function>,
    /// Whether each stream is non-blocking.
    pub streams: BTreeMap<Handle, bool>,
    pub events: BTreeMap<Handle, Option<Mark>>,
    /// Graphs and their instances alike.
    pub graphs: BTreeMap<Handle, Graph>,
    /// What each capturing stream has been given, or `None` once a forbidden call has spoilt it.
    pub captures: BTreeMap<Handle, Option<Vec<Job>>>,
    queues: BTreeMap<Handle, VecDeque<(u64, Work)>>,
    tickets: u64,
    /// As on a card, a fault fails all later work, so an ignored error cannot hide it.
    fault: Option<Status>,
}

impl Context {
    pub fn check_health(&self) -> Result {
        self.fault.map_or(Ok(()), |status| Err(status.quietly()))
    }

    /// Refuses what the driver's global capture mode does, which spoils the capture.
    pub fn forbid_in_capture(&mut self, action: &str) -> Result {
        self.captures.values_mut().for_each(|jobs| *jobs = None);
        require!(self.captures.is_empty(), NotSupported, "a graph cannot capture {action}");
        Ok(())
    }

    /// The present end of `stream`.
    pub fn mark(&self, stream: Handle) -> Result<Mark> {
        let is_default = stream.context() == Handle::NULL;
        let non_blocking = !is_default && *find(&self.streams, stream, "stream")?;
        Ok(Mark { queue: if non_blocking { stream } else { DEFAULT_QUEUE }, ticket: self.tickets })
    }

    pub fn enqueue(&mut self, stream: Handle, work: Work) -> Result {
        self.check_health()?;
        if let Some(capture) = self.captures.get_mut(&stream) {
            let (Some(jobs), Work::Run(job)) = (capture, work) else {
                return self.forbid_in_capture("a wait for an event, or work after a refused call");
            };
            jobs.push(job);
            return Ok(());
        }
        let queue = self.mark(stream)?.queue;
        self.tickets += 1;
        let waiting = self.queues.entry(queue).or_default();
        waiting.push_back((self.tickets, work));
        if waiting.len() > MAX_QUEUED {
            let ticket = waiting[0].0;
            self.wait(Mark { queue, ticket })?;
        }
        Ok(())
    }

    /// Runs the work before `mark`, and only what that work waits for.
    pub fn wait(&mut self, mark: Mark) -> Result {
        self.check_health()?;
        while let Some(queue) = self.queues.get_mut(&mark.queue)
            && let Some((_, work)) = queue.pop_front_if(|(ticket, _)| *ticket <= mark.ticket)
        {
            match work {
                Work::Await(other) => self.wait(other)?,
                Work::Run(job) => {
                    job(&mut self.memory)
                        .inspect_err(|failure| self.fault = Some(failure.status))?;
                }
            }
        }
        Ok(())
    }

    pub fn wait_for_stream(&mut self, stream: Handle) -> Result {
        if self.captures.contains_key(&stream) {
            self.forbid_in_capture("a wait for its stream")?;
        }
        self.wait(self.mark(stream)?)
    }

    /// Runs the newest stream first, so that a missing dependency between streams shows.
    pub fn wait_for_all(&mut self) -> Result {
        self.check_health()?;
        self.forbid_in_capture("a wait for the device")?;
        while let Some((&queue, _)) = self.queues.last_key_value() {
            self.wait(Mark { queue, ticket: self.tickets })?;
            self.queues.remove(&queue);
        }
        Ok(())
    }
}

pub fn find<'a, T>(table: &'a BTreeMap<Handle, T>, handle: Handle, kind: &str) -> Result<&'a T> {
    let unknown = || Status::InvalidHandle.because(format!("the context has no such {kind}"));
    table.get(&handle).ok_or_else(unknown)
}
