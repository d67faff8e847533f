//! The models of Hopper's instructions, behind the table that `host/hopper.h` mirrors.
//!
//! A copy or product takes effect as it is issued. What makes it asynchronous is that any use of
//! its memory or registers is a fault, until the user is ordered after the wait that covers it.

mod barriers;
mod bulk_copy;
mod mbarrier;
mod product;
mod registers;
mod tile;
mod waits;
mod wgmma;
mod window;

use std::ops::Range;
use std::ptr;

pub use self::barriers::ClusterBarrier;
use self::barriers::{NamedBarrier, RegisterPool};
use self::mbarrier::Mbarrier;
use self::product::Operands;
pub use self::registers::Registers;
pub use self::waits::Wait;
use self::wgmma::Warpgroup;
pub use self::window::Window;
use super::block::Gathering;
use super::callbacks::{stop, suspend, with_cluster};
use super::cluster::Cluster;
use super::interface::{Instruction, Team};
use crate::architecture::{WARP_SIZE, WARPGROUP_SIZE};
use crate::failure::Result;

/// What a block's Hopper instructions share.
#[derive(Default)]
pub struct State {
    mbarriers: Vec<Mbarrier>,
    named_barriers: Vec<NamedBarrier>,
    pool: RegisterPool,
    warpgroups: Vec<Warpgroup>,
}

#[repr(C)]
struct Place {
    rank: u32,
    size: u32,
    id: u32,
    count: u32,
}

/// `emulator::hopper::Driver`.
#[repr(C)]
pub struct Callbacks {
    shared_address: extern "C" fn(usize) -> u32,
    ticks: extern "C" fn() -> u64,
    cluster_place: extern "C" fn() -> Place,
    cluster_arrive: extern "C" fn(bool),
    cluster_wait: extern "C" fn(),
    named_barrier: extern "C" fn(&Instruction, u32, u32, bool),
    set_registers: extern "C" fn(&Instruction, u32, bool),
    mbarrier_init: extern "C" fn(u32, u32),
    mbarrier_init_fence: extern "C" fn(),
    mbarrier_arrive: extern "C" fn(u32, u32, u32),
    mbarrier_try_wait: extern "C" fn(&Instruction, u32, u32) -> bool,
    bulk_load: extern "C" fn(u32, usize, u32, u32, u32),
    tensor_load: extern "C" fn(u32, usize, i32, i32, u32, u32),
    check_tensor_map: extern "C" fn(usize),
    fence_proxy_async: extern "C" fn(),
    wgmma_fence: extern "C" fn(&Instruction),
    wgmma: extern "C" fn(&Instruction, &Operands),
    wgmma_commit: extern "C" fn(&Instruction),
    wgmma_wait: extern "C" fn(&Instruction, u32),
}

pub static CALLBACKS: Callbacks = Callbacks {
    shared_address,
    ticks,
    cluster_place,
    cluster_arrive,
    cluster_wait,
    named_barrier,
    set_registers,
    mbarrier_init,
    mbarrier_init_fence,
    mbarrier_arrive,
    mbarrier_try_wait,
    bulk_load,
    tensor_load,
    check_tensor_map,
    fence_proxy_async,
    wgmma_fence,
    wgmma,
    wgmma_commit,
    wgmma_wait,
};

/// Runs an instruction of one thread.
fn run<T>(model: impl FnOnce(&mut Cluster) -> Result<T>) -> T {
    with_cluster(model).unwrap_or_else(|fault| stop(fault))
}

/// Runs an instruction once `size` threads have reached it. They then go on, unless `model` parks
/// them. It orders each of their warps, but not one warp with another.
fn run_together<Operand>(
    instruction: &Instruction,
    (size, operand): (u32, &Operand),
    model: impl FnOnce(&mut Cluster, Range<u32>, &[&Operand]) -> Result<Option<Wait>>,
) {
    run(|cluster| {
        let (team, operand) = (Team { size, mask: u32::MAX }, ptr::from_ref(operand).cast_mut());
        let gathering = cluster.block().gather(instruction, team, operand.cast())?;
        let Some(Gathering { first, operands, .. }) = gathering else { return Ok(()) };
        let threads = first..first + size;
        let warps = cluster.block().agents.warps_of(threads.clone());
        warps.for_each(|warp| cluster.clock.order_warp(warp));
        // SAFETY: every member is in this function for the same instruction, so each operand is
        // alive and has this type. The block's list of them changes only in `gather`.
        let operands = unsafe { std::slice::from_raw_parts(operands.cast(), size as usize) };
        match model(cluster, threads.clone(), operands)? {
            Some(wait) => cluster.block().park(threads, wait),
            None => cluster.block().wake(threads),
        }
        Ok(())
    });
    suspend();
}

