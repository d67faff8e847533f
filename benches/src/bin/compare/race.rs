//! Times several implementations of one product against each other, and against the limit.

use anyhow::{Context, Result};
use sparse_benches::limit::{Gauge, Limit, Work};
use sparse_benches::timing::{least, median, sample, settle};
use sparse_dispatch::Element;

use crate::Bench;

/// After so many rounds, a peer whose best time is so many times another's usual one sits out.
const BEHIND: (usize, f64) = (3, 1.5);
/// The same, for a peer that is expected to be slow.
const FAR_BEHIND: (usize, f64) = (1, 4.0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The planner's choice.
    Ours,
    /// One of our kernels that the planner passed over.
    Alternative,
    Peer,
    /// A sparse library, where the peers are dense ones.
    SparsePeer,
}

/// One way to compute the product into a Y that all contenders share.
pub struct Contender<'a, T> {
    role: Role,
    name: String,
    run: Run<'a, T>,
    sits_out: (usize, f64),
    samples: Vec<f64>,
}

type Run<'a, T> = Box<dyn FnMut(&mut [T], Purpose) + 'a>;

/// Why a contender is run. What only the check needs is left out of the time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Check,
    Time,
}

impl<'a, T> Contender<'a, T> {
    pub fn new(role: Role, name: impl Into<String>, mut run: impl FnMut(&mut [T]) + 'a) -> Self {
        let run = Box::new(move |y: &mut [T], _| run(y));
        Self { role, name: name.into(), run, sits_out: BEHIND, samples: Vec::new() }
    }

    pub fn peer(name: impl Into<String>, run: impl FnMut(&mut [T]) + 'a) -> Self {
        Self::new(Role::Peer, name, run)
    }

    /// Lets the race drop it after one round, if it is then far behind.
    pub fn outsider(self) -> Self {
        Self { sits_out: FAR_BEHIND, ..self }
    }

    fn is_beaten(&self, all: &[Self]) -> bool {
        let (rounds, factor) = self.sits_out;
        let rivals = all.iter().filter(|rival| rival.role == self.role);
        matches!(self.role, Role::Peer | Role::SparsePeer)
            && self.samples.len() >= rounds
            && least(self.samples.iter().copied())
                > factor * least(rivals.map(|rival| median(&rival.samples)))
    }
}

impl<'a, T: Element> Contender<'a, T> {
    /// For one that multiplies the old Y by zero, which keeps a NaN. It is checked on zeros.
    pub fn reading_y(mut self) -> Self {
        let run = Box::new(move |y: &mut [T], purpose| {
            if purpose == Purpose::Check {
                y.fill(T::default());
            }
            (self.run)(y, purpose);
        });
        Self { run, ..self }
    }

    /// Enters a race whose Y has `len` elements of any type. If that is not its own, it keeps a Y of
    /// its own, which is converted only for the check.
    pub fn giving<Y: Element>(self, len: usize) -> Contender<'a, Y> {
        let Self { role, name, mut run, sits_out, samples } = self;
        let run: Run<'a, Y> = if Y::DTYPE == T::DTYPE {
            Box::new(move |y, purpose| run(bytemuck::cast_slice_mut(y), purpose))
        } else {
            let mut own = vec![T::from_f64(f64::NAN); len];
            Box::new(move |y, purpose| {
                run(&mut own, purpose);
                if purpose == Purpose::Check {
                    y.iter_mut().zip(&own).for_each(|(y, &own)| *y = Y::from_f64(own.to_f64()));
                }
            })
        };
        Contender { role, name, run, sits_out, samples }
    }
}

#[derive(Clone, serde::Serialize)]
pub struct Timing {
    pub name: String,
    pub seconds: f64,
}

impl Timing {
    /// Its name without how it was set up.
    pub fn library(&self) -> &str {
        self.name.split(',').next().unwrap_or_default()
    }
}

/// One run of one case.
#[derive(Clone, serde::Serialize)]
pub struct Outcome {
    pub nnz: usize,
    /// Named by its kernel.
    pub ours: Timing,
    alternatives: Vec<Timing>,
    /// The fastest comes first.
    pub peers: Vec<Timing>,
    pub sparse_peers: Vec<Timing>,
    /// The fastest peer's time over ours.
    pub ratio: f64,
    plan_seconds: f64,
    pub limit: Limit,
}

impl Outcome {
    pub fn plan_in_products(&self) -> f64 {
        self.plan_seconds / self.ours.seconds
    }
}

/// One product, ready to be timed.
pub struct Race<'a, T> {
    pub nnz: usize,
    pub plan_seconds: f64,
    pub work: Work,
    pub contenders: Vec<Contender<'a, T>>,
}

impl<T: Copy> Race<'_, T> {
    /// Checks each contender's output, then times them in turns and takes each one's median.
    pub fn run(
        self,
        bench: &Bench,
        blank_y: &[T],
        check: impl Fn(&[T]) -> Result<()>,
    ) -> Result<Outcome> {
        self.run_rounds(bench, bench.rounds, blank_y, check)
    }

    /// The same, for a job that takes too long for the usual number of rounds.
    pub fn run_rounds(
        self,
        bench: &Bench,
        rounds: u16,
        blank_y: &[T],
        check: impl Fn(&[T]) -> Result<()>,
    ) -> Result<Outcome> {
        let Self { nnz, plan_seconds, work, mut contenders } = self;
        let mut y = blank_y.to_vec();
        for contender in &mut contenders {
            y.copy_from_slice(blank_y);
            (contender.run)(&mut y, Purpose::Check);
            check(&y).with_context(|| format!("{} is wrong", contender.name))?;
        }
        let mut gauge = Gauge::new(&bench.machine, work)?;
        for _ in 0..rounds {
            gauge.round();
            let beaten: Vec<_> = contenders.iter().map(|one| one.is_beaten(&contenders)).collect();
            for (contender, _) in contenders.iter_mut().zip(beaten).filter(|(_, beaten)| !beaten) {
                settle();
                contender.samples.push(sample(|| (contender.run)(&mut y, Purpose::Time)));
            }
        }
        let timings = |role| {
            let timing = |one: &Contender<'_, T>| Timing {
                name: one.name.clone(),
                seconds: median(&one.samples),
            };
            let mut timings: Vec<_> =
                contenders.iter().filter(|one| one.role == role).map(timing).collect();
            timings.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
            timings
        };
        let (ours, peers) = (timings(Role::Ours).remove(0), timings(Role::Peer));
        Ok(Outcome {
            nnz,
            ratio: peers[0].seconds / ours.seconds,
            limit: gauge.limit(ours.seconds),
            ours,
            alternatives: timings(Role::Alternative),
            peers,
            sparse_peers: timings(Role::SparsePeer),
            plan_seconds,
        })
    }
}
