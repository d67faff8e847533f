//! Clocks, and summaries of what they read.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for the last contender's spinning threads to go to sleep.
const SETTLE: Duration = Duration::from_millis(4);
const WARM_UP: Duration = Duration::from_millis(2);
const BATCH: Duration = Duration::from_millis(3);

/// Waits until nothing of an earlier measurement is running.
pub fn settle() {
    sleep(SETTLE);
}

/// One measurement of the time of `call`, with the caches as a loop of such calls leaves them.
pub fn sample(mut call: impl FnMut()) -> f64 {
    mean_time(WARM_UP, &mut call);
    mean_time(BATCH, call)
}

/// The mean time of the calls that fit in `span`, of which there is at least one.
pub fn mean_time(span: Duration, mut call: impl FnMut()) -> f64 {
    let (start, mut calls) = (Instant::now(), 0);
    while calls == 0 || start.elapsed() < span {
        call();
        calls += 1;
    }
    start.elapsed().as_secs_f64() / f64::from(calls)
}

/// The last result of so many calls of `make`, and their median time. Dropping is not timed.
pub fn timed<R, E>(calls: usize, mut make: impl FnMut() -> Result<R, E>) -> Result<(R, f64), E> {
    let mut seconds = Vec::new();
    loop {
        let start = Instant::now();
        let made = make()?;
        seconds.push(start.elapsed().as_secs_f64());
        if seconds.len() >= calls {
            return Ok((made, median(&seconds)));
        }
    }
}

/// The middle sample, or the greater of the middle two.
pub fn median(samples: &[f64]) -> f64 {
    let mut samples = samples.to_vec();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Infinity if there are no values.
pub fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// The mean that suits ratios.
pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}
