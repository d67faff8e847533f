//! Chooses a kernel, from statistics and a description of the device alone.

mod cpu;
mod cpu_blocks;
mod cpu_two_four;
mod cuda;
mod cuda_blocks;
mod cuda_two_four;
mod operand;

use sparse_format::Format;

pub(crate) use self::operand::Operand;
use crate::{Decision, Error, Kernel, PlanOptions, Result, Stats, Target};

/// Converting CSR to 2:4 costs about what this many columns of X gain by it.
const COLUMNS_TO_REPAY_TWO_FOUR: usize = 32;

/// A product to choose a kernel for.
struct Workload<'a> {
    stats: &'a Stats,
    operand: Operand,
    options: &'a PlanOptions,
}

/// A kernel that suits a workload, and the sentence that says so.
struct Preference {
    kernel: &'static str,
    reason: String,
}

/// What [`Plan::new`](crate::Plan::new) would choose, for a row-major X of the expected width.
///
/// `stats` are those of the matrix as it multiplies, so of the transpose if that is asked for.
///
/// # Errors
/// If `options` ask for a kernel that `target` lacks, or one that cannot take the matrix.
pub fn select(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Decision> {
    Ok(select_for(Operand::expected(options), stats, target, options)?.1)
}

pub(crate) fn select_for(
    operand: Operand,
    stats: &Stats,
    target: &Target,
    options: &PlanOptions,
) -> Result<(Kernel, Decision)> {
    let workload = Workload { stats, operand: operand.rounded(), options };
    let natural = natural_format(stats, options);
    let allowed = allowed_kernels(natural, stats, target, options)?;
    let best_allowed = |preferences: &[Preference]| {
        let find = |preference: &Preference| {
            allowed.iter().find(|(kernel, _)| kernel.name() == preference.kernel)
        };
        preferences.iter().find_map(find).copied()
    };
    let mut unforced = preferences(natural, &workload, target);
    let (kernel, format) = best_allowed(&unforced)
        .or_else(|| best_allowed(&preferences(allowed[0].1, &workload, target)))
        .unwrap_or(allowed[0]);
    let is_natural = format == natural || !(is_structured(format) || is_structured(natural));
    let reason = match unforced.drain(..).next() {
        Some(favourite) if is_natural && favourite.kernel == kernel.name() => favourite.reason,
        Some(favourite) if is_natural || !is_structured(natural) => {
            format!("it was asked for; the planner would have chosen {}", favourite.kernel)
        }
        _ => format!("it was asked for; the planner would have kept {natural}"),
    };
    Ok((kernel, Decision { format, kernel: kernel.name().to_owned(), reason }))
}

/// Whether a format has its own family of kernels, rather than being packed from CSR.
pub(crate) fn is_structured(format: Format) -> bool {
    matches!(format, Format::TwoFour | Format::Bsr(_))
}

/// The structured format that the planner would use, or else CSR.
fn natural_format(stats: &Stats, options: &PlanOptions) -> Format {
    let repays = options.columns().is_none_or(|columns| columns >= COLUMNS_TO_REPAY_TWO_FOUR);
    if stats.is_two_four() && repays { Format::TwoFour } else { stats.format() }
}

/// The kernels of a format's family, best first.
fn preferences(format: Format, workload: &Workload<'_>, target: &Target) -> Vec<Preference> {
    match (target, format) {
        (Target::Cpu, Format::TwoFour) => cpu_two_four::preferences(workload),
        (Target::Cpu, Format::Bsr(block)) => cpu_blocks::preferences(workload, block),
        (Target::Cpu, _) => cpu::preferences(workload),
        (Target::Cuda(device), Format::TwoFour) => cuda_two_four::preferences(workload, device),
        (Target::Cuda(device), Format::Bsr(block)) => {
            cuda_blocks::preferences(workload, block, device)
        }
        (Target::Cuda(device), _) => cuda::preferences(workload, device),
    }
}

/// The kernels that the caller's choices leave, at least one, each with the format it would run on.
fn allowed_kernels(
    natural: Format,
    stats: &Stats,
    target: &Target,
    options: &PlanOptions,
) -> Result<Vec<(Kernel, Format)>> {
    let dtype = stats.dtype();
    let kernels = match &options.kernel {
        Some(name) => kernels_named_like(name, target)?,
        None => target.kernels(),
    };
    let format_for = |kernel: Kernel| {
        options.format.unwrap_or(if kernel.supports(natural, dtype) {
            natural
        } else {
            kernel.format()
        })
    };
    let mut allowed: Vec<_> = kernels.iter().map(|&kernel| (kernel, format_for(kernel))).collect();
    let format = allowed[0].1;
    allowed.retain(|&(kernel, format)| kernel.supports(format, dtype));
    if allowed.is_empty() { Err(Error::NoKernelFits { format, dtype }) } else { Ok(allowed) }
}

/// The kernel of this name, or else all whose names contain it: at least one.
fn kernels_named_like(name: &str, target: &Target) -> Result<Vec<Kernel>> {
    let mut kernels = target.kernels();
    let choices: Vec<_> = kernels.iter().map(|kernel| kernel.name()).collect();
    let part = name.to_ascii_lowercase();
    let is_exact = choices.contains(&part.as_str());
    kernels.retain(
        |kernel| if is_exact { kernel.name() == part } else { kernel.name().contains(&part) },
    );
    if kernels.is_empty() || part.is_empty() {
        return Err(Error::UnknownKernel { device: target.name(), name: name.to_owned(), choices });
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
