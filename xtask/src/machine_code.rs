//! `build-kernels`: compiles every module, then holds its machine code to what its source declares.

mod declarations;
mod dump;
mod in_flight;
mod loops;
mod occupancy;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::declarations::{Declaration, Requirement};
use self::dump::Kernel;
use crate::toolkit::Toolkit;

/// Writes the fatbins to `out_dir`, prints what each kernel uses, and fails on any broken check.
pub fn build_and_check(toolkit: &Toolkit, out_dir: &Path) -> Result<()> {
    let cuobjdump = toolkit.cuobjdump()?;
    let mut failures = Vec::new();
    for fatbin in toolkit.recipe().build(out_dir)? {
        let declarations = declarations::parse(&fs::read_to_string(fatbin.source())?)
            .with_context(|| fatbin.source().display().to_string())?;
        let kernels = dump::kernels(&cuobjdump, &fatbin)?;
        println!("{}", fatbin.path().display());
        print_table(&kernels, &declarations);
        let named = |failure| format!("{}.cu: {failure}", fatbin.module());
        failures.extend(check_module(&kernels, &declarations).into_iter().map(named));
    }
    ensure!(failures.is_empty(), "the machine code fails its checks:\n{}", failures.join("\n"));
    Ok(())
}

fn print_table(kernels: &[Kernel], declarations: &[Declaration]) {
    let width = kernels.iter().map(|kernel| kernel.name.len()).max().unwrap_or(0);
    println!(
        "  {:width$}  arch    registers  shared B  spills B  threads  blocks/SM  loops",
        "kernel"
    );
    for kernel in kernels {
        let Kernel { name, architecture, registers, local_bytes, .. } = kernel;
        let shared = shared_bytes(kernel, declarations);
        let threads = kernel.bounds.map_or(0, |bounds| bounds.threads);
        let blocks = occupancy::resident_blocks(architecture, threads, *registers, shared);
        let blocks = blocks.map_or("-".into(), |blocks| blocks.to_string());
        println!(
            "  {name:width$}  {architecture:6}  {registers:9}  {shared:8}  {local_bytes:8}  \
             {threads:7}  {blocks:>9}  {}",
            describe_loops(kernel, declarations)
        );
    }
}

/// Each declared loop's instructions, and the bytes that a thread loads in each round trip.
fn describe_loops(kernel: &Kernel, declarations: &[Declaration]) -> String {
    let bodies = requirements(kernel, declarations).flat_map(|requirement| match requirement {
        Requirement::Loop { pattern, .. } => loops::innermost(&kernel.instructions, pattern),
        _ => Vec::new(),
    });
    let describe = |body: &[String]| {
        let bytes: Vec<_> = loops::round_trips(body).iter().map(|trip| trip.bytes).collect();
        format!("{} {bytes:?}", loops::length(body))
    };
    bodies.map(describe).collect::<Vec<_>>().join(", ")
}

fn shared_bytes(kernel: &Kernel, declarations: &[Declaration]) -> u32 {
    let dynamic = requirements(kernel, declarations).filter_map(|requirement| match requirement {
        Requirement::DynamicShared(bytes) => Some(*bytes),
        _ => None,
    });
    kernel.shared_bytes + dynamic.max().unwrap_or(0)
}

fn requirements<'a>(
    kernel: &Kernel,
    declarations: &'a [Declaration],
) -> impl Iterator<Item = &'a Requirement> {
    declarations
        .iter()
        .filter(|line| line.covers(&kernel.name) && line.holds_on(&kernel.architecture))
        .map(|line| &line.requirement)
}

fn check_module(kernels: &[Kernel], declarations: &[Declaration]) -> Vec<String> {
    let mut failures = Vec::new();
    for kernel in kernels {
        let named = |failure| format!("{} on {} {failure}", kernel.name, kernel.architecture);
        failures.extend(check_local_memory(kernel).map(named));
        failures.extend(check_inputs_in_flight(kernel).map(named));
        failures.extend(check_occupancy(kernel, declarations).map(named));
        failures.extend(check_instructions(kernel, declarations).map(named));
        let schedule = |requirement| check_schedule(kernel, requirement);
        failures.extend(requirements(kernel, declarations).filter_map(schedule).map(named));
    }
    for line in declarations {
        if !kernels.iter().any(|kernel| line.covers(&kernel.name)) {
            failures.push(format!("no entry point is named like `{}`", line.glob));
        }
    }
    failures
}

