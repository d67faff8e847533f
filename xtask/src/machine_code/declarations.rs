//! Reads the comment lines in which a module says what its machine code must hold:
//!
//! ```text
//! // sass sell_32_*: LDG\.E\.128 && SHFL
//! // dynamic-shared csr_staged_*: 82944
//! // loop sell_32_*: LDG\.E\.EF, 120 instructions, 2 round trips
//! // together csr_merge_*: LDG\.E\.EF\.128
//! // warps two_four_narrow_*: 8
//! ```
//!
//! A name that ends like `@sm_89` holds only that architecture's code to the line.

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

pub struct Declaration {
    pub glob: String,
    pub requirement: Requirement,
    names: Regex,
    architecture: Option<String>,
}

pub enum Requirement {
    /// Each pattern matches some instruction.
    Instructions(Vec<Regex>),
    /// The kernel reaches its occupancy when launched with this many bytes.
    DynamicShared(u32),
    /// Each innermost loop with an instruction like `pattern` takes no more than this.
    Loop { pattern: Regex, instructions: usize, round_trips: usize },
    /// The loads like this are all in flight at once.
    Together(Regex),
    /// This many warps are resident even where a block has only 99 KiB.
    Warps(u32),
}

impl Declaration {
    pub fn covers(&self, entry_point: &str) -> bool {
        self.names.is_match(entry_point)
    }

    pub fn holds_on(&self, architecture: &str) -> bool {
        self.architecture.as_ref().is_none_or(|only| only == architecture)
    }
}

pub fn parse(source: &str) -> Result<Vec<Declaration>> {
    let syntax = Regex::new(r"^\s*// (sass|dynamic-shared|loop|together|warps) +([^\s:]+):(.*)$")?;
    let mut declarations = Vec::new();
    for (number, line) in (1..).zip(source.lines()) {
        let Some(found) = syntax.captures(line) else { continue };
        let (_, [kind, glob, body]) = found.extract();
        let requirement = requirement(kind, body).with_context(|| format!("line {number}"))?;
        let (glob, architecture) =
            glob.split_once('@').map_or((glob, None), |(glob, only)| (glob, Some(only.into())));
        let names = regex_lite::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
        let names = Regex::new(&format!("^{names}$"))?;
        declarations.push(Declaration { glob: glob.into(), requirement, names, architecture });
    }
    Ok(declarations)
}

fn requirement(kind: &str, body: &str) -> Result<Requirement> {
    let pattern = |text: &str| {
        ensure!(!text.trim().is_empty(), "an empty pattern would match every kernel");
        Ok(Regex::new(text.trim())?)
    };
    Ok(match kind {
        "dynamic-shared" => Requirement::DynamicShared(body.trim().parse()?),
        "warps" => Requirement::Warps(body.trim().parse()?),
        "together" => Requirement::Together(pattern(body)?),
        "loop" => {
            let syntax = Regex::new(r"^(.*), (\d+) instructions, (\d+) round trips?$")?;
            let found = syntax.captures(body);
            let found = found.context("expected `PATTERN, N instructions, N round trips`")?;
            Requirement::Loop {
                pattern: pattern(&found[1])?,
                instructions: found[2].parse()?,
                round_trips: found[3].parse()?,
            }
        }
        _ => Requirement::Instructions(body.split("&&").map(pattern).collect::<Result<_>>()?),
    })
}
