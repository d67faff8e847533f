//! Does one of the kit's tasks on the device, and prints what it finds as records.

mod cases;
mod check;
mod driver;
mod host;
mod operands;
mod operations;
mod other_kernels;
mod ours;
mod peers;
mod probes;
mod race;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpu_kit::{Device, Family, Outcome, Record, Survey};
use sparse_conformance::{Scale, check_kernel};
use sparse_dispatch::{Backend, Cuda, Dtype, Kernel};

/// One task of the GPU kit. Start `run` instead.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    task: Task,
    #[arg(long, global = true, default_value = "")]
    filter: String,
    #[arg(long, global = true, default_value_t = 1)]
    rounds: usize,
    /// A probe, matrix, case or contender to leave out
    #[arg(long, global = true)]
    skip: Vec<String>,
    /// The folder of stand-ins
    #[arg(long, global = true)]
    rehearse: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Only open the device
    Open,
    /// Describe the device and the work, and measure the copy bandwidth
    Survey,
    /// Print what the emulator's models give for the probes
    Record,
    /// Compare each probe with that record
    Probe,
    /// Run the conformance suite on one kernel
    Conform {
        kernel: String,
        #[arg(value_parser = ["short", "card"])]
        scale: String,
    },
    /// Time a family's kernels beside its peers
    Time { family: Family },
}

/// What every task needs.
struct Worker {
    arguments: Arguments,
    cuda: Cuda,
}

impl Worker {
    fn is_rehearsal(&self) -> bool {
        self.arguments.rehearse.is_some()
    }

    fn skips(&self, name: &str) -> bool {
        self.arguments.skip.iter().any(|skipped| skipped == name)
    }

    fn kernels(&self) -> Vec<Kernel> {
        self.cuda.target().kernels()
    }

    fn survey(&self) -> Result<()> {
        let (info, mut kernels, mut timed) =
            (self.cuda.info(), Vec::<(String, Family)>::new(), Vec::new());
        let filter = self.arguments.filter.as_str();
        for family in Family::ALL {
            let jobs = cases::jobs(self, family);
            let has_cases = match family {
                Family::Operations => !operations::cases(self).is_empty(),
                _ => !jobs.is_empty(),
            };
            timed.extend(has_cases.then_some(family));
            // A kernel is checked with the first family that times it.
            for kernel in jobs.iter().flat_map(|job| &job.kernels) {
                if kernels.iter().all(|(name, _)| name != kernel.name()) {
                    kernels.push((kernel.name().to_owned(), family));
                }
            }
        }
        // The complex kernels are timed among the operations, which force no kernel.
        let is_complex = |kernel: &Kernel| kernel.supports(kernel.format(), Dtype::Cf32);
        for name in self.kernels().into_iter().filter(is_complex).map(Kernel::name) {
            let is_wanted = format!("{}/{name}", Family::Spmv).contains(filter);
            kernels.extend(is_wanted.then(|| (name.into(), Family::Spmv)));
        }
        for name in self.kernels().into_iter().map(Kernel::name).filter(|_| filter.is_empty()) {
            ensure!(kernels.iter().any(|used| used.0 == name), "cases.rs has no case for {name}");
        }
        for (name, family, _) in other_kernels::ALL {
            kernels
                .extend(format!("{family}/{name}").contains(filter).then(|| (name.into(), family)));
        }
        let device = Device {
            name: info.name().into(),
            compute_capability: info.compute_capability(),
            multiprocessors: info.multiprocessors(),
            l2_bytes: info.l2_bytes(),
            driver_cuda_version: driver::version()?,
            is_emulated: info.is_emulated(),
        };
        Record::Survey(Survey { device, kernels, timed }).send();
        let bytes = if info.is_emulated() { 1 << 10 } else { 1 << 29 };
        let rate = driver::copy_bandwidth(&self.cuda, bytes)?;
        if !info.is_emulated() {
            Record::Bandwidth(rate).send();
        }
        Ok(())
    }

    fn conform(&self, name: &str, scale: &str) -> Result<()> {
        let scale =
            if scale == "card" && !self.is_rehearsal() { Scale::Card } else { Scale::Short };
        let result = if let Some((.., checks)) =
            other_kernels::ALL.iter().find(|other| other.0 == name)
        {
            checks.iter().try_for_each(|check| check(&self.cuda, scale))
        } else {
            let kernel = self.kernels().into_iter().find(|kernel| kernel.name() == name);
            check_kernel(&self.cuda, kernel.with_context(|| format!("no kernel is {name}"))?, scale)
        };
        Record::Checked(name.into(), Outcome::of(result)).send();
        Ok(())
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let worker = Worker { arguments, cuda: Cuda::new(0)? };
    match &worker.arguments.task {
        Task::Open => Ok(worker.cuda.zeros::<i8>(1).map(drop)?),
        Task::Survey => worker.survey(),
        Task::Record => {
            ensure!(worker.cuda.info().is_emulated(), "only the emulator runs the models");
            probes::record(&worker.cuda)
        }
        Task::Probe => probes::compare(&worker),
        Task::Conform { kernel, scale } => worker.conform(kernel, scale),
        Task::Time { family: Family::Operations } => operations::run(&worker),
        Task::Time { family: Family::Host } => host::run(&worker),
        Task::Time { family } => race::run_family(&worker, *family),
    }
}

fn main() {
    // On one line, which the supervisor takes as the cause.
    if let Err(error) = run(Arguments::parse()) {
        eprintln!("{error:#}");
        std::process::exit(1);
    }
}
