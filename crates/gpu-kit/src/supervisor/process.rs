//! Runs one process under a time limit.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use gpu_kit::{Outcome, Record, Verdict};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::journal::Journal;

/// Keeps the log small enough to send, whatever a sanitizer finds.
const MAX_LOGGED_BYTES: usize = 128 << 10;
const POLL: Duration = Duration::from_millis(20);
/// A process that is stuck in the driver may outlive its killing.
const TIME_TO_DIE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Limits {
    pub deadline: Instant,
    /// The longest wait for the next record.
    pub silence: Duration,
}

impl Limits {
    pub fn until(deadline: Instant) -> Self {
        Self { deadline, silence: Duration::MAX }
    }
}

pub enum End {
    Succeeded,
    /// With the exit status and the last line printed.
    Died(String),
    FellSilent,
    OutOfTime,
}

impl End {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Succeeded => Outcome::new(Verdict::Passed, ""),
            Self::Died(cause) => Outcome::new(Verdict::Failed, cause),
            Self::FellSilent => Outcome::new(Verdict::Unfinished, "it hung"),
            Self::OutOfTime => Outcome::new(Verdict::Unfinished, "time ran out"),
        }
    }
}

/// Hands over each record that `command` prints, and logs its other lines under `label`.
pub fn run(
    mut command: Command,
    label: &str,
    limits: Limits,
    journal: &Journal,
    mut receive: impl FnMut(Record),
) -> End {
    if Instant::now() >= limits.deadline {
        return End::OutOfTime;
    }
    let program = command.get_program().display().to_string();
    command.stdin(Stdio::null()).process_group(0);
    let (mut child, lines) = match start(command) {
        Ok(started) => started,
        Err(error) => return End::Died(format!("cannot start {program}: {error}")),
    };
    let (mut heard, mut logged, mut last_line) = (Instant::now(), 0, String::new());
    let mut status: Option<ExitStatus> = None;
    let end = loop {
        match (lines.recv_timeout(POLL), status) {
            (Ok(line), _) => match serde_json::from_str(&line) {
                Ok(record) => {
                    heard = Instant::now();
                    receive(record);
                }
                Err(_) => {
                    logged += line.len() + label.len() + 16;
                    if logged <= MAX_LOGGED_BYTES {
                        journal.log(&format!("{label}: {line}"));
                    }
                    last_line = line;
                }
            },
            (Err(mpsc::RecvTimeoutError::Disconnected), Some(status)) => {
                let died = || End::Died(format!("{status}: {last_line}"));
                break if status.success() { End::Succeeded } else { died() };
            }
            (Err(_), _) => {
                thread::sleep(POLL / 10);
                status = child.try_wait().ok().flatten();
                // Its own children would hold the pipe open.
                if status.is_some() {
                    kill_group(&child);
                }
            }
        }
        if Instant::now() >= limits.deadline {
            break End::OutOfTime;
        } else if heard.elapsed() > limits.silence {
            break End::FellSilent;
        }
    };
    if status.is_none() {
        kill_group(&child);
        let killed = Instant::now();
        while matches!(child.try_wait(), Ok(None)) && killed.elapsed() < TIME_TO_DIE {
            thread::sleep(POLL);
        }
    }
    end
}

/// The lines are those of both output streams. They end once no process can write more.
fn start(mut command: Command) -> io::Result<(Child, Receiver<String>)> {
    let (sender, lines) = mpsc::sync_channel(1024);
    let ((out, out_writer), (err, err_writer)) = (io::pipe()?, io::pipe()?);
    let child = command.stdout(out_writer).stderr(err_writer).spawn()?;
    for (pipe, sender) in [(out, sender.clone()), (err, sender)] {
        thread::spawn(move || {
            let mut lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
    }
    Ok((child, lines))
}

/// Fails only if the group is gone already.
fn kill_group(child: &Child) {
    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
}
