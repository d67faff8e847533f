//! Which kernel serves each kind of operand.

use sparse_format::Format;

use crate::select::{Operand, is_structured, select_for};
use crate::{Decision, Kernel, PlanOptions, Result, Stats, Target};

pub(crate) struct Route {
    operand: Operand,
    pub decision: Decision,
    pub kernel: Kernel,
    /// Into `Routes::formats`.
    pub format_index: usize,
}

pub(crate) struct Routes {
    is_structured: bool,
    routes: Vec<Route>,
    formats: Vec<(Format, Vec<Kernel>)>,
}

impl Routes {
    pub fn select(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Self> {
        let expected = crate::select(stats, target, options)?;
        let is_structured = is_structured(expected.format);
        let mut all = Self { is_structured, routes: Vec::new(), formats: Vec::new() };
        for operand in Operand::kinds(is_structured) {
            let (kernel, decision) = select_for(operand, stats, target, options)?;
            let format_index = all.add(decision.format, kernel);
            all.routes.push(Route { operand, decision, kernel, format_index });
        }
        Ok(all)
    }

    fn add(&mut self, format: Format, kernel: Kernel) -> usize {
        let index =
            self.formats.iter().position(|(known, _)| *known == format).unwrap_or_else(|| {
                self.formats.push((format, Vec::new()));
                self.formats.len() - 1
            });
        let kernels = &mut self.formats[index].1;
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
        index
    }

    /// Each format in use, with its kernels.
    pub fn formats(&self) -> &[(Format, Vec<Kernel>)] {
        &self.formats
    }

    pub fn get(&self, operand: Operand) -> &Route {
        let kind = operand.kind(self.is_structured);
        self.routes.iter().find(|route| route.operand == kind).expect("every kind has a route")
    }
}
