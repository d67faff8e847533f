//! What a model's `config.json` says of its weights.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Checkpoint;
use crate::Fault;
use crate::limits::check_memory;

/// The whole file, or null if there is none.
#[derive(Debug)]
pub(super) struct Config(Value);

impl Checkpoint {
    pub(super) fn config_path(&self) -> PathBuf {
        self.shards[0].path.with_file_name("config.json")
    }

    pub(super) fn config(&self) -> Result<&Config, Fault> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let value = match read_json(&self.config_path()) {
            Err(Fault::Io(error)) if error.kind() == io::ErrorKind::NotFound => Value::Null,
            read => read.map_err(|fault| Fault::Damaged {
                what: "the config.json beside the weights cannot be read",
                cause: fault.to_string(),
            })?,
        };
        Ok(self.config.get_or_init(|| Config(value)))
    }
}

impl Config {
    /// Every value of this key, at any depth, as a model may be made of several others.
    pub(super) fn all(&self, key: &str) -> Vec<&Value> {
        let (mut found, mut pending) = (Vec::new(), vec![&self.0]);
        while let Some(value) = pending.pop() {
            found.extend(value.get(key));
            pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        }
        found
    }

    /// Every text under this key.
    pub(super) fn texts(&self, key: &str) -> Vec<&str> {
        self.all(key).into_iter().filter_map(Value::as_str).collect()
    }
}

/// Reads JSON as Python writes it, which may hold `Infinity` or `NaN`.
pub(super) fn read_json(path: &Path) -> Result<Value, Fault> {
    /// The most that a parsed value takes for each byte of its text.
    const BYTES_PER_BYTE: u64 = 48;
    let found = path.metadata()?;
    if !found.is_file() {
        return Err(Fault::Encoding { found: "is a folder or a pipe", remedy: "it must be JSON" });
    }
    check_memory(found.len().saturating_mul(BYTES_PER_BYTE))?;
    json5::from_str(&fs::read_to_string(path)?).map_err(|error| Fault::Damaged {
        what: "this is not valid JSON",
        cause: error.to_string(),
    })
}
