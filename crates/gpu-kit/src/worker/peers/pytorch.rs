//! cuSPARSELt and Triton, through `torch_peers.py`, which takes its turns like any other contender.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use gpu_kit::{Record, SCRIPT_FILE, kit_dir};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sparse_dispatch::{Element, MatrixLayout, Shape};
use tempfile::NamedTempFile;

use crate::check::peer_allowance;
use crate::operands::{Operands, Timed};
use crate::race::{Contender, Runner, Started, rotated};

/// The script, or nothing if it has died. It holds one matrix at a time.
pub struct Pytorch(RefCell<Option<Script>>);

/// It ends when its input closes.
struct Script {
    process: Child,
    replies: BufReader<ChildStdout>,
}

pub struct Loaded<'a> {
    pytorch: &'a Pytorch,
    copies: usize,
}

impl Script {
    fn start() -> Result<Self> {
        let mut python = Command::new("python3");
        python.arg(kit_dir()?.join(SCRIPT_FILE)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = python.spawn().context("cannot start python3")?;
        Ok(Self { replies: BufReader::new(process.stdout.take().context("no pipe")?), process })
    }

    fn exchange(&mut self, request: &Value) -> Result<Value> {
        let (mut requests, mut reply) =
            (self.process.stdin.as_ref().context("no pipe")?, String::new());
        requests.write_all(format!("{request}\n").as_bytes())?;
        ensure!(self.replies.read_line(&mut reply)? > 0, "it gave no reply");
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Pytorch {
    pub fn start() -> Result<(Self, String)> {
        let pytorch = Self(RefCell::new(Some(Script::start()?)));
        let mut versions: BTreeMap<String, String> = pytorch.ask(&json!({"call": "versions"}))?;
        let version = versions.remove("PyTorch").unwrap_or_default();
        versions.into_iter().for_each(|(name, version)| Record::Library(name, version).send());
        Ok((pytorch, version))
    }

    /// `dense` is row-major. Without a block size, it is 2:4.
    pub fn upload<T: Element>(
        &self,
        dense: &[T],
        shape: Shape,
        block: Option<usize>,
        copies: usize,
    ) -> Result<Loaded<'_>> {
        if self.0.borrow().is_none() {
            self.0.replace(Some(Script::start()?));
        }
        let file = holding(dense)?;
        self.ask::<()>(&json!({
            "call": "load", "path": file.path(), "dtype": T::DTYPE, "rows": shape.rows(),
            "cols": shape.cols(), "block": block, "copies": copies,
        }))?;
        Ok(Loaded { pytorch: self, copies })
    }

    fn ask<R: DeserializeOwned>(&self, request: &Value) -> Result<R> {
        let mut script = self.0.take().context("the script has stopped")?;
        let mut reply = script
            .exchange(request)
            .context("the script stopped; is PyTorch installed? See the log")?;
        if reply["is_fatal"] != true {
            self.0.replace(Some(script));
        }
        match reply["error"].as_str() {
            Some(error) => Err(anyhow!("{error}")),
            None => Ok(serde_json::from_value(reply["answer"].take())?),
        }
    }
}

impl<T: Timed> Contender<T> for Loaded<'_> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>> {
        let (file, by_rows) =
            (holding(&operands.host_x)?, operands.layout == MatrixLayout::RowMajor);
        let fastest_first: Vec<String> = self.pytorch.ask(&json!({
            "call": "start", "path": file.path(), "width": operands.width, "by_rows": by_rows,
            "copies": rotated(self.copies, operands.width),
        }))?;
        let check = |name: &str| {
            let request = json!({"call": "choose", "name": name, "path": file.path()});
            self.pytorch.ask::<()>(&request)?;
            let y: Vec<T::Y> = bytemuck::pod_collect_to_vec(&fs::read(&file)?);
            let (found, needed) = (y.len(), operands.y.len());
            ensure!(found == needed, "Y has {found} elements, not {needed}");
            let allowance = peer_allowance(T::Y::DTYPE, false);
            operands.sample.check(&y, operands.y_layout(), allowance).map(|()| y)
        };
        let mut faults = Vec::new();
        for name in fastest_first {
            match check(&name) {
                Err(error) => faults.push(format!("{name} was wrong: {error:#}")),
                Ok(y) => {
                    let request = json!({"call": "time", "by_rows": by_rows});
                    let time = Box::new(move || self.pytorch.ask(&request));
                    let choice = [vec![name], faults].concat().join("; ");
                    return Ok(Some((Runner { time, choice, bytes: None, model: None }, y)));
                }
            }
        }
        Err(anyhow!(faults.join("; ")))
    }
}

fn holding<T: Element>(values: &[T]) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(bytemuck::cast_slice(values))?;
    Ok(file)
}
