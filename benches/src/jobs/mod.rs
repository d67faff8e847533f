//! The comparisons, and the inputs they share.

mod eight_bit;
mod spmm;
mod spmv;
mod structured;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{DenseLayout, DenseRef, Element};
use sparse_io::Source;

use crate::Bench;
use crate::race::median;
use crate::report::Report;

pub fn run_all(bench: &Bench, report: &mut Report) -> Result<()> {
    spmv::run(bench, report)?;
    spmm::run(bench, report)?;
    structured::run(bench, report)?;
    eight_bit::run(bench, report)
}

/// The name and source of each matrix file in the folder that was given, if any.
fn files(bench: &Bench) -> Result<Vec<(String, Source)>> {
    let Some(folder) = &bench.arguments.matrices else { return Ok(Vec::new()) };
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        if let Ok(source) = Source::new(entry.path().as_os_str()) {
            files.push((entry.file_name().to_string_lossy().into_owned(), source));
        }
    }
    files.sort_by_key(|(name, _)| name.to_lowercase());
    Ok(files)
}

fn generated(specs: &[impl AsRef<str>]) -> Result<Vec<(String, Source)>> {
    let named = |spec: &str| Ok((spec.to_owned(), Source::new(spec)?));
    specs.iter().map(|spec| named(spec.as_ref())).collect()
}

fn random<T: Element>(len: usize) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..len).map(|_| T::from_f64(random.f64() - 0.5)).collect()
}

/// The result of `make`, and the median time of three calls.
fn timed<R, E>(mut make: impl FnMut() -> Result<R, E>) -> Result<(R, f64), E> {
    let mut seconds = Vec::new();
    loop {
        let start = Instant::now();
        let made = make()?;
        seconds.push(start.elapsed().as_secs_f64());
        if seconds.len() == 3 {
            return Ok((made, median(seconds)));
        }
    }
}

fn check<T: Element>(expected: &Expected, y: &[T], layout: DenseLayout) -> Result<()> {
    let deviation = expected.deviation(DenseRef::new(y, layout)?);
    ensure!(deviation.is_within_bound(), "element {:?} is off", deviation.position());
    Ok(())
}
