//! What the caller can tell the planner.

use sparse_format::Format;
use tile_layout::MatrixLayout;

use crate::Decision;

/// How a plan will be used, and any choices the caller makes for it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct PlanOptions {
    pub(crate) runs: Option<usize>,
    pub(crate) transposed_runs: usize,
    pub(crate) width: usize,
    pub(crate) layout: MatrixLayout,
    pub(crate) adds_to_y: bool,
    pub(crate) transpose: bool,
    pub(crate) changing_values: bool,
    pub(crate) format: Option<Format>,
    pub(crate) kernel: Option<String>,
    pub(crate) unproven_kernels: bool,
    pub(crate) tune: bool,
    pub(crate) saved: Option<Decision>,
}

impl PlanOptions {
    /// Plans for vectors, and for enough runs to repay any conversion.
    pub fn new() -> Self {
        Self {
            runs: None,
            transposed_runs: 0,
            width: 1,
            layout: MatrixLayout::RowMajor,
            adds_to_y: false,
            transpose: false,
            changing_values: false,
            format: None,
            kernel: None,
            unproven_kernels: false,
            tune: false,
            saved: None,
        }
    }

    /// How many products the plan will run. A few do not repay a conversion, and one never does.
    pub fn expected_runs(self, runs: usize) -> Self {
        Self { runs: Some(runs), ..self }
    }

    /// How many products the plan will run [with the transpose](crate::Plan::multiply_transposed), beside
    /// its [`expected_runs`](Self::expected_runs). It starts at 0.
    ///
    /// If they repay it, the plan also holds a transposed copy, under the same options but with a
    /// decision of its own. A GPU and an `i8` X multiply by the transpose in no other way, so there any
    /// number above 0 makes the copy.
    pub fn expected_transposed_runs(self, runs: usize) -> Self {
        Self { transposed_runs: runs, ..self }
    }

    /// How many columns X will usually have. The plan still takes any width.
    pub fn expected_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// Which way X will usually lie: row-major unless this says otherwise. The plan still takes any.
    ///
    /// The row-major inputs of [`Plan::linear`](crate::Plan::linear) count as column-major.
    pub fn expected_layout(self, layout: MatrixLayout) -> Self {
        Self { layout, ..self }
    }

    /// Whether products will usually have a `beta` other than 0, and so read Y. The plan still takes any.
    ///
    /// It matters on a GPU, where some kernels cannot multiply while they wait for Y.
    pub fn expected_beta(self, is_nonzero: bool) -> Self {
        Self { adds_to_y: is_nonzero, ..self }
    }

    /// Whether to multiply by the transpose of the matrix.
    pub fn transpose(self, transpose: bool) -> Self {
        Self { transpose, ..self }
    }

    /// Whether [`set_values`](crate::Plan::set_values) writes in place, and takes values in your own
    /// order: that of the array that made the matrix, duplicates and gaps included.
    ///
    /// The plan then keeps a map of up to four bytes a value, and stores no value in a shorter form. A
    /// matrix given as `Ell`, `Sell`, `Hyb` or `Csr5` was made from no array of yours, and is refused.
    ///
    /// ```
    /// use sparse_dispatch::{Cpu, Csc, Plan, PlanOptions};
    ///
    /// let a = Csc::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], vec![0.0; 4])?;
    /// let mut plan = Plan::new(&Cpu::new(), a, PlanOptions::new().changing_values(true))?;
    /// plan.set_values(&[1.0, 3.0, 2.0, 4.0])?; // Column by column, as `a` was given.
    /// let mut y = [0.0; 2];
    /// plan.spmv(&[1.0, 10.0], &mut y)?;
    /// assert_eq!(y, [21.0, 43.0]);
    /// # Ok::<(), sparse_dispatch::Error>(())
    /// ```
    pub fn changing_values(self, changing_values: bool) -> Self {
        Self { changing_values, ..self }
    }

    /// Uses this format for every product, or fails.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Uses the kernel of this name, or the best of those whose names contain it, or fails.
    ///
    /// [`Target::kernels`](crate::Target::kernels) lists the names. They may change between versions.
    pub fn kernel(self, name: impl Into<String>) -> Self {
        Self { kernel: Some(name.into()), ..self }
    }

    /// Whether to consider the kernels that [might hang a card](crate::Kernel::may_hang), which at
    /// present are the `wgmma` kernels. Naming a kernel also allows it.
    ///
    /// The others are always considered, whether or not they
    /// [have run on real hardware](crate::Kernel::is_proven).
    pub fn unproven_kernels(self, unproven_kernels: bool) -> Self {
        Self { unproven_kernels, ..self }
    }

    /// Whether to time the few best candidates on the device, and keep the fastest.
    ///
    /// It converts the matrix for each, whatever the expected runs. Close rivals may win in turns, and
    /// they round differently: to get the same bits again on the same hardware and threads, pass the
    /// winner to [`decision`](Self::decision).
    pub fn tune(self, tune: bool) -> Self {
        Self { tune, ..self }
    }

    /// Repeats an earlier plan's decision, without searching or tuning.
    ///
    /// Given the [`Plan::decision`](crate::Plan::decision) for the same matrix, the new plan gives the
    /// same bits for every X, or else its reason says why it may not.
    ///
    /// A decision that was made for another device, number of threads, instruction set, size of matrix
    /// or kind of X is stale, and the plan is made afresh. One from another release of this crate is
    /// repeated, though its kernel may now add in another order.
    pub fn decision(self, saved: Decision) -> Self {
        Self { saved: Some(saved), ..self }
    }

    /// Only what they say of the products to come, unless they transpose the matrix. It is not API.
    #[doc(hidden)]
    pub fn only_usage(&self) -> Option<Self> {
        let Self { runs, transposed_runs, width, .. } = *self;
        (!self.transpose).then_some(Self { runs, transposed_runs, width, ..Self::new() })
    }

    /// It is not API.
    #[doc(hidden)]
    pub fn has_changing_values(&self) -> bool {
        self.changing_values
    }

    /// Those of the transposed copy.
    pub(crate) fn for_transpose(self) -> Self {
        let (runs, transpose) = (Some(self.transposed_runs), !self.transpose);
        Self { runs, transposed_runs: 0, transpose, saved: None, ..self }
    }

    /// Whether the plan is for one product, which repays neither a conversion nor a close look.
    pub(crate) fn is_single_run(&self) -> bool {
        !self.tune && self.runs.is_some_and(|runs| runs <= 1)
    }
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self::new()
    }
}