fn check_local_memory(kernel: &Kernel) -> Option<String> {
    let bytes = kernel.local_bytes;
    (bytes > 0).then(|| format!("spills or keeps {bytes} bytes in local memory"))
}

fn check_inputs_in_flight(kernel: &Kernel) -> Option<String> {
    let instruction = in_flight::overwrite(&kernel.instructions)?;
    Some(format!("overwrites an input of a running wgmma, in `{instruction}`"))
}

fn check_occupancy(kernel: &Kernel, declarations: &[Declaration]) -> Option<String> {
    let Some(bounds) = kernel.bounds else {
        return Some("lacks __launch_bounds__(THREADS, MIN_BLOCKS)".into());
    };
    let (registers, shared) = (kernel.registers, shared_bytes(kernel, declarations));
    let fitting = |card| occupancy::resident_blocks(card, bounds.threads, registers, shared);
    let warps = fitting(occupancy::GRAPHICS_CARD)? * bounds.threads.div_ceil(32);
    for requirement in requirements(kernel, declarations) {
        if let Requirement::Warps(wanted) = *requirement
            && warps < wanted
        {
            return Some(format!("keeps {warps} warps resident in 99 KiB, not {wanted}"));
        }
    }
    // Launch bounds are written for the cards with more shared memory.
    let fits =
        fitting(&kernel.architecture).filter(|_| !occupancy::is_graphics(&kernel.architecture))?;
    (fits < bounds.blocks).then(|| {
        format!(
            "is designed for {} blocks of {} threads per multiprocessor, but with {registers} \
             registers and {shared} bytes of shared memory only {fits} fit",
            bounds.blocks, bounds.threads
        )
    })
}

fn check_schedule(kernel: &Kernel, requirement: &Requirement) -> Option<String> {
    let code = &kernel.instructions;
    match requirement {
        Requirement::Loop { pattern, instructions, round_trips } => {
            // From 10.0, a kernel's arguments are loaded by instructions of their own.
            let is_later =
                ["sm_10", "sm_12"].iter().any(|start| kernel.architecture.starts_with(start));
            let instructions = &(instructions + if is_later { instructions / 4 } else { 0 });
            let bodies = loops::innermost(code, pattern);
            let Some(longest) = bodies.iter().map(|body| loops::length(body)).max() else {
                return Some(format!("has no loop with an instruction like `{pattern}`"));
            };
            let trips = bodies.iter().map(|body| loops::round_trips(body).len()).max()?;
            (longest > *instructions || trips > *round_trips).then(|| {
                format!(
                    "takes up to {longest} instructions and {trips} round trips in a loop with \
                     `{pattern}`, where {instructions} and {round_trips} are allowed"
                )
            })
        }
        Requirement::Together(pattern) => {
            let mut trips = loops::round_trips(code);
            trips.retain(|trip| trip.loads.iter().any(|load| pattern.is_match(load)));
            let count = trips.len();
            (count != 1).then(|| format!("has loads like `{pattern}` in {count} round trips"))
        }
        Requirement::Instructions(_) | Requirement::DynamicShared(_) | Requirement::Warps(_) => {
            None
        }
    }
}

fn check_instructions(kernel: &Kernel, declarations: &[Declaration]) -> Option<String> {
    let patterns: Vec<_> = requirements(kernel, declarations)
        .flat_map(|requirement| match requirement {
            Requirement::Instructions(patterns) => patterns.as_slice(),
            _ => &[],
        })
        .collect();
    if patterns.is_empty() {
        return Some("has no `// sass NAME: REGEX` line naming the instructions it needs".into());
    }
    let missing: Vec<_> = patterns
        .into_iter()
        .filter(|pattern| !kernel.instructions.iter().any(|line| pattern.is_match(line)))
        .map(|pattern| format!("`{pattern}`"))
        .collect();
    (!missing.is_empty()).then(|| format!("has no instruction like {}", missing.join(" or ")))
}
