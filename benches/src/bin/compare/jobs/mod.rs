//! The comparisons.

mod solvers;
mod spmm;
mod spmv;
mod structured;

use std::path::Path;

use anyhow::Result;
use sparse_benches::inputs::files;
use sparse_benches::machine::Machine;

use crate::Bench;
use crate::race::Outcome;

/// How many times planning is timed.
const PLANS: usize = 3;

/// One product on one input.
pub struct Case {
    pub group: String,
    /// The group in words.
    pub title: String,
    pub name: String,
    pub measure: Measure,
}

/// It gives nothing for an input that the job does not take.
type Measure = Box<dyn Fn(&Bench) -> Result<Option<Outcome>>>;

impl Case {
    fn new(
        (group, title): (&str, &str),
        name: &str,
        measure: impl Fn(&Bench) -> Result<Option<Outcome>> + 'static,
    ) -> Self {
        let [group, title, name] = [group, title, name].map(String::from);
        Self { group, title, name, measure: Box::new(measure) }
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }
}

pub fn all(machine: &Machine, folder: Option<&Path>) -> Result<Vec<Case>> {
    let (layers, matrices): (Vec<_>, _) =
        files(folder)?.into_iter().partition(|(name, _)| name.ends_with(".smtx"));
    let mut cases = spmv::cases(machine, &matrices, &layers)?;
    cases.extend(spmm::cases(&matrices, &layers)?);
    cases.extend(structured::cases());
    cases.extend(solvers::cases(&matrices));
    Ok(cases)
}
