//! Which events of a cluster are ordered before which.
//!
//! This is a vector clock. An agent is a warp, a warpgroup's tensor cores, or the copies that count
//! on one mbarrier. A warp stands for all its lanes, so what one lane has learnt, all have.

use std::ops::Range;

use crate::architecture::{WARP_SIZE, WARPGROUP_SIZE};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Agent(u32);

/// The default is before everything.
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub agent: Agent,
    pub time: u32,
}

/// For each agent, the time before which its events have happened.
#[derive(Clone, Default)]
pub struct Knowledge {
    /// Holds for every agent.
    floor: u32,
    times: Vec<u32>,
}

impl Knowledge {
    #[inline]
    pub fn has(&self, event: Event) -> bool {
        event.time < self.time_of(event.agent)
    }

    #[inline]
    fn time_of(&self, agent: Agent) -> u32 {
        self.times.get(agent.0 as usize).map_or(self.floor, |&time| time.max(self.floor))
    }

    pub fn predates_cluster(&self, time: u32) -> bool {
        time < self.floor
    }

    /// Takes in `event`, and all that its agent did before.
    pub fn learn(&mut self, event: Event) {
        let index = event.agent.0 as usize;
        self.times.resize(self.times.len().max(index + 1), 0);
        self.times[index] = self.times[index].max(event.time + 1);
    }

    pub fn join(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        self.times.resize(self.times.len().max(other.times.len()), 0);
        for (time, &other) in self.times.iter_mut().zip(&other.times) {
            *time = other.max(*time);
        }
    }

    /// Keeps only what `other` has too.
    pub fn intersect(&mut self, other: &Self) {
        for (agent, time) in (0..).zip(&mut self.times) {
            *time = other.time_of(Agent(agent)).min(*time);
        }
    }
}

/// The numbers of one block's agents.
#[derive(Clone, Copy)]
pub struct Agents {
    first: u32,
    warps: u32,
}

impl Agents {
    pub fn new(rank: u32, threads: u32) -> Self {
        let warps = threads.div_ceil(WARP_SIZE);
        Self { first: rank * (warps + threads.div_ceil(WARPGROUP_SIZE)), warps }
    }

    #[inline]
    pub fn warp_of(self, thread: u32) -> Agent {
        Agent(self.first + thread / WARP_SIZE)
    }

    pub fn tensor_cores(self, warpgroup: usize) -> Agent {
        Agent(self.first + self.warps + warpgroup as u32)
    }

    pub fn warps(self) -> impl Iterator<Item = Agent> {
        (self.first..self.first + self.warps).map(Agent)
    }

    pub fn warps_of(self, threads: Range<u32>) -> impl Iterator<Item = Agent> {
        threads.step_by(WARP_SIZE as usize).map(move |thread| self.warp_of(thread))
    }
}

/// Time moves on at each synchronisation, so that what follows it has a later stamp.
pub struct Clock {
    now: u32,
    agents_per_block: u32,
    /// The latest barrier over each block. It is kept apart as most kernels need nothing else.
    block_barriers: Vec<(Agents, u32)>,
    /// Indexed by agent, though only warps learn anything.
    known: Vec<Knowledge>,
    /// Whether some warp knows more than its block's barriers and its own.
    has_acquired: bool,
    agents: u32,
}

impl Clock {
    pub fn new(blocks: u32, threads: u32) -> Self {
        let agents_per_block = Agents::new(1, threads).first;
        Self {
            now: 0,
            agents_per_block,
            block_barriers: (0..blocks).map(|rank| (Agents::new(rank, threads), 0)).collect(),
            known: vec![Knowledge::default(); (blocks * agents_per_block) as usize],
            has_acquired: false,
            agents: 0,
        }
    }

    /// Puts all that has happened before the next cluster.
    pub fn start_cluster(&mut self) {
        self.now += 1;
        self.block_barriers.iter_mut().for_each(|(_, time)| *time = self.now);
        self.known.iter_mut().for_each(|known| known.floor = self.now);
        self.has_acquired = false;
        self.agents = self.known.len() as u32;
    }

    pub fn new_agent(&mut self) -> Agent {
        self.agents += 1;
        Agent(self.agents - 1)
    }

    #[inline]
    pub fn now(&self) -> u32 {
        self.now
    }

    /// An event after all earlier stamps, and before all later ones.
    pub fn event(&mut self, agent: Agent) -> Event {
        self.now += 2;
        Event { agent, time: self.now - 1 }
    }

    pub fn order_warp(&mut self, warp: Agent) {
        let event = self.event(warp);
        self.known[warp.0 as usize].learn(event);
    }

    pub fn order_block(&mut self, rank: usize) {
        self.now += 1;
        self.block_barriers[rank].1 = self.now;
        if self.has_acquired {
            let all = self.pooled(rank);
            self.block_barriers[rank].0.warps().for_each(|warp| self.acquire(warp, &all));
        }
    }

    #[inline]
    pub fn block_barrier(&self, rank: usize) -> u32 {
        self.block_barriers[rank].1
    }

    /// What `warp` knows, apart from its block's barrier.
    #[inline]
    pub fn known(&self, warp: Agent) -> &Knowledge {
        &self.known[warp.0 as usize]
    }

    fn block_of(&self, warp: Agent) -> (Agents, u32) {
        self.block_barriers[(warp.0 / self.agents_per_block) as usize]
    }

    /// Whether an event of some warp is before the present of `warp`.
    pub fn precedes(&self, event: Event, warp: Agent) -> bool {
        let (agents, barrier) = self.block_of(warp);
        event.agent == warp
            || self.known(warp).has(event)
            || (event.time < barrier && agents.warps().any(|other| other == event.agent))
    }

    /// Adds the past of `warp` to `into`.
    pub fn release(&mut self, warp: Agent, into: &mut Knowledge) {
        let (agents, barrier) = self.block_of(warp);
        into.join(self.known(warp));
        agents.warps().for_each(|agent| into.learn(Event { agent, time: barrier - 1 }));
        into.learn(self.event(warp));
    }

    pub fn acquire(&mut self, warp: Agent, from: &Knowledge) {
        self.has_acquired = true;
        self.known[warp.0 as usize].join(from);
    }

    pub fn past_of(&mut self, warp: Agent) -> Knowledge {
        let mut past = Knowledge::default();
        self.release(warp, &mut past);
        past
    }

    /// What any warp of a block knows.
    pub fn pooled(&self, rank: usize) -> Knowledge {
        let mut all = Knowledge::default();
        self.block_barriers[rank].0.warps().for_each(|warp| all.join(self.known(warp)));
        all
    }
}
