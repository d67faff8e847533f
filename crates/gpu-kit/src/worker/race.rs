//! Checks every contender on a case, then times them in turns.

use std::rc::Rc;

use anyhow::Result;
use gpu_kit::{Case, Entry, Family, Model, Outcome, Record, Side, Verdict};
use sparse_dispatch::{Csr, Cuda, Dtype, E4m3, Element, MatrixLayout, bf16, f16};

use crate::cases::{self, Job};
use crate::check::{Sample, peer_allowance};
use crate::driver::{self, Graph};
use crate::operands::{Operands, Timed, layouts};
use crate::peers::{Peers, TF32};
use crate::{Worker, ours};

/// Up to this width a product is bound by reading the matrix, which must not come from the cache.
const WIDEST_ROTATED: usize = 128;
/// How many times the L2 cache the copies of a matrix fill, as it does not evict only by age.
const CACHES_TO_FILL: usize = 4;
const MAX_COPIES: usize = 96;
/// A graph runs this long, so that its launch and the events' resolution do not count.
const GRAPH_SECONDS: f64 = 1e-3;
/// A contender this many times slower than the fastest is timed only once.
const HOPELESS: f64 = 10.0;

/// A way to multiply by one matrix, of which it holds enough copies to outgrow the cache.
pub trait Contender<T: Timed> {
    /// Runs once, and returns Y. `None` if these operands are not for it.
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>>;
}

/// A runner, and the Y that it gave.
pub type Started<'a, T> = (Runner<'a>, Vec<<T as Timed>::Y>);

/// A contender that is ready to repeat one product.
pub struct Runner<'a> {
    /// Measures the seconds of one product.
    pub time: Box<dyn FnMut() -> Result<f64> + 'a>,
    pub choice: String,
    pub bytes: Option<usize>,
    pub model: Option<Model>,
}

/// Makes a graph of `call`, which enqueues a product with the copy that it is given. Y is what a
/// replay wrote.
///
/// # Safety
/// `call` must own, or borrow for `'a`, all the memory that it puts work on.
pub unsafe fn replayed<'a, T: Timed>(
    cuda: &Cuda,
    operands: &'a Operands<T>,
    copies: usize,
    mut call: impl FnMut(usize) -> Result<()> + 'a,
) -> Result<Started<'a, T>> {
    // Libraries load and tune their kernels in the first call, which a capture does not allow.
    call(0)?;
    driver::poison(cuda, &operands.y)?;
    // SAFETY: `call` outlives both graphs, and by our caller's promise so does the memory.
    let mut capture = |calls| unsafe {
        Graph::capture(cuda, || (0..calls).try_for_each(|index| call(index % copies)))
    };
    let estimate = capture(1)?.seconds()?;
    let y = cuda.download(&operands.y)?;
    let calls = if estimate > 10.0 * GRAPH_SECONDS {
        1
    } else if cuda.info().is_emulated() {
        copies
    } else {
        ((GRAPH_SECONDS / estimate) as usize).clamp(1, 256).next_multiple_of(copies)
    };
    let graph = capture(calls)?;
    let time = Box::new(move || {
        let _keeps_the_memory = &call;
        Ok(graph.seconds()? / calls as f64)
    });
    Ok((Runner { time, choice: String::new(), bytes: None, model: None }, y))
}

struct Entrant<'a, T: Timed> {
    name: String,
    side: Side,
    contender: Result<Box<dyn Contender<T> + 'a>>,
}

/// The contenders for one matrix.
pub struct Field<'a, T: Timed> {
    pub worker: &'a Worker,
    pub job: &'a Job,
    entrants: Vec<Entrant<'a, T>>,
}

impl<'a, T: Timed> Field<'a, T> {
    /// How many copies to hold of a matrix with this many stored values.
    pub fn copies(&self, values: usize) -> usize {
        let to_fill = CACHES_TO_FILL * self.worker.cuda.info().l2_bytes();
        let most = if self.worker.is_rehearsal() { 2 } else { MAX_COPIES };
        to_fill.div_ceil((values * size_of::<T>()).max(1)).clamp(1, most)
    }

