//! The order of the work, and each step's share of the time.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use gpu_kit::{ARCHIVE_FILE, Family, Outcome, Record, SCRIPT_FILE, Side, Survey, Verdict, kit_dir};
use tempfile::TempDir;

use crate::journal::Journal;
use crate::process::{self, End, Limits};
use crate::report::Step;
use crate::{Arguments, table};

/// Where containers and WSL mount the driver, often without telling the loader.
const DRIVER_DIRS: [&str; 2] = ["/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"];
/// Each has a context of its own, which takes about half a gigabyte of the card's memory.
const MAX_PROCESSES: usize = 8;
/// A task of a few seconds counts as hung after this share of the whole time.
const PATIENCE: f64 = 0.075;
/// Shares of the time left when each begins, so what a step does not use goes to those after it.
const PYTHON_SHARE: f64 = 0.15;
const SHORT_SHARE: f64 = 0.4;
const CONFORMANCE_SHARE: f64 = 0.25;
const SANITIZER_SHARE: f64 = 0.15;
/// The share of the whole time that is kept for the kernels that might hang the card.
const WGMMA_SHARE: f64 = 0.25;

struct Run<'a> {
    arguments: &'a Arguments,
    journal: &'a Journal,
    kit: PathBuf,
    library_path: OsString,
    /// For the unpacked kit, and the workers' temporary files, which a killed one cannot remove.
    scratch: TempDir,
    deadline: Instant,
    patience: Duration,
}

pub fn run_all(arguments: &Arguments, journal: &Journal) -> Result<()> {
    let inherited = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let folders = inherited.iter().flat_map(env::split_paths).chain(DRIVER_DIRS.map(PathBuf::from));
    let limit = Duration::from_secs(arguments.seconds.into());
    let scratch = tempfile::tempdir()?;
    let mut run = Run {
        arguments,
        journal,
        kit: unpack(scratch.path())?,
        library_path: env::join_paths(folders)?,
        scratch,
        deadline: Instant::now() + limit,
        patience: limit.mul_f64(PATIENCE),
    };
    let survey = run.survey()?;
    // Nothing else depends on a card that has run a `wgmma` kernel, and a hang there costs little.
    let (last, first) = Family::ALL.split_last().expect("there are families");
    let (deadline, has_last) = (run.deadline, survey.timed.contains(last));
    if has_last && survey.timed.len() > 1 {
        run.deadline -= limit.mul_f64(WGMMA_SHARE);
    }
    if !arguments.only_timing {
        journal.announce(&format!("Probing the PTX wrappers on {}", survey.device.name));
        run.resume(Step::Probe, &["probe"], Vec::new(), run.soon());
        if arguments.filter.is_empty() {
            run.check_python();
        }
    }
    run.check_and_time(&survey, first);
    (run.deadline, run.patience) = (deadline, run.patience / 2);
    run.check_and_time(&survey, &[*last]);
    Ok(())
}

fn unpack(scratch: &Path) -> Result<PathBuf> {
    let (archive, folder) = (kit_dir()?.join(ARCHIVE_FILE), scratch.join("kit"));
    fs::create_dir(&folder)?;
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xzf"]).arg(&archive).arg("-C").arg(&folder);
    let is_unpacked = tar.status().context("cannot start tar")?.success();
    ensure!(is_unpacked, "cannot unpack {} into {}", archive.display(), folder.display());
    Ok(folder)
}

/// In proportion to the matrices that each makes, converts and uploads.
fn weight(family: Family) -> f64 {
    match family {
        Family::Operations => 1.0,
        Family::Host => 2.0,
        Family::Spmv | Family::Spmm | Family::TwoFour | Family::Wgmma => 3.0,
        Family::Blocks => 4.0,
    }
}

