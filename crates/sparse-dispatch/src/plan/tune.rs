//! Times the best few candidates on the device, and keeps the fastest.

use std::time::{Duration, Instant};

use sparse_format::{Element, Format, Kernel, Product, Takes};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use super::Plan;
use super::make::Problem;
use crate::cost::{self, Workload};
use crate::select::{Candidate, Choice, Offer, Operand, candidates};
use crate::{Backend, Result, Target};

const MOST_CANDIDATES: usize = 5;
/// The model is not so wrong that a candidate predicted to be this much slower would win.
const HOPELESS: f64 = 3.0;
const ROUNDS: usize = 5;
/// Long next to the clock's tick and a device's synchronisation.
const BATCH: Duration = Duration::from_micros(500);
const MOST_CALLS: f64 = 1000.0;

/// What tuning measured of one candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    offer: Offer,
    seconds: f64,
}

impl Timing {
    /// The format.
    pub fn format(&self) -> Format {
        self.offer.format
    }

    /// The kernel.
    pub fn kernel(&self) -> Kernel {
        self.offer.kernel
    }

    /// The time of one product: for the winner in its last race, and for a loser in the one that it lost.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }
}

impl<T: Takes<X>, B: Backend, X: Element> Problem<'_, T, B, X> {
    /// Holds two plans at a time: the best so far, and its challenger.
    pub fn tune(&mut self) -> Result<Plan<T, B, X>> {
        let mut best = self.search()?;
        let workload = Workload {
            stats: &self.stats,
            target: &self.target,
            operand: Operand::expected(&self.options),
        };
        let ranked = candidates(&self.stats, &self.target, &self.options)?;
        let limit = HOPELESS * ranked[0].run_seconds();
        let is_hopeful =
            |other: &&Candidate| other.is_eligible(&self.options) && other.run_seconds() <= limit;
        let challengers: Vec<_> =
            ranked[1..].iter().filter(is_hopeful).take(MOST_CANDIDATES - 1).collect();
        let is_emulated = matches!(&self.target, Target::Cuda(device) if device.is_emulated());
        if is_emulated || challengers.is_empty() {
            let why = if is_emulated {
                "the device is emulated"
            } else {
                "no rival that is allowed is predicted to come close"
            };
            best.routes.explain(Some(format!("tuning timed nothing, because {why}")));
            return Ok(best);
        }

        let mut track = Track::new(self.backend, &workload)?;
        let (mut winner, mut timed) = (ranked[0].offer, vec![ranked[0].offer.kernel.name()]);
        let (mut losers, mut fastest) = (Vec::new(), None);
        for challenger in challengers {
            let choice = Choice::new(challenger.offer, String::new(), &workload);
            let converted = self.matrix.convert(challenger.format());
            // One that does not fit in memory beside the best has lost.
            let Ok(plan) = self.plan(choice, converted) else {
                continue;
            };
            timed.push(challenger.kernel().name());
            let seconds = track.race([&best, &plan])?;
            let mut both = [(winner, 0), (challenger.offer, 1)]
                .map(|(offer, side)| Timing { offer, seconds: seconds[side] });
            if seconds[1] < seconds[0] {
                (best, winner) = (plan, challenger.offer);
                both.reverse();
            }
            fastest = Some(both[0]);
            losers.push(both[1]);
        }
        losers.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
        best.timings = fastest.into_iter().chain(losers).collect();
        let reason = format!(
            "tuning timed {}, and it was the fastest; {}",
            timed.join(", "),
            cost::merit(winner, &workload)
        );
        best.routes.main_decision().set_reason(reason);
        Ok(best)
    }
}

/// Operands of the expected kind.
struct Track<'a, T: Element, B: Backend> {
    backend: &'a B,
    x: (B::Buffer<T>, DenseLayout),
    y: (B::Buffer<T>, DenseLayout),
    beta: T::Accumulator,
}

impl<'a, T: Element, B: Backend> Track<'a, T, B> {
    fn new(backend: &'a B, Workload { stats, operand, .. }: &Workload<'_>) -> Result<Self> {
        let (rows, cols) = (stats.shape().rows(), stats.shape().cols());
        // Untouched zeros would all be one page, and a card multiplies zeros at a higher clock.
        let mut x: Vec<T> = crate::Cpu::new().zeros(cols.saturating_mul(operand.width))?;
        let cycle: Vec<_> = (0..61).map(|step| T::from_f64(f64::from(step).sin() * 2.0)).collect();
        x.iter_mut().zip(cycle.iter().cycle()).for_each(|(value, &next)| *value = next);
        let y = backend.zeros(rows.saturating_mul(operand.width))?;
        Ok(Self {
            backend,
            x: (backend.upload(&x)?, operand.layout(cols)),
            y: (y, operand.layout(rows)),
            // Below 1, so that Y stays finite however often it is added to.
            beta: Element::from_f64(if operand.adds_to_y { 0.5 } else { 0.0 }),
        })
    }

    /// Each plan's best time for one product. They take turns, so that both meet the same noise.
    fn race<A: Takes<T>>(&mut self, plans: [&Plan<A, B, T>; 2]) -> Result<[f64; 2]> {
        let mut least = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            for (plan, least) in plans.iter().zip(&mut least) {
                // This call also brings the plan back into the caches.
                let once = self.time(plan, 1)?;
                let calls = (BATCH.as_secs_f64() / once).min(MOST_CALLS) as u32;
                *least = least.min(if calls == 0 { once } else { self.time(plan, calls)? });
            }
        }
        Ok(least)
    }

    fn time<A: Takes<T>>(&mut self, plan: &Plan<A, B, T>, calls: u32) -> Result<f64> {
        let x = DenseRef::new(&self.x.0, self.x.1)?;
        let mut y = DenseMut::new(&mut self.y.0, self.y.1)?;
        self.backend.synchronize()?;
        let start = Instant::now();
        for _ in 0..calls {
            plan.multiply(Product::new::<T>(&x, &mut y).with_beta(self.beta))?;
        }
        self.backend.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / f64::from(calls))
    }
}
