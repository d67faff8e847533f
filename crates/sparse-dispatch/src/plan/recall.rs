//! Repeats a saved decision, if it still holds.

use sparse_format::{Dtype, Format};

use super::routes::takes_any_operand;
use crate::cost::Workload;
use crate::decision::stale;
use crate::select::{Choice, Offer, Operand, allowed_kernels};
use crate::{Decision, Kernel, PlanOptions, Stats, Target};

/// The saved decision if there is one and it holds, or else a note if it is stale.
pub(super) fn recall(
    stats: &Stats,
    target: &Target,
    options: &PlanOptions,
) -> (Option<Choice>, Option<String>) {
    let Some(saved) = &options.saved else { return (None, None) };
    let workload = Workload { stats, target, operand: Operand::expected(options) };
    match saved.staleness(&workload).map_or_else(|| repeat(saved, &workload, options), Err) {
        Ok(choice) => (Some(choice), None),
        Err(why) => (None, Some(stale(&why))),
    }
}

/// The first release had one kernel on the CPU for both 8-bit types.
fn current_name<'a>(saved: &'a str, workload: &Workload<'_>) -> &'a str {
    match (saved, workload.stats.dtype()) {
        ("2:4-8bit", Dtype::E4m3) if workload.operand.width <= 8 => "2:4-narrow",
        ("2:4-8bit", Dtype::E4m3) => "2:4-wide",
        _ => saved,
    }
}

/// The choice that `saved` names, or why it cannot be had.
fn repeat(
    saved: &Decision,
    workload: &Workload<'_>,
    options: &PlanOptions,
) -> Result<Choice, String> {
    let find = |among: &[Kernel], format: Format, name: &str| {
        let name = current_name(name, workload);
        let kernel = among.iter().find(|kernel| {
            kernel.name() == name
                && workload.stats.suits(**kernel, format)
                && options.format.is_none_or(|asked| asked == format)
        });
        let offer = kernel.map(|&kernel| Offer { kernel, format });
        offer.ok_or_else(|| format!("{name} on {format} is not on offer"))
    };
    // Giving a decision back asks for its kernels, even those that might hang.
    let allowed = allowed_kernels(workload.target, &options.clone().unproven_kernels(true));
    let allowed = allowed.unwrap_or_default();
    let mut stand_ins = workload.target.kernels();
    stand_ins.retain(|&kernel| takes_any_operand(kernel));

    let damaged = || "its routes are damaged".to_owned();
    let listed = |among: &[Kernel], index: usize| {
        let (format, name) = saved.routes.kernels.get(index).ok_or_else(damaged)?;
        find(among, *format, name)
    };
    let route = |&[first, otherwise]: &[usize; 2]| {
        Ok([listed(&allowed, first)?, listed(&stand_ins, otherwise)?])
    };
    let routes: Vec<_> = saved.routes.by_kind.iter().map(route).collect::<Result<_, String>>()?;

    let has_routes = !routes.is_empty();
    if has_routes && routes.len() != Operand::kinds().count() {
        return Err(damaged());
    }
    // With routes, the decision may name the stand-in of the kernel that was asked for.
    let among = if has_routes { &workload.target.kernels() } else { &allowed };
    let main = find(among, saved.format(), saved.kernel())?;
    if has_routes && !routes[workload.operand.kind()].contains(&main) {
        return Err(damaged());
    }
    let mut choice = Choice::new(main, saved.own_reason().to_owned(), workload);
    choice.decision.explain(saved.caveat().as_deref());
    Ok(Choice { routes: has_routes.then_some(routes), ..choice })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Routes;
    use crate::select::choose;
    use crate::{DeviceInfo, Shape};

    #[test]
    fn kernels_that_need_an_aligned_x_are_repeated_with_their_stand_ins() {
        let (target, plain) =
            (Target::Cuda(DeviceInfo::h100()), PlanOptions::new().expected_width(4096));
        let asked = [plain.clone().kernel("wgmma"), plain.clone().unproven_kernels(true)];
        for (dtype, options) in [Dtype::F16, Dtype::I8]
            .into_iter()
            .flat_map(|dtype| asked.iter().map(move |options| (dtype, options)))
        {
            let stats = Stats::of_two_four(dtype, Shape::new(4096, 4096));
            let kernels = |decision: &Decision| -> Vec<_> {
                let routes = &decision.routes;
                routes
                    .by_kind
                    .iter()
                    .flatten()
                    .map(|&index| routes.kernels[index].clone())
                    .collect()
            };
            let first =
                Routes::new(choose(&stats, &target, options).unwrap(), &stats, &target, options);
            let saved = &first.expected().decision;
            for later in [&plain, options].map(|later| later.clone().decision(saved.clone())) {
                let (choice, note) = recall(&stats, &target, &later);
                assert_eq!(note, None, "{dtype}, {saved}");
                let again = Routes::new(choice.unwrap(), &stats, &target, &later);
                assert_eq!(kernels(&again.expected().decision), kernels(saved));
            }
        }
    }
}
