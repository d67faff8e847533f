//! Chooses a kernel, from statistics and a description of the device alone.

mod cpu;
mod cuda;

use sparse_format::Format;
use tile_layout::DenseLayout;

use crate::{Decision, Error, PlanOptions, Result, Stats, Target};

/// The kinds of X that call for different kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// One column, or columns that are best taken one at a time.
    Columns,
    /// Contiguous rows, wide enough to vectorise along.
    Rows,
}

impl Operand {
    pub fn of(x: DenseLayout) -> Self {
        const MIN_ROW_WIDTH: usize = 4;
        if x.cols() >= MIN_ROW_WIDTH && x.col_stride() == 1 { Self::Rows } else { Self::Columns }
    }

    pub fn expected(options: &PlanOptions) -> Self {
        Self::of(DenseLayout::row_major(1, options.width))
    }
}

/// A kernel that suits the matrix, and the sentence that says so.
struct Preference {
    kernel: &'static str,
    reason: String,
}

/// What [`Plan::new`](crate::Plan::new) would choose, for a row-major X of the expected width.
///
/// `stats` are those of the matrix as it multiplies, so of the transpose if that is asked for.
///
/// # Errors
/// If `options` ask for a kernel that `target` lacks, or one that does not use their format.
pub fn select(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Decision> {
    select_for(Operand::expected(options), stats, target, options)
}

pub(crate) fn select_for(
    operand: Operand,
    stats: &Stats,
    target: &Target,
    options: &PlanOptions,
) -> Result<Decision> {
    let allowed = allowed_kernels(target, options)?;
    let preferences = match target {
        Target::Cpu => cpu::preferences(operand, stats, options),
        Target::Cuda(device) => cuda::preferences(stats, device, options),
    };
    let favourite = preferences[0].kernel;
    let is_allowed = |preference: Preference| {
        let kernel = allowed.iter().find(|(name, _)| *name == preference.kernel)?;
        Some((*kernel, preference.reason))
    };
    let best_allowed = preferences.into_iter().find_map(is_allowed);
    let ((kernel, format), reason) = best_allowed.unwrap_or((allowed[0], String::new()));
    let reason = match kernel == favourite {
        true => reason,
        false => format!("it was asked for; the planner would have chosen {favourite}"),
    };
    Ok(Decision { format, kernel: kernel.to_owned(), reason })
}

/// The kernels that the caller's choices leave: at least one.
fn allowed_kernels(target: &Target, options: &PlanOptions) -> Result<Vec<(&'static str, Format)>> {
    let mut kernels = target.kernels();
    if let Some(wanted) = &options.kernel {
        let choices: Vec<_> = kernels.iter().map(|&(name, _)| name).collect();
        let part = wanted.to_ascii_lowercase();
        let is_exact = choices.contains(&part.as_str());
        kernels.retain(|&(name, _)| if is_exact { name == part } else { name.contains(&part) });
        if kernels.is_empty() || part.is_empty() {
            return Err(Error::UnknownKernel {
                device: target.name(),
                name: wanted.clone(),
                choices,
            });
        }
    }
    if let Some(format) = options.format {
        kernels.retain(|kernel| kernel.1 == format);
        if kernels.is_empty() {
            return Err(Error::KernelLacksFormat { format });
        }
    }
    Ok(kernels)
}

/// "1 run", "500 runs" or "many runs".
fn describe_runs(options: &PlanOptions) -> String {
    match options.runs {
        Some(1) => "1 run".to_owned(),
        Some(runs) => format!("{runs} runs"),
        None => "many runs".to_owned(),
    }
}
