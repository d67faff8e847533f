//! New values for a plan's pattern.

use sparse_format::{Element, Format, Matrix, OperandError};
use tile_layout::AsDense;

use super::{Plan, Routes, oriented, prepare};
use crate::backend::{Gather, Prepared};
use crate::select::is_structured;
use crate::{Backend, PlanOptions, Result};

/// How the caller's values relate to the prepared matrix's.
pub(super) enum Origin<T: Element, B: Backend> {
    /// The kernels take this many in the caller's order, so the host's copy need not be kept.
    Direct { count: usize },
    /// They were converted from this matrix. The gather is made when it is first needed.
    Converted { given: Matrix<T>, gather: Option<B::Gather<T>> },
}

impl<T: Element, B: Backend> Origin<T, B> {
    pub fn new(given: Matrix<T>, routes: &Routes, options: &PlanOptions) -> Self {
        if !options.transpose && structured_format(routes) == Some(given.format()) {
            Self::Direct { count: given.values().len() }
        } else {
            Self::Converted { given, gather: None }
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Direct { count } => *count,
            Self::Converted { given, .. } => given.values().len(),
        }
    }
}

impl<T: Element, B: Backend> Plan<T, B> {
    /// Replaces the values, keeping the pattern and the decisions.
    ///
    /// `values` lie on the back end, in the order of [`Matrix::values`] for the matrix as it was
    /// given, before any transposition. A block or 2:4 plan without fill repacks them there. Any
    /// other plan converts the matrix again, on the host.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length, or memory runs out. The plan is
    /// then unchanged.
    pub fn set_values(&mut self, values: &(impl AsDense<T, B::Space> + ?Sized)) -> Result<()> {
        let values = values.as_dense();
        OperandError::check_vector("values", self.origin.count(), values.layout())?;
        let Origin::Converted { given, gather } = &mut self.origin else {
            let replaced = self.prepared[0].set_values(values)?;
            assert!(replaced, "the kernels of a structured format take new values");
            return Ok(());
        };
        if let (None, Some(format)) = (&gather, structured_format(&self.routes)) {
            *gather = Some(self.backend.prepare_gather(order(given, format, &self.options)?)?);
        }
        if let Some(gather) = gather
            && self.prepared[0].set_values(gather.apply(values)?)?
        {
            return Ok(());
        }
        let changed = given.with_values(self.backend.to_host(values)?)?;
        self.prepared = prepare(&self.backend, &oriented(&changed, &self.options)?, &self.routes)?;
        *given = changed;
        Ok(())
    }
}

fn structured_format(routes: &Routes) -> Option<Format> {
    match routes.formats() {
        [(format, _)] if is_structured(*format) => Some(*format),
        _ => None,
    }
}

/// Which given value each converted one is, found by converting a matrix that numbers its own.
/// Fill, which converts as 0, comes out as an index past the end.
fn order<T: Element>(given: &Matrix<T>, format: Format, options: &PlanOptions) -> Result<Vec<u32>> {
    let numbers = (1..=given.values().len() as u32).map(f32::from_bits).collect();
    let converted = oriented(&given.with_values(numbers)?, options)?.convert(format)?;
    Ok(converted.values().iter().map(|number| number.to_bits().wrapping_sub(1)).collect())
}
