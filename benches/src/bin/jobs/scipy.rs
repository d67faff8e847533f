//! SciPy, in a process of its own that times itself.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use sparse_dispatch::{Csr, Element};

pub struct SciPy {
    child: Child,
    replies: BufReader<ChildStdout>,
    pub version: String,
}

impl SciPy {
    pub fn start() -> Result<Self> {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("scipy_peer.py")]).env("OPENBLAS_NUM_THREADS", "1");
        let mut child = python
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start python3")?;
        let replies = BufReader::new(child.stdout.take().expect("it was piped"));
        let mut scipy = Self { child, replies, version: String::new() };
        scipy.version = scipy.reply()?;
        Ok(scipy)
    }

    /// Hands over the product that `sample` will time.
    pub fn load<T: Element>(
        &mut self,
        a: &Csr<T>,
        width: usize,
        is_transposed: bool,
    ) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("a.npz");
        sparse_io::write_npz(&path, a)?;
        self.ask(&serde_json::to_string(&(path, width, is_transposed))?).map(drop)
    }

    /// One measurement of `A @ x`, in seconds.
    pub fn sample(&mut self) -> Result<f64> {
        self.ask("null")
    }

    fn ask(&mut self, request: &str) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().expect("it was piped"), "{request}")?;
        Ok(self.reply()?.parse()?)
    }

    fn reply(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "SciPy stopped");
        Ok(line.trim().to_owned())
    }
}