    pub fn enter<C: Contender<T> + 'a>(
        &mut self,
        name: &str,
        side: Side,
        set_up: impl FnOnce() -> Result<C>,
    ) -> Result<()> {
        if !self.worker.skips(name) {
            Record::Started(name.into(), side).send();
            let contender = self.survive(set_up())?.map(|contender| Box::new(contender) as _);
            self.entrants.push(Entrant { name: name.into(), side, contender });
        }
        Ok(())
    }

    /// Gives an outer error only if the context is lost, and the process has to start again.
    fn survive<R>(&self, result: Result<R>) -> Result<Result<R>> {
        match self.worker.cuda.synchronize() {
            Ok(()) => Ok(result),
            Err(lost) => Err(result.err().unwrap_or(lost.into())),
        }
    }

    /// A card may lack a peer or the memory for a contender. The stand-ins lack nothing.
    fn excuse(&self, name: &str, error: &anyhow::Error) -> Outcome {
        let is_excused = !self.worker.is_rehearsal() || Peers::needs_pytorch(name);
        Outcome::new(if is_excused { Verdict::Skipped } else { Verdict::Failed }, error)
    }

    fn race(&self, a: &Csr<T>, width: usize) -> Result<Vec<Entry>> {
        let columns = cases::random_values(a.shape().cols() * width, 2);
        let sample = Rc::new(Sample::new(a, &columns)?);
        let operands = |&layout| {
            Operands::new(&self.worker.cuda, a.shape(), &columns, layout, Rc::clone(&sample))
        };
        let operands = layouts(T::DTYPE, width).iter().map(operands).collect::<Result<Vec<_>>>()?;
        let mut lanes = Vec::new();
        for entrant in &self.entrants {
            for operands in &operands {
                lanes.extend(self.qualify(entrant, operands)?);
            }
        }
        for _ in 0..self.worker.arguments.rounds {
            let first_time = |lane: &Lane| lane.times.first().copied();
            let best = lanes.iter().filter_map(first_time).fold(f64::INFINITY, f64::min);
            for lane in lanes
                .iter_mut()
                .filter(|lane| first_time(lane).is_none_or(|time| time <= HOPELESS * best))
            {
                let Some(runner) = &mut lane.runner else { continue };
                Record::Started(lane.entry.name.clone(), lane.entry.side).send();
                match self.survive((runner.time)())? {
                    Ok(seconds) => lane.times.push(seconds),
                    Err(error) => {
                        (lane.entry.outcome, lane.runner) = (self.blame(&lane.entry, &error), None)
                    }
                }
            }
        }
        Record::Started(self.job.name(), Side::Kit).send();
        let has_speed = !self.worker.cuda.info().is_emulated();
        let finish = |Lane { entry, runner, times }: Lane| {
            let seconds = (has_speed && runner.is_some()).then(|| driver::median(times));
            Entry { seconds, ..entry }
        };
        Ok(lanes.into_iter().map(finish).collect())
    }

    fn qualify<'b>(
        &self,
        entrant: &'b Entrant<'a, T>,
        operands: &'b Operands<T>,
    ) -> Result<Option<Lane<'b>>> {
        let layout =
            if operands.layout == MatrixLayout::RowMajor { "row-major" } else { "col-major" };
        let Entrant { ref name, side, .. } = *entrant;
        Record::Started(name.clone(), side).send();
        let mut entry = Entry::new(name, side, layout);
        let allowance =
            if is_peer(side) { peer_allowance(T::Y::DTYPE, name.ends_with(TF32)) } else { 0.0 };
        let started = match &entrant.contender {
            Ok(contender) => self.survive(contender.start(operands))?,
            Err(error) => {
                entry.outcome = self.excuse(&entry.name, error);
                return Ok(Some(Lane { entry, runner: None, times: Vec::new() }));
            }
        };
        let Some(started) = started.transpose() else { return Ok(None) };
        let checked = started.and_then(|(runner, y)| {
            operands.sample.check(&y, operands.y_layout(), allowance).map(|()| runner)
        });
        match &checked {
            Ok(runner) => {
                (entry.outcome.detail, entry.bytes) = (runner.choice.clone(), runner.bytes);
                entry.model = runner.model.clone();
            }
            Err(error) => entry.outcome = self.blame(&entry, error),
        }
        Ok(Some(Lane { entry, runner: checked.ok(), times: Vec::new() }))
    }

    fn blame(&self, entry: &Entry, error: &anyhow::Error) -> Outcome {
        if is_peer(entry.side) {
            self.excuse(&entry.name, error)
        } else {
            Outcome::new(Verdict::Failed, error)
        }
    }
}

/// One contender with one layout. It has a runner for as long as nothing has gone wrong.
struct Lane<'a> {
    entry: Entry,
    runner: Option<Runner<'a>>,
    times: Vec<f64>,
}

fn is_peer(side: Side) -> bool {
    matches!(side, Side::DensePeer | Side::SparsePeer)
}

/// How many of a contender's copies a product of this width goes through.
pub fn rotated(copies: usize, width: usize) -> usize {
    if is_rotated(width) { copies } else { 1 }
}

/// Whether the matrix comes from memory for each product of this width.
pub fn is_rotated(width: usize) -> bool {
    width <= WIDEST_ROTATED
}

pub fn run_family(worker: &Worker, family: Family) -> Result<()> {
    let peers = Peers::load(worker, family)?;
    for mut job in cases::jobs(worker, family) {
        let widths = job.widths.iter().filter(|&&width| !worker.skips(&job.case_name(width)));
        job.widths = widths.copied().collect();
        if job.widths.is_empty() || worker.skips(&job.name()) {
            continue;
        }
        Record::Started(job.name(), Side::Kit).send();
        match job.dtype {
            Dtype::F64 => run_job::<f64>(worker, &peers, &job)?,
            Dtype::F32 => run_job::<f32>(worker, &peers, &job)?,
            Dtype::F16 => run_job::<f16>(worker, &peers, &job)?,
            Dtype::Bf16 => run_job::<bf16>(worker, &peers, &job)?,
            Dtype::I8 => run_job::<i8>(worker, &peers, &job)?,
            Dtype::E4m3 => run_job::<E4m3>(worker, &peers, &job)?,
            other => anyhow::bail!("the kit cannot time {other}"),
        }
    }
    Ok(())
}

fn run_job<T: Timed>(worker: &Worker, peers: &Peers, job: &Job) -> Result<()> {
    let matrix = job.source.matrix::<T>()?;
    let csr = matrix.to_csr()?;
    let mut field = Field { worker, job, entrants: Vec::new() };
    ours::enter(&mut field, &matrix)?;
    peers.enter(&mut field, &matrix, &csr)?;
    for &width in &job.widths {
        Record::Started(job.name(), Side::Kit).send();
        let entries = field.race(&csr, width)?;
        let case = Case {
            name: job.case_name(width),
            nnz: matrix.nnz(),
            targets: job.targets(width),
            is_in_mean: job.is_in_mean(),
            is_unstructured: job.is_unstructured(),
            entries,
        };
        Record::Timed(case).send();
    }
    Ok(())
}