impl Run<'_> {
    fn share(&self, share: f64) -> Instant {
        let now = Instant::now();
        now + self.deadline.saturating_duration_since(now).mul_f64(share)
    }

    fn soon(&self) -> Instant {
        self.deadline.min(Instant::now() + self.patience)
    }

    /// The worker's command, behind `wrapper` if that is not empty.
    fn worker(&self, wrapper: &[OsString], task: &[&str]) -> Command {
        let worker = self.kit.join("gpu-kit-worker").into_os_string();
        let mut words = wrapper.iter().chain([&worker]);
        let mut command = Command::new(words.next().unwrap_or(&worker));
        command.args(words).args(task).arg(format!("--filter={}", self.arguments.filter));
        command.arg(format!("--rounds={}", self.arguments.rounds));
        if let Some(stand_ins) = &self.arguments.rehearse {
            command.arg("--rehearse").arg(stand_ins);
        }
        command.env("LD_LIBRARY_PATH", &self.library_path).env("TMPDIR", self.scratch.path());
        command.env("RUST_BACKTRACE", "0");
        command
    }

    fn survey(&self) -> Result<Survey> {
        let mut survey = None;
        let limits = Limits::until(self.share(2.0 * PATIENCE));
        let end =
            process::run(self.worker(&[], &["survey"]), "survey", limits, self.journal, |record| {
                match record {
                    Record::Survey(found) => survey = Some(found),
                    Record::Bandwidth(rate) => {
                        self.journal.update(|report| report.copy_bytes_per_second = Some(rate))
                    }
                    _ => {}
                }
            });
        let survey = survey.with_context(|| {
            format!("no NVIDIA driver and card can be used: {}", end.outcome().detail)
        })?;
        let Survey { device, kernels, timed } = &survey;
        self.journal.update(|report| report.device = Some(device.clone()));
        let is_rehearsal = self.arguments.rehearse.is_some();
        ensure!(is_rehearsal || !device.is_emulated, "the device is the emulator, not a card");
        ensure!(!is_rehearsal || device.is_emulated, "a rehearsal is for the emulator");
        ensure!(
            !timed.is_empty() || !(kernels.is_empty() || self.arguments.only_timing),
            "no family, kernel or case is named like {:?}",
            self.arguments.filter
        );
        if !matches!(end, End::Succeeded) {
            self.note(Step::Timing, "copy", end.outcome());
        }
        if !self.arguments.only_timing {
            self.journal.update(|report| {
                kernels.iter().for_each(|(name, family)| report.add_kernel(name, *family))
            });
        }
        Ok(survey)
    }

    /// Runs the Python package's CUDA tests, on the arrays of each library that is installed.
    fn check_python(&self) {
        self.journal.announce("Checking the Python package");
        let limits = Limits::until(self.share(PYTHON_SHARE));
        let device = if self.arguments.rehearse.is_some() { "emulator" } else { "card" };
        let run = |arguments: &[&str]| {
            let mut python = Command::new("python3");
            python.arg("-B").args(arguments).current_dir(self.kit.join("python"));
            python.env("LD_LIBRARY_PATH", &self.library_path).env("SPARSE_TEST_CUDA", device);
            process::run(python, "python", limits, self.journal, drop)
        };
        let outcome = match run(&["-c", "import hypothesis, pytest, scipy"]) {
            End::Succeeded => {
                run(&["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_cuda.py"])
                    .outcome()
            }
            missing => Outcome::new(Verdict::Skipped, missing.outcome().detail),
        };
        self.note(Step::Python, "test_cuda.py", outcome);
    }

    fn check_and_time(&self, survey: &Survey, families: &[Family]) {
        let is_checked = !self.arguments.only_timing
            && survey.kernels.iter().any(|(_, family)| families.contains(family));
        let hung = if is_checked { self.check(survey, families) } else { Vec::new() };
        let timed: Vec<_> = families.iter().filter(|own| survey.timed.contains(own)).collect();
        for (index, &&family) in timed.iter().enumerate() {
            self.journal.announce(&format!("Timing {family}"));
            let share =
                weight(family) / timed[index..].iter().map(|own| weight(**own)).sum::<f64>();
            let task = ["time", &family.to_string()];
            self.resume(Step::Timing, &task, hung.clone(), self.share(share));
        }
    }

    /// Runs the suite and the sanitizer. Returns the kernels that hung.
    fn check(&self, survey: &Survey, families: &[Family]) -> Vec<String> {
        // A family at a time, since a kernel that hangs slows every process beside it.
        let mut verdicts = Vec::new();
        for &family in families {
            let kernels = survey.kernels.iter().filter(|kernel| kernel.1 == family);
            let kernels: Vec<_> = kernels.map(|kernel| kernel.0.as_str()).collect();
            // A rehearsal's next step is on small matrices too.
            if kernels.is_empty() || self.arguments.rehearse.is_some() {
                verdicts.push(kernels.into_iter().map(|name| (name, Verdict::Passed)).collect());
                continue;
            }
            self.journal.announce(&format!("Checking {family} on small matrices"));
            let limits = Limits { deadline: self.share(SHORT_SHARE), silence: self.patience };
            verdicts.push(self.conform(Step::ShortConformance, &[], &kernels, limits));
        }
        // The families take turns, so that each gets some results if time runs out.
        let longest = verdicts.iter().map(Vec::len).max().unwrap_or(0);
        let in_turn = (0..longest)
            .flat_map(|turn| verdicts.iter().filter_map(move |family| family.get(turn)));
        let those = |wanted| {
            in_turn.clone().filter(move |kernel| kernel.1 == wanted).map(|kernel| kernel.0)
        };
        let sound: Vec<_> = those(Verdict::Passed).collect();

        self.journal.announce("Checking at sizes that fill the card");
        let deadline = self.share(CONFORMANCE_SHARE);
        thread::scope(|scope| {
            if families.contains(&Family::Blocks) && survey.timed.contains(&Family::Blocks) {
                scope.spawn(|| self.compile_triton_kernels(deadline));
            }
            self.conform(Step::Conformance, &[], &sound, Limits::until(deadline));
        });
        // The sanitizer may say why a kernel failed.
        self.sanitize(those(Verdict::Failed).chain(sound).collect());
        those(Verdict::Unfinished).map(String::from).collect()
    }

    /// Fills Triton's cache while nothing is being timed. Timing reports what fails here.
    fn compile_triton_kernels(&self, deadline: Instant) {
        let mut python = Command::new("python3");
        python
            .arg(self.kit.join(SCRIPT_FILE))
            .arg("compile")
            .env("LD_LIBRARY_PATH", &self.library_path);
        process::run(python, "triton", Limits::until(deadline), self.journal, drop);
    }

    fn sanitize(&self, mut kernels: Vec<&str>) {
        self.journal.announce("Checking under compute-sanitizer");
        let deadline = self.share(SANITIZER_SHARE);
        let program = match &self.arguments.rehearse {
            Some(stand_ins) => {
                kernels.truncate(1);
                stand_ins.join("compute-sanitizer")
            }
            None => find_sanitizer(),
        };
        let wrapper = |tool| {
            let options = [
                "--tool",
                tool,
                "--error-exitcode",
                "9",
                "--print-limit",
                "10",
                "--report-api-errors",
                "no",
            ];
            [program.clone().into_os_string()]
                .into_iter()
                .chain(options.map(OsString::from))
                .collect::<Vec<_>>()
        };
        // Where it is missing or refuses the device, it would seem to find a fault in every kernel.
        let trial = self.worker(&wrapper("memcheck"), &["open"]);
        let end = process::run(trial, "sanitizer", Limits::until(deadline), self.journal, drop);
        if !matches!(end, End::Succeeded) {
            let outcome = Outcome::new(Verdict::Skipped, end.outcome().detail);
            return self.note(Step::Memcheck, "compute-sanitizer", outcome);
        }
        self.conform(Step::Memcheck, &wrapper("memcheck"), &kernels, Limits::until(deadline));
        self.conform(Step::Racecheck, &wrapper("racecheck"), &kernels, Limits::until(deadline));
    }

    /// Runs the suite on each kernel, in a process of its own.
    fn conform<'a>(
        &self,
        step: Step,
        wrapper: &[OsString],
        kernels: &[&'a str],
        limits: Limits,
    ) -> Vec<(&'a str, Verdict)> {
        let scale = if step == Step::Conformance { "card" } else { "short" };
        let (waiting, verdicts) = (Mutex::new(kernels.iter()), Mutex::new(Vec::new()));
        let next = || waiting.lock().expect("a panic ends the run").next();
        let work = || {
            while let Some(&kernel) = next() {
                let (command, mut found) =
                    (self.worker(wrapper, &["conform", kernel, scale]), None);
                let end = process::run(command, kernel, limits, self.journal, |record| {
                    if let Record::Checked(_, outcome) = record {
                        found = Some(outcome);
                    }
                });
                // The sanitizer tells of a fault only by its exit status.
                let found = found.unwrap_or_else(|| match end {
                    End::Succeeded => Outcome::new(Verdict::Failed, "it gave no verdict"),
                    _ => end.outcome(),
                });
                let outcome = if found.verdict == Verdict::Passed { end.outcome() } else { found };
                verdicts.lock().expect("a panic ends the run").push((kernel, outcome.verdict));
                self.note(step, kernel, outcome);
            }
        };
        let processes =
            thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_PROCESSES);
        thread::scope(|scope| (0..processes).for_each(|_| drop(scope.spawn(work))));
        verdicts.into_inner().expect("a panic ends the run")
    }

    /// Runs a task of many parts. A fault spoils the whole context, so after a crash or a hang the
    /// task starts again, without the part to blame and those that are done.
    fn resume(&self, step: Step, task: &[&str], mut skipped: Vec<String>, deadline: Instant) {
        let label = task.join(" ");
        loop {
            let mut command = self.worker(&[], task);
            command.args(skipped.iter().map(|name| format!("--skip={name}")));
            let mut running = None;
            let limits = Limits { deadline, silence: self.patience };
            let end = process::run(command, &label, limits, self.journal, |record| match record {
                Record::Started(name, side) => running = Some((name, side)),
                Record::Library(name, state) => {
                    drop(self.journal.update(|report| report.libraries.insert(name, state)))
                }
                Record::Checked(name, outcome) => {
                    self.note(step, &name, outcome);
                    skipped.push(name);
                }
                Record::Timed(case) => {
                    skipped.push(case.name.clone());
                    let name = case.name.clone();
                    let row = self.journal.update(|report| {
                        report.add_case(case);
                        report.cases.last().and_then(table::row)
                    });
                    self.journal.log(&row.unwrap_or(name));
                }
                Record::Survey(_) | Record::Bandwidth(_) => {}
            });
            let mut outcome = end.outcome();
            let (name, side) = match (&end, running) {
                (End::Succeeded, _) => return,
                (End::Died(_) | End::FellSilent, Some(part)) if !skipped.contains(&part.0) => part,
                _ => return self.note(step, &label, outcome),
            };
            outcome.verdict = match side {
                Side::DensePeer | Side::SparsePeer => Verdict::Skipped,
                Side::Planned | Side::Kernel | Side::Host => Verdict::Failed,
                Side::Kit => outcome.verdict,
            };
            self.note(step, &name, outcome);
            skipped.push(name);
        }
    }

    fn note(&self, step: Step, subject: &str, outcome: Outcome) {
        self.journal
            .log(&format!("{step:?} of {subject}: {:?} {}", outcome.verdict, outcome.detail));
        self.journal.update(|report| report.add_check(step, subject, outcome));
    }
}

/// The toolkit's if it is in its usual place, and otherwise whichever is on `PATH`.
fn find_sanitizer() -> PathBuf {
    let toolkit = env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let usual = Path::new(&toolkit).join("bin/compute-sanitizer");
    if usual.is_file() { usual } else { "compute-sanitizer".into() }
}
