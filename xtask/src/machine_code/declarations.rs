//! Reads the comment lines in which a family says what its machine code must hold:
//!
//! ```text
//! // sass spmv_sell_*: LDG\.E\.128 && SHFL
//! // dynamic-shared spmm_wide_*: 98304
//! ```

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

pub struct Declaration {
    pub glob: String,
    pub requirement: Requirement,
    names: Regex,
}

pub enum Requirement {
    /// Each pattern matches some instruction.
    Instructions(Vec<Regex>),
    /// The kernel reaches its occupancy when launched with this many bytes.
    DynamicShared(u32),
}

impl Declaration {
    pub fn covers(&self, entry_point: &str) -> bool {
        self.names.is_match(entry_point)
    }
}

pub fn parse(source: &str) -> Result<Vec<Declaration>> {
    let syntax = Regex::new(r"^\s*// (sass|dynamic-shared) +([^\s:]+):(.*)$")?;
    let mut declarations = Vec::new();
    for (number, line) in (1..).zip(source.lines()) {
        let Some(found) = syntax.captures(line) else { continue };
        let (_, [kind, glob, body]) = found.extract();
        let requirement = requirement(kind, body).with_context(|| format!("line {number}"))?;
        let names = regex_lite::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
        let names = Regex::new(&format!("^{names}$"))?;
        declarations.push(Declaration { glob: glob.into(), requirement, names });
    }
    Ok(declarations)
}

fn requirement(kind: &str, body: &str) -> Result<Requirement> {
    if kind == "dynamic-shared" {
        return Ok(Requirement::DynamicShared(body.trim().parse()?));
    }
    let patterns = body.split("&&").map(str::trim).map(|pattern| {
        ensure!(!pattern.is_empty(), "an empty pattern would match every kernel");
        Ok(Regex::new(pattern)?)
    });
    Ok(Requirement::Instructions(patterns.collect::<Result<_>>()?))
}
