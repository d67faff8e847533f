//! One block: which threads can run, and what the others wait for.

use std::ffi::c_void;
use std::ops::Range;
use std::{mem, ptr};

use corosensei::Yielder;

use super::Launch;
use super::address_space::{Access, AddressSpace};
use super::clock::{Agent, Agents, Clock};
use super::deferred::Groups;
use super::hopper::{self, Registers, Wait};
use super::interface::{Coordinate, Dim3, Instruction, Space, Team};
use super::races::{Races, Rival};
use crate::architecture::WARP_SIZE;
use crate::failure::{Failure, Result, Status, require};
use crate::launch::Shape;
use crate::memory::{Memory, holds};
use crate::order::Order;

/// Yielding at every poll would run a warp in lockstep, and hide a missing `__syncwarp`.
const POLLS_PER_TURN: u32 = 16;
/// This many polls in a block with no store between them count as a deadlock.
const MAX_IDLE_POLLS: u32 = 1 << 22;

#[derive(Default)]
struct Thread {
    yielder: *const Yielder<(), ()>,
    locals: Range<usize>,
    /// Indexed by `emulator::Queue`.
    queues: Vec<Groups>,
    parked: Option<Wait>,
    /// The phase of the cluster's barrier in which it has arrived, until it has waited.
    cluster_phase: Option<u32>,
    has_exited: bool,
}

/// An instruction that part of its team has reached.
struct Meeting {
    instruction: Instruction,
    team: Team,
    first: u32,
    missing: u32,
    /// One bit per thread of the block.
    arrived: [u32; 32],
}

impl Meeting {
    fn has(&self, thread: u32) -> bool {
        self.arrived
            .get((thread / WARP_SIZE) as usize)
            .is_some_and(|warp| warp >> (thread % WARP_SIZE) & 1 == 1)
    }
}

/// A meeting that its last thread has reached.
#[derive(Clone, Copy)]
pub struct Gathering {
    pub team: Team,
    pub first: u32,
    pub operands: *const *mut c_void,
}

pub struct Block<'a> {
    pub address_space: AddressSpace<'a>,
    pub races: Races,
    pub agents: Agents,
    pub hopper: hopper::State,
    /// By thread. Empty until the block uses `wgmma`.
    registers: Vec<Registers>,
    /// The running thread.
    pub thread: u32,
    /// The running thread's stack.
    pub locals: Range<usize>,
    /// Set while a model reads the operands of a whole team, which lie on other threads' stacks.
    pub is_applying: bool,
    idle_polls: u32,
    polls: u32,
    shape: Shape,
    pub index: Dim3,
    live_threads: usize,
    order: Order,
    random: fastrand::Rng,
    threads: Vec<Thread>,
    operands: Vec<*mut c_void>,
    /// The next to run is last.
    ready: Vec<u32>,
    polling: Vec<u32>,
    /// Indexed by the team's first warp.
    meetings: Vec<Vec<Meeting>>,
}

impl<'a> Block<'a> {
    pub fn new(launch: &Launch, memory: &'a Memory, rank: u32) -> Option<Self> {
        let Launch { entry, shape, order, .. } = *launch;
        let size = shape.block.volume() as usize;
        let agents = Agents::new(rank, size as u32);
        Some(Self {
            address_space: AddressSpace::new(memory, entry.library, shape.dynamic_shared_bytes)?,
            races: Races::new(rank as usize, agents),
            agents,
            hopper: hopper::State::default(),
            registers: Vec::new(),
            live_threads: 0,
            thread: 0,
            locals: 0..0,
            is_applying: false,
            idle_polls: 0,
            polls: 0,
            shape,
            index: Dim3::default(),
            order,
            random: order.random_source(),
            threads: (0..size).map(|_| Thread::default()).collect(),
            operands: vec![ptr::null_mut(); size],
            ready: Vec::with_capacity(size),
            polling: Vec::new(),
            meetings: (0..size.div_ceil(WARP_SIZE as usize)).map(|_| Vec::new()).collect(),
        })
    }

    pub fn start(&mut self, index: Dim3) {
        self.index = index;
        self.live_threads = self.threads.len();
        self.threads.fill_with(Thread::default);
        self.hopper = hopper::State::default();
        self.registers.clear();
        self.idle_polls = 0;
        self.address_space.start_block();
        self.races.start_block();
        self.wake(0..self.threads.len() as u32);
    }

