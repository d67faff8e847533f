//! The report and the log, kept on disk as the run goes, so that a killed run still leaves both.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::report::Report;

pub struct Journal {
    folder: PathBuf,
    start: Instant,
    log: File,
    report: Mutex<Report>,
}

impl Journal {
    pub fn create(folder: &Path, report: Report) -> Result<Self> {
        let log = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("log.txt")));
        let log = log.with_context(|| format!("cannot write in {}", folder.display()))?;
        save(folder, &report)?;
        Ok(Self { folder: folder.into(), start: Instant::now(), log, report: Mutex::new(report) })
    }

    /// A line that cannot be written is not worth the rest of the run.
    pub fn log(&self, line: &str) {
        let line = format!("[{:5.1}] {line}\n", self.start.elapsed().as_secs_f64());
        let _ = (&self.log).write_all(line.as_bytes());
    }

    /// Logs a line, and shows it as progress.
    pub fn announce(&self, line: &str) {
        eprintln!("[{:3} s] {line}", self.start.elapsed().as_secs());
        self.log(line);
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Report) -> T) -> T {
        let mut report = self.report.lock().expect("a panic ends the run");
        let answer = change(&mut report);
        if let Err(error) = save(&self.folder, &report) {
            eprintln!("{error:#}");
        }
        answer
    }

    pub fn close(self) -> Result<Report> {
        let report = self.report.into_inner().expect("a panic ends the run");
        save(&self.folder, &report)?;
        Ok(report)
    }
}

fn save(folder: &Path, report: &Report) -> Result<()> {
    let (draft, path) = (folder.join("report.part"), folder.join("report.json"));
    (fs::write(&draft, serde_json::to_vec_pretty(report)?).and_then(|()| fs::rename(draft, &path)))
        .with_context(|| format!("cannot write {}", path.display()))
}
