//! The report, for people to read.

use gpu_kit::{Case, Family, Side, Verdict};

use crate::report::{Check, Comparison, Ratio, Regret, Report, Step, fastest};

const MAX_PROBLEMS: usize = 12;
/// These often run out of time, which is counted rather than listed.
const SANITIZER_STEPS: [Step; 2] = [Step::Memcheck, Step::Racecheck];
const MAX_LINE: usize = 220;

/// The kernels' verdicts, the cases that have a target or no peer, and what went wrong.
pub fn summary(report: &Report) -> String {
    let mut lines = Vec::new();
    lines.extend(report.device.iter().map(|device| device.name.clone()));
    lines.extend(report.libraries.iter().map(|(name, state)| format!("{name}: {state}")));
    lines.extend(report.copy_bytes_per_second.map(|rate| format!("copy: {:.0} GB/s", rate / 1e9)));
    for kernel in &report.kernels {
        let (name, verdict, cases) = (&kernel.name, kernel.verdict, kernel.cases_passed);
        lines.push(format!(
            "{name:36} {:10} timed cases that were right: {cases}",
            format!("{verdict:?}")
        ));
    }
    let is_shown = |Comparison { case, .. }: &&Comparison| {
        let is_apart = |family: &Family| case.name.starts_with(&format!("{family}/"));
        case.is_in_mean
            || !case.targets.is_empty()
            || [Family::Operations, Family::Host].iter().any(is_apart)
    };
    lines.extend(report.cases.iter().filter(is_shown).filter_map(row));
    lines.extend(
        report
            .spmv_geometric_mean
            .iter()
            .map(|mean| format!("f64 SpMV over cuSPARSE, geometric mean: {}", ratio(mean))),
    );
    lines.extend(report.regret.iter().map(|Regret { geometric_mean, worst, worst_case }| {
        format!("Regret: geometric mean {geometric_mean:.2}, at worst {worst:.2} in {worst_case}")
    }));

    for step in SANITIZER_STEPS {
        let verdicts = || {
            report
                .checks
                .iter()
                .filter(|check| check.step == step)
                .map(|check| check.outcome.verdict)
        };
        let count = |wanted| verdicts().filter(|&verdict| verdict == wanted).count();
        if let (passed, unfinished) = (count(Verdict::Passed), count(Verdict::Unfinished))
            && passed + unfinished > 0
        {
            lines.push(format!("{step:?}: {passed} passed, {unfinished} ran out of time"));
        }
    }
    let problems = problems(report);
    lines.extend(problems.iter().take(MAX_PROBLEMS).cloned());
    if problems.len() > MAX_PROBLEMS {
        lines.push(format!("and {} more in the report", problems.len() - MAX_PROBLEMS));
    }
    lines.extend(report.error.clone());
    lines.push(if report.passed { "PASSED" } else { "FAILED" }.into());
    lines.iter().map(|line| line.chars().take(MAX_LINE).collect::<String>() + "\n").collect()
}

/// A case's line, if it has a speed.
pub fn row(timed: &Comparison) -> Option<String> {
    let Some((ours, seconds)) = fastest(&timed.case, Side::Planned) else {
        return host_row(&timed.case);
    };
    let mut row =
        format!("{:36} {:16} {:8.1} us", timed.case.name, ours.outcome.detail, seconds * 1e6);
    row.extend(timed.ratios.iter().map(|each| format!("  {}", ratio(each))));
    row.extend(timed.regret.map(|regret| format!("  regret {regret:.2}")));
    if let Some((best, least)) =
        fastest(&timed.case, Side::Kernel).filter(|best| best.1 < 0.95 * seconds)
    {
        row += &format!("  [{} takes {:.1} us]", best.name, least * 1e6);
    }
    Some(row)
}

/// Each number of threads, with its gain over the first.
fn host_row(case: &Case) -> Option<String> {
    let entries = case.entries.iter().filter(|entry| entry.side == Side::Host);
    let timed = entries.filter_map(|entry| Some((&entry.name, entry.seconds?)));
    let (_, first) = timed.clone().next()?;
    let cells =
        timed.map(|(name, own)| format!("  {name} {:.1} us ({:.2}x)", own * 1e6, first / own));
    Some(format!("{:36}{}", case.name, String::from_iter(cells)))
}

fn ratio(Ratio { of, value, target, .. }: &Ratio) -> String {
    match target {
        Some(target) if value >= target => format!("{value:.2}x {of} (meets {target})"),
        Some(target) => format!("{value:.2}x {of} (MISSES {target})"),
        None => format!("{value:.2}x {of}"),
    }
}

/// The worst first, and each contender only once.
fn problems(report: &Report) -> Vec<String> {
    let is_counted = |check: &Check| {
        SANITIZER_STEPS.contains(&check.step) && check.outcome.verdict == Verdict::Unfinished
    };
    let checks = report.checks.iter().filter(|check| !is_counted(check));
    let checks = checks.map(|check| (&check.outcome, &check.subject, format!("{:?}", check.step)));
    let entries = report.cases.iter().flat_map(|Comparison { case, .. }| {
        case.entries.iter().map(|entry| (&entry.outcome, &entry.name, case.name.clone()))
    });
    let mut problems: Vec<_> =
        checks.chain(entries).filter(|(outcome, ..)| outcome.verdict != Verdict::Passed).collect();
    problems.sort_by_key(|(outcome, name, _)| (std::cmp::Reverse(outcome.verdict), *name));
    problems.dedup_by_key(|(outcome, name, _)| (outcome.verdict, *name));
    (problems.iter())
        .map(|(outcome, name, place)| {
            format!("{:?}: {name} in {place}: {}", outcome.verdict, outcome.detail)
        })
        .collect()
}