    pub fn wake(&mut self, threads: impl Iterator<Item = u32>) {
        let already_ready = self.ready.len();
        self.ready.extend(threads);
        self.order.stack(&mut self.ready[already_ready..], &mut self.random);
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn wake_polling(&mut self) {
        let mut polling = mem::take(&mut self.polling);
        polling.sort_unstable();
        self.wake(polling.into_iter());
    }

    /// Notes what suspended threads wait for. They run again only after [`Self::unpark`].
    pub fn park(&mut self, threads: Range<u32>, wait: Wait) {
        threads.for_each(|thread| self.threads[thread as usize].parked = Some(wait));
    }

    pub fn park_running(&mut self, wait: Wait) {
        self.running().parked = Some(wait);
    }

    pub fn parked(&self) -> impl Iterator<Item = (u32, Wait)> {
        (0..).zip(&self.threads).filter_map(|(index, thread)| Some((index, thread.parked?)))
    }

    /// Wakes the parked threads whose wait `is_over`, asking in ascending order.
    pub fn unpark(&mut self, mut is_over: impl FnMut(Wait) -> bool) {
        if self.has_exited() {
            return;
        }
        let woken = (0..).zip(&mut self.threads).filter_map(|(index, thread)| {
            thread.parked.take_if(|wait| is_over(*wait)).map(|_| index)
        });
        let woken: Vec<_> = woken.collect();
        self.wake(woken.into_iter());
    }

    /// Picks the thread to run.
    #[inline]
    pub fn next_thread(&mut self) -> Option<u32> {
        self.thread = self.ready.pop()?;
        self.locals = self.running().locals.clone();
        Some(self.thread)
    }

    fn running(&mut self) -> &mut Thread {
        &mut self.threads[self.thread as usize]
    }

    pub fn enter(&mut self, yielder: &Yielder<(), ()>, locals: Range<usize>) {
        self.locals = locals.clone();
        let thread = self.running();
        (thread.yielder, thread.locals) = (yielder, locals);
    }

    pub fn yielder(&mut self) -> *const Yielder<(), ()> {
        self.running().yielder
    }

    pub fn exit_thread(&mut self) {
        self.running().has_exited = true;
        self.live_threads -= 1;
    }

    pub fn has_exited(&self) -> bool {
        self.live_threads == 0
    }

    /// The warps of which some thread has exited.
    pub fn exited_warps(&self) -> impl Iterator<Item = Agent> {
        let warps = self.agents.warps().zip(self.threads.chunks(WARP_SIZE as usize));
        warps.filter(|(_, lanes)| lanes.iter().any(|lane| lane.has_exited)).map(|(warp, _)| warp)
    }

    pub fn cluster_phase(&mut self) -> &mut Option<u32> {
        &mut self.running().cluster_phase
    }

    pub fn registers(&mut self, thread: u32) -> &mut Registers {
        self.registers.resize_with(self.threads.len(), Registers::default);
        &mut self.registers[thread as usize]
    }

    pub fn name_of(&self, thread: u32) -> Dim3 {
        self.shape.block.unravel(thread.into())
    }

    pub fn coordinate(&self, which: Coordinate) -> Dim3 {
        match which {
            Coordinate::ThreadIndex => self.shape.block.unravel(self.thread.into()),
            Coordinate::BlockIndex => self.index,
            Coordinate::BlockSize => self.shape.block,
            Coordinate::GridSize => self.shape.grid,
        }
    }

    pub fn queue(&mut self, queue: u32) -> &mut Groups {
        let queues = &mut self.running().queues;
        queues.resize_with(queues.len().max(queue as usize + 1), Groups::default);
        &mut queues[queue as usize]
    }

    /// Checks a load or store of the running thread.
    #[inline]
    pub fn access(&mut self, clock: &Clock, access: Access) -> Result {
        let is_local = self.is_applying || holds(&self.locals, access.address, access.size);
        if is_local && access.space == Space::Any {
            let registers = self.registers.get(self.thread as usize);
            return registers.map_or(Ok(()), |registers| registers.check(access));
        }
        if access.is_store {
            self.idle_polls = 0;
        }
        match self.address_space.find(access) {
            Some((allocation, Space::Shared)) => self.check_for_race(clock, allocation, access),
            Some(_) => Ok(()),
            None => self.access_first_time(clock, access),
        }
    }

    #[cold]
    fn access_first_time(&mut self, clock: &Clock, access: Access) -> Result {
        self.address_space.admit(access)?;
        // A constant is admitted without being an allocation.
        self.address_space.find(access).map_or(Ok(()), |_| self.access(clock, access))
    }

    #[inline(never)]
    fn check_for_race(
        &mut self,
        clock: &Clock,
        allocation: Range<usize>,
        access: Access,
    ) -> Result {
        let rival = self.races.record(clock, allocation.clone(), access, self.thread);
        let offset = access.address - allocation.start;
        rival.map_or(Ok(()), |rival| Err(self.race(access.verb(), offset, &allocation, rival)))
    }

    /// The fault of an `access` to this block's shared memory.
    #[cold]
    pub fn race(
        &self,
        access: &str,
        offset: usize,
        allocation: &Range<usize>,
        rival: Rival,
    ) -> Failure {
        let (missing, rival) = match rival {
            Rival::Thread(thread) => ("barrier", format!("thread {}", self.name_of(thread))),
            Rival::UnfencedStore(thread) => {
                ("fence.proxy.async", format!("a store by thread {}", self.name_of(thread)))
            }
            Rival::Copy => ("mbarrier wait, or wrong phase", "a bulk copy".into()),
            Rival::Wgmma { warpgroup } => {
                ("wgmma wait, or wrong phase", format!("a wgmma of warpgroup {warpgroup}"))
            }
        };
        Status::LaunchFailed.because(format!(
            "missing {missing}: its {access} at offset {offset} of a shared allocation of {} bytes \
             races with {rival}",
            allocation.len()
        ))
    }

    /// Counts a poll, and says whether the thread must now give way.
    pub fn poll(&mut self) -> Result<bool> {
        self.idle_polls += 1;
        require!(
            self.idle_polls < MAX_IDLE_POLLS,
            LaunchFailed,
            "deadlock: it polls memory that no thread of the block changes, and a card need not \
             run another block meanwhile"
        );
        self.polls = (self.polls + 1) % POLLS_PER_TURN;
        let gives_way = self.polls == 0;
        if gives_way {
            self.polling.push(self.thread);
        }
        Ok(gives_way)
    }

    /// Brings the running thread to `instruction`. The last of the team to come gets them all.
    pub fn gather(
        &mut self,
        instruction: &Instruction,
        mut team: Team,
        operand: *mut c_void,
    ) -> Result<Option<Gathering>> {
        let thread = self.thread;
        require!(
            team.has(thread),
            LaunchFailed,
            "{instruction} has mask {:#010x}, which leaves out the calling lane",
            team.mask
        );
        let first = if team.size == 0 { 0 } else { thread & !(team.size - 1) };
        if team.size == 0 {
            team.size = self.threads.len() as u32;
        }
        self.operands[thread as usize] = operand;

        let meetings = &mut self.meetings[(first / WARP_SIZE) as usize];
        let joins =
            |meeting: &Meeting| meeting.team == team && meeting.instruction.joins(instruction);
        let index = meetings.iter().position(joins).unwrap_or_else(|| {
            let (instruction, missing) = (*instruction, team.count());
            meetings.push(Meeting { instruction, team, first, missing, arrived: [0; 32] });
            meetings.len() - 1
        });
        let meeting = &mut meetings[index];
        meeting.arrived[(thread / WARP_SIZE) as usize] |= 1 << (thread % WARP_SIZE);
        meeting.missing -= 1;
        if meeting.missing > 0 {
            return Ok(None);
        }
        meetings.swap_remove(index);
        Ok(Some(Gathering { team, first, operands: self.operands[first as usize..].as_ptr() }))
    }

    /// Once no thread can run: a meeting that is stuck, unless a parked thread holds it up.
    pub fn check_meetings(&self) -> std::result::Result<(), (u32, Failure)> {
        let is_parked = |thread: u32| {
            self.threads.get(thread as usize).is_some_and(|thread| thread.parked.is_some())
        };
        // A thread that left is a likelier cause than those stuck behind the ones waiting for it.
        let absences = self.meetings.iter().flatten().flat_map(|meeting| {
            let absent = meeting
                .team
                .members(meeting.first)
                .filter(move |&thread| !meeting.has(thread) && !is_parked(thread));
            absent.map(move |thread| (meeting, thread, self.meeting_of(thread)))
        });
        let Some((meeting, absent, elsewhere)) =
            absences.min_by_key(|(.., elsewhere)| elsewhere.is_some())
        else {
            return Ok(());
        };
        let (instruction, other) = (meeting.instruction, self.shape.block.unravel(absent.into()));
        let cause = match elsewhere {
            Some(Meeting { instruction: there, team, .. }) => format!(
                "deadlock: it waits at {instruction} with mask {:#010x} for thread {other}, which \
                 waits at {there} with mask {:#010x}",
                meeting.team.mask, team.mask
            ),
            None if (absent as usize) < self.threads.len() => {
                format!("it waits at {instruction}, but thread {other} exited without reaching it")
            }
            None => format!("it waits at {instruction} for lanes past the end of the block"),
        };
        let waiter = meeting.team.members(meeting.first).find(|&thread| meeting.has(thread));
        Err((waiter.unwrap_or(meeting.first), Status::LaunchFailed.because(cause)))
    }

    fn meeting_of(&self, thread: u32) -> Option<&Meeting> {
        self.meetings.iter().flatten().find(|meeting| meeting.has(thread))
    }
}