extern "C" fn shared_address(pointer: usize) -> u32 {
    run(|cluster| cluster.shared_address(pointer))
}

extern "C" fn ticks() -> u64 {
    with_cluster(|cluster| cluster.clock.event(cluster.warp()).time.into())
}

extern "C" fn cluster_place() -> Place {
    with_cluster(|cluster| Place {
        rank: cluster.rank as u32,
        size: cluster.blocks.len() as u32,
        id: cluster.index.0[0],
        count: cluster.launch.clusters().0[0],
    })
}

extern "C" fn cluster_arrive(releases: bool) {
    run(|cluster| cluster.arrive_at_cluster_barrier(releases));
}

extern "C" fn cluster_wait() {
    while !run(|cluster| cluster.pass_cluster_barrier()) {
        suspend();
    }
}

extern "C" fn named_barrier(instruction: &Instruction, id: u32, count: u32, waits: bool) {
    run_together(instruction, (WARP_SIZE, &(id, count)), |cluster, _, lanes| {
        cluster.arrive_at_named_barrier(instruction, lanes, waits)
    });
}

extern "C" fn set_registers(instruction: &Instruction, count: u32, is_increase: bool) {
    run_together(instruction, (WARPGROUP_SIZE, &()), |cluster, threads, _| {
        cluster.set_registers(instruction, threads.start, count, is_increase)
    });
}

extern "C" fn mbarrier_init(barrier: u32, arrivals: u32) {
    run(|cluster| cluster.init_mbarrier(barrier, arrivals));
}

extern "C" fn mbarrier_init_fence() {
    with_cluster(|cluster| cluster.fence_mbarrier_inits());
}

extern "C" fn mbarrier_arrive(barrier: u32, rank: u32, bytes: u32) {
    run(|cluster| cluster.arrive_at_mbarrier(barrier, rank as usize, bytes));
}

extern "C" fn mbarrier_try_wait(instruction: &Instruction, barrier: u32, parity: u32) -> bool {
    let test = || run(|cluster| cluster.test_mbarrier(barrier, parity));
    test() || {
        let wait = Wait::Mbarrier { instruction: *instruction, barrier, parity };
        with_cluster(|cluster| cluster.block().park_running(wait));
        suspend();
        test()
    }
}

extern "C" fn bulk_load(to: u32, from: usize, bytes: u32, barrier: u32, blocks: u32) {
    run(|cluster| cluster.bulk_load(to, from, bytes as usize, barrier, blocks));
}

extern "C" fn tensor_load(to: u32, map: usize, x: i32, y: i32, barrier: u32, blocks: u32) {
    run(|cluster| cluster.tensor_load(to, map, [x, y], barrier, blocks));
}

extern "C" fn check_tensor_map(map: usize) {
    run(|cluster| cluster.read_tensor_map(map));
}

extern "C" fn fence_proxy_async() {
    with_cluster(|cluster| {
        let (time, thread) = (cluster.clock.event(cluster.warp()).time, cluster.block().thread);
        cluster.block().races.record_fence(thread, time);
    });
}

extern "C" fn wgmma_fence(instruction: &Instruction) {
    // The kernel's variables all lie above this one.
    let top = 0_u8;
    with_cluster(|cluster| cluster.block().fence_registers(ptr::from_ref(&top).addr()));
    run_together(instruction, (WARPGROUP_SIZE, &top), |_, _, _| Ok(None));
}

extern "C" fn wgmma(instruction: &Instruction, operands: &Operands) {
    run(|cluster| cluster.lend_registers(instruction, operands));
    run_together(instruction, (WARPGROUP_SIZE, operands), |cluster, threads, operands| {
        cluster.issue_wgmma(instruction, threads, operands).map(|()| None)
    });
}

extern "C" fn wgmma_commit(instruction: &Instruction) {
    run_together(instruction, (WARPGROUP_SIZE, &()), |cluster, _, _| {
        cluster.commit_wgmmas();
        Ok(None)
    });
}

extern "C" fn wgmma_wait(instruction: &Instruction, pending: u32) {
    run_together(instruction, (WARPGROUP_SIZE, &()), |cluster, threads, _| {
        cluster.wait_for_wgmmas(threads, pending as usize).map(|()| None)
    });
}
