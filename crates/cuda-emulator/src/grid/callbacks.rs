//! The functions that a running kernel calls, each on its thread's own stack.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::address_space::Access;
use super::block::Block;
use super::cluster::Cluster;
use super::interface::{Apply, Callbacks, Coordinate, Dim3, Instruction, Space, Team, Work};
use crate::failure::{Failure, Status};
use crate::memory;

pub static CALLBACKS: Callbacks = Callbacks {
    access,
    coordinate,
    thread,
    dynamic_shared,
    meet,
    poll,
    order_accesses,
    enqueue,
    commit,
    wait,
    poison,
    fault,
};

static ACTIVE: AtomicPtr<Cluster> = AtomicPtr::new(ptr::null_mut());

/// While it lives, [`with_cluster`] reaches a cluster.
pub struct Activation<'a>(PhantomData<&'a mut ()>);

impl<'a> Activation<'a> {
    /// # Safety
    /// No other may exist, and it must be dropped.
    pub unsafe fn new(cluster: &'a mut Cluster) -> Self {
        ACTIVE.store(ptr::from_mut(cluster).cast(), Ordering::Relaxed);
        Self(PhantomData)
    }
}

impl Drop for Activation<'_> {
    fn drop(&mut self) {
        ACTIVE.store(ptr::null_mut(), Ordering::Relaxed);
    }
}

/// Lends out the active cluster. `body` must neither suspend nor call into the kernel.
#[inline]
pub(super) fn with_cluster<T>(body: impl FnOnce(&mut Cluster) -> T) -> T {
    // SAFETY: the `Activation` holds the cluster's only borrow. Only the launching host thread gets
    // here, and no `body` under `grid` leads to another call.
    body(unsafe { ACTIVE.load(Ordering::Relaxed).as_mut() }.expect("a launch is running"))
}

/// The same for its running block.
#[inline]
pub(super) fn with_block<T>(body: impl FnOnce(&mut Block) -> T) -> T {
    with_cluster(|cluster| body(cluster.block()))
}

#[inline]
pub(super) fn suspend() {
    let yielder = with_block(|block| block.yielder());
    // SAFETY: `Block::enter` recorded the running coroutine's yielder, which lasts as long as it.
    unsafe { &*yielder }.suspend(());
}

#[cold]
pub(super) fn stop(fault: Failure) -> ! {
    with_cluster(|cluster| cluster.fail(fault));
    suspend();
    unreachable!("a thread that faulted is never resumed");
}

extern "C" fn access(address: usize, size: usize, alignment: usize, space: Space, is_store: bool) {
    let access = Access { address, size, alignment, space, is_store };
    with_cluster(|cluster| cluster.access(access)).unwrap_or_else(|fault| stop(fault));
}

extern "C" fn order_accesses() {
    with_cluster(|cluster| cluster.clock.order_block(cluster.rank));
}

extern "C" fn coordinate(which: Coordinate) -> Dim3 {
    with_block(|block| block.coordinate(which))
}

extern "C" fn thread() -> u32 {
    with_block(|block| block.thread)
}

extern "C" fn dynamic_shared() -> usize {
    with_block(|block| block.address_space.dynamic_shared().start)
}

unsafe extern "C" fn meet(
    instruction: &Instruction,
    team: Team,
    operand: *mut c_void,
    apply: Apply,
) {
    let gathering = with_cluster(|cluster| cluster.arrive(instruction, team, operand))
        .unwrap_or_else(|fault| stop(fault));
    if let (Some(gathering), Some(apply)) = (gathering, apply) {
        with_block(|block| block.is_applying = true);
        // SAFETY: every member is in this function for the same instruction, so each operand is
        // alive and has the type that `apply` expects.
        unsafe { apply(gathering.operands, gathering.team) };
        with_block(|block| block.is_applying = false);
    }
    suspend();
}

extern "C" fn poll() {
    if with_block(|block| block.poll()).unwrap_or_else(|fault| stop(fault)) {
        suspend();
    }
}

extern "C" fn enqueue(queue: u32, work: &Work) {
    with_block(|block| block.queue(queue).push(*work));
}

extern "C" fn commit(queue: u32) {
    with_block(|block| block.queue(queue).commit());
}

extern "C" fn wait(queue: u32, pending: u32) {
    while let Some(work) = with_block(|block| block.queue(queue).pop_due(pending)) {
        // SAFETY: `emulator::defer` paired the function with its trivially copyable state.
        unsafe { (work.run)(work.state.as_ptr().cast()) };
    }
}

unsafe extern "C" fn poison(address: usize, size: usize) {
    // SAFETY: a model passes its own variable, or memory that it has checked.
    unsafe { memory::poison(address..address + size) };
}

unsafe extern "C" fn fault(message: *const c_char, is_misalignment: bool) -> ! {
    let status = if is_misalignment { Status::MisalignedAddress } else { Status::LaunchFailed };
    // SAFETY: `host/runtime.cpp` passes what `snprintf` wrote.
    let fault = status.because(unsafe { CStr::from_ptr(message) }.to_string_lossy());
    stop(fault)
}
