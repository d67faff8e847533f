//! Times several implementations of one product against each other.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Long enough for the last contender's spinning threads to go to sleep.
pub const SETTLE: Duration = Duration::from_millis(4);
const WARM_UP: Duration = Duration::from_millis(2);
const BATCH: Duration = Duration::from_millis(3);
/// How many times the best time puts an outsider out of the race.
const FAR_BEHIND: f64 = 4.0;

/// One way to compute the product into a Y that all contenders share.
pub struct Contender<'a, T> {
    name: String,
    run: Run<'a, T>,
    is_outsider: bool,
}

type Run<'a, T> = Box<dyn FnMut(&mut [T]) + 'a>;

impl<'a, T> Contender<'a, T> {
    pub fn new(name: impl Into<String>, run: impl FnMut(&mut [T]) + 'a) -> Self {
        Self { name: name.into(), run: Box::new(run), is_outsider: false }
    }

    /// Lets the race drop it after one round, if it is then far behind.
    pub fn outsider(self) -> Self {
        Self { is_outsider: true, ..self }
    }

    /// The mean time of the calls that fit in `span`, of which there is at least one.
    fn repeat_for(&mut self, span: Duration, y: &mut [T]) -> f64 {
        let (start, mut calls) = (Instant::now(), 0);
        while calls == 0 || start.elapsed() < span {
            (self.run)(y);
            calls += 1;
        }
        start.elapsed().as_secs_f64() / f64::from(calls)
    }
}

#[derive(Clone, serde::Serialize)]
pub struct Timing {
    pub name: String,
    pub seconds: f64,
}

/// Checks each contender's output, then times them in turns and takes each one's median.
pub fn race<T: Copy>(
    mut contenders: Vec<Contender<'_, T>>,
    rounds: u16,
    initial_y: &[T],
    check: impl Fn(&[T]) -> Result<()>,
) -> Result<Vec<Timing>> {
    let mut y = initial_y.to_vec();
    for contender in &mut contenders {
        y.copy_from_slice(initial_y);
        (contender.run)(&mut y);
        check(&y).with_context(|| format!("{} is wrong", contender.name))?;
    }
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        let best = samples.iter().flatten().copied().fold(f64::INFINITY, f64::min);
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            if contender.is_outsider
                && samples.first().is_some_and(|&first| first > FAR_BEHIND * best)
            {
                continue;
            }
            sleep(SETTLE);
            contender.repeat_for(WARM_UP, &mut y);
            samples.push(contender.repeat_for(BATCH, &mut y));
        }
    }
    let timing = |(contender, samples): (Contender<'_, T>, _)| Timing {
        name: contender.name,
        seconds: median(samples),
    };
    Ok(contenders.into_iter().zip(samples).map(timing).collect())
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
