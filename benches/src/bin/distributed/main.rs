//! SpMV on MPI ranks, beside PETSc and our own threads. Run it with `cargo xtask bench distributed`.

mod petsc;
mod traffic;

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use sparse_benches::inputs::{Operands, files, generated, select};
use sparse_benches::machine::Machine;
use sparse_benches::timing::{geometric_mean, least, median, sample, settle};
use sparse_dispatch::{Cpu, Csr, MatrixLayout, Plan, PlanOptions};
use sparse_mpi::DistributedPlan;
use sparse_mpi::mpi::topology::SimpleCommunicator as Ranks;
use sparse_mpi::mpi::traits::{Communicator, CommunicatorCollectives, Root};
use sparse_mpi::mpi::{self, Threading};

use crate::petsc::Petsc;

/// Each is several times a large cache.
const LARGE: [&str; 3] = ["poisson3d:200", "stencil27:110", "powerlaw:2000000"];
const BATCH: Duration = Duration::from_millis(5);

#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these, such as `distributed/files`
    filters: Vec<String>,
    /// A folder of matrix files to add
    #[arg(long)]
    matrices: Option<PathBuf>,
    /// How many times each product is timed
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// PETSc's library, with real scalars and 32-bit indices
    #[arg(long)]
    petsc: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { filters, matrices, rounds, petsc } = Arguments::parse();
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).context("no MPI")?;
    let (world, petsc) = (universe.world(), Petsc::load(&petsc)?);
    let say = |line: &str| (world.rank() == 0).then(|| println!("{line}"));
    let groups = [("files", files(matrices.as_deref())?), ("large", generated(&LARGE)?)];
    let groups = groups.into_iter().chain([("traffic", generated(&traffic::MATRICES)?)]);
    let named = groups.flat_map(|(group, all)| all.into_iter().map(move |own| (group, own)));
    let mut cases = Vec::from_iter(named);
    select(&mut cases, &filters, |(group, (name, _))| format!("distributed/{group}/{name}"))?;

    say(&format!("{}\n{} ranks, PETSc {}", Machine::detect(), world.size(), petsc.version()?));
    for group in cases.chunk_by(|a, b| a.0 == b.0) {
        let sources = group.iter().map(|own| &own.1);
        if group[0].0 == "traffic" {
            if world.rank() == 0 {
                traffic::print(sources)?;
            }
            continue;
        }
        say("\n| Matrix | Ours, µs | Over PETSc | Over our threads |\n|---|---|---|---|");
        let mut ratios = Vec::new();
        for (name, source) in sources {
            let whole = source.read_csr::<f64>()?;
            if whole.shape().rows() == whole.shape().cols() {
                let [ours, peer, threads] = race(&world, &petsc, whole, rounds)?;
                let (micros, own) = (ours * 1e6, [peer / ours, threads / ours]);
                say(&format!("| {name} | {micros:.1} | {:.2}x | {:.2}x |", own[0], own[1]));
                ratios.push(own);
            }
        }
        let [peer, threads] = [0, 1].map(|column| {
            let each = ratios.iter().map(|own| own[column]);
            format!("{:.2}x (least {:.2}x)", geometric_mean(each.clone()), least(each))
        });
        say(&format!("| Geometric mean | | {peer} | {threads} |"));
    }
    Ok(())
}

/// The seconds of our ranks, of PETSc's faster format, and on rank 0 of as many threads in one process.
fn race(world: &Ranks, petsc: &Petsc, whole: Csr<f64>, rounds: u16) -> Result<[f64; 3]> {
    let edge = |rank: i32| match whole.nnz() * rank as usize / world.size() as usize {
        due if due == whole.nnz() => whole.shape().rows(),
        due => whole.pattern().offsets().partition_point(|&offset| (offset as usize) < due),
    };
    let own = whole.slice_rows(edge(world.rank())..edge(world.rank() + 1))?;
    let mut plan = DistributedPlan::new(world, &Cpu::new(), own.view(), PlanOptions::new())?;
    let operands = Operands::<f64>::new(whole.shape(), 1, MatrixLayout::RowMajor);
    let (x, mut y) = (&operands.x[plan.columns()], vec![f64::NAN; own.shape().rows()]);
    let check = Operands::<f64>::new(own.shape(), 1, MatrixLayout::RowMajor).checker(&own, 512)?;
    let mut peers = Vec::new();
    for format in [c"aij", c"sell"] {
        // PETSc's sliced ELL pads each slice to its longest row, so it may be far slower.
        let peer = petsc.matrix(format, &own, x)?;
        peer.multiply();
        check(&peer.y()?).with_context(|| format!("PETSc's {format:?} is wrong"))?;
        peers.push(peer);
    }
    let cpu = Cpu::new().with_threads(world.size() as usize)?;
    let threaded =
        (world.rank() == 0).then(|| Plan::new(&cpu, whole, PlanOptions::new())).transpose()?;

    let (mut samples, mut whole_y) = ([(); 4].map(|()| Vec::new()), operands.blank_y::<f64>());
    for _ in 0..rounds {
        samples[0].push(together(world, || plan.spmv(x, &mut y).expect("the operands fit")));
        for (peer, samples) in peers.iter().zip(&mut samples[1..]) {
            samples.push(together(world, || peer.multiply()));
        }
        settle();
        let threads = |plan| sample(|| operands.multiply(plan, &mut whole_y));
        samples[3].push(threaded.as_ref().map_or(f64::NAN, threads));
        settle();
        wait_asleep(world);
    }
    check(&y).context("our product is wrong")?;
    let [ours, aij, sell, threads] = samples.map(|own| median(&own));
    Ok([ours, aij.min(sell), threads])
}

/// The mean time of a call that all ranks make equally often. The first batches find how often.
fn together(world: &Ranks, mut call: impl FnMut()) -> f64 {
    let mut calls = 1;
    call();
    loop {
        world.barrier();
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        world.barrier();
        let mut seconds = start.elapsed().as_secs_f64();
        world.process_at_rank(0).broadcast_into(&mut seconds);
        if seconds >= BATCH.as_secs_f64() {
            return seconds / f64::from(calls);
        }
        calls *= 2;
    }
}

/// A plain barrier spins, and would take a core from the threads.
fn wait_asleep(world: &Ranks) {
    let mut request = world.immediate_barrier();
    while let Err(pending) = request.test() {
        request = pending;
        sleep(Duration::from_millis(20));
    }
}
