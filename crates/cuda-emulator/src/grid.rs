//! Runs a launch: one block or cluster at a time, and each of its threads as a coroutine.
//!
//! A thread runs until it must wait for others. Those it wakes run next, so one warp gets as far
//! ahead of the rest as the kernel's barriers allow.

mod address_space;
mod block;
mod callbacks;
mod clock;
mod cluster;
mod deferred;
pub mod hopper;
mod interface;
mod races;

use std::ffi::c_void;
use std::sync::Mutex;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};

pub use self::callbacks::CALLBACKS;
use self::callbacks::{Activation, with_block, with_cluster};
use self::cluster::{Cluster, Located};
pub use self::interface::{Callbacks, Dim3};
use crate::failure::{Failure, Result, Status};
use crate::host_library::Entry;
use crate::launch::Shape;
use crate::memory::{Buffer, Memory, pointer};
use crate::order::Order;

const STACK_BYTES: usize = 256 * 1024;

/// Mapping a stack costs more than running most threads, so they are kept.
static SPARE_STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

/// A launch that `Function` has checked.
pub struct Launch {
    pub name: String,
    pub entry: Entry,
    pub shape: Shape,
    pub cluster: Dim3,
    /// For each thread, at the start.
    pub registers: u32,
    pub order: Order,
    pub arguments: Buffer,
    pub argument_offsets: Vec<usize>,
}

impl Launch {
    pub fn run(&self, memory: &Memory) -> Result {
        let mut stacks = SPARE_STACKS.lock().expect("a panic in a driver call aborts the process");
        let mut cluster = Cluster::new(self, memory).ok_or(Status::OutOfMemory.quietly())?;
        // SAFETY: holding `stacks` keeps other launches out, and the guard is dropped, not leaked.
        let _activation = unsafe { Activation::new(&mut cluster) };

        let start = self.arguments.range.start;
        let addresses = self.argument_offsets.iter().map(|offset| pointer(start + offset));
        let mut threads = Threads {
            entry: self.entry,
            arguments: addresses.map(|address| address.cast_const().cast()).collect(),
            suspended: (0..self.cluster.volume() * self.shape.block.volume())
                .map(|_| None)
                .collect(),
            stacks: &mut stacks,
        };
        let threads_per_block = self.shape.block.volume() as usize;
        for index in self.order.blocks(self.clusters().volume()) {
            with_cluster(|cluster| cluster.start(index));
            while let Some((rank, thread)) = with_cluster(|cluster| cluster.next_thread()) {
                threads.resume(rank * threads_per_block + thread as usize);
            }
            with_cluster(|cluster| cluster.finish()).map_err(|fault| self.explain(fault))?;
        }
        Ok(())
    }

    /// The grid, counted in clusters.
    fn clusters(&self) -> Dim3 {
        Dim3([0, 1, 2].map(|axis| self.shape.grid.0[axis] / self.cluster.0[axis]))
    }

    fn explain(&self, (block, thread, fault): Located) -> Failure {
        let Self { name, shape, order, .. } = self;
        let thread = shape.block.unravel(thread.into());
        let cause = fault.message.unwrap_or_default();
        fault.status.because(format!(
            "kernel {name}, block {block}, thread {thread}: {cause} (order: {order})"
        ))
    }
}

/// The coroutines of the running cluster.
struct Threads<'a> {
    entry: Entry,
    arguments: Vec<*const c_void>,
    suspended: Vec<Option<Coroutine<(), (), ()>>>,
    stacks: &'a mut Vec<DefaultStack>,
}

impl Threads<'_> {
    fn resume(&mut self, thread: usize) {
        let slot = &mut self.suspended[thread];
        let coroutine = slot.get_or_insert_with(|| {
            let stack = (self.stacks.pop())
                .unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("a stack can be mapped"));
            let locals = stack.limit().get()..stack.base().get();
            let (call, arguments) = (self.entry.call, self.arguments.as_ptr());
            Coroutine::with_stack(stack, move |yielder, ()| {
                with_block(|block| block.enter(yielder, locals));
                // SAFETY: `Function::host_entry` matched the parameters to these arguments, which
                // outlive the coroutine, and the kernel's own accesses are checked as it runs.
                unsafe { call(arguments) };
            })
        });
        if coroutine.resume(()) == CoroutineResult::Return(()) {
            self.stacks.extend(slot.take().map(Coroutine::into_stack));
            with_cluster(|cluster| cluster.exit_thread());
        }
    }
}

impl Drop for Threads<'_> {
    fn drop(&mut self) {
        for mut coroutine in self.suspended.drain(..).flatten() {
            // SAFETY: a kernel's frames have no destructors, and `callbacks` holds nothing that
            // needs one while it suspends.
            unsafe { coroutine.force_reset() };
            self.stacks.push(coroutine.into_stack());
        }
    }
}
