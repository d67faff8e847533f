//! Reads each kernel's resources and instructions from cuobjdump, and its bounds from the PTX.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kernels_cuda::Fatbin;

use super::occupancy::RESERVED_SHARED_BYTES;
use crate::shell;

/// One entry point on one architecture.
#[derive(Debug, Default)]
pub struct Kernel {
    pub name: String,
    pub architecture: String,
    pub registers: u32,
    pub shared_bytes: u32,
    /// Spills, and arrays that are indexed at run time.
    pub local_bytes: u32,
    pub bounds: Option<LaunchBounds>,
    pub instructions: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct LaunchBounds {
    pub threads: u32,
    pub blocks: u32,
}

/// Every kernel of `fatbin`, by name and then architecture.
pub fn kernels(cuobjdump: &Path, fatbin: &Fatbin) -> Result<Vec<Kernel>> {
    let mut kernels = parse_dump(&dump(cuobjdump, fatbin)?)?;
    for entry in fs::read_dir(fatbin.cache_entry())? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "ptx") {
            add_bounds(&mut kernels, &fs::read_to_string(path)?);
        }
    }
    ensure!(!kernels.is_empty(), "{} holds no kernel", fatbin.path().display());
    kernels.sort_by(|a, b| (&a.name, &a.architecture).cmp(&(&b.name, &b.architecture)));
    Ok(kernels)
}

/// Disassembling takes about as long as compiling, so the text joins the fatbin in the cache.
fn dump(cuobjdump: &Path, fatbin: &Fatbin) -> Result<String> {
    let cached = fatbin.cache_entry().join("machine-code.txt");
    if let Ok(text) = fs::read_to_string(&cached) {
        return Ok(text);
    }
    let image = fatbin.cache_entry().join(format!("{}.fatbin", fatbin.module()));
    let text = shell::read(Command::new(cuobjdump).args(["-res-usage", "-sass"]).arg(image))?;
    let file = tempfile::NamedTempFile::new_in(fatbin.cache_entry())?;
    fs::write(&file, &text)?;
    file.persist(cached)?;
    Ok(text)
}

/// For each architecture, cuobjdump lists every kernel's resources and then every kernel's code.
fn parse_dump(text: &str) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::<Kernel>::new();
    let mut architecture = "";
    let mut listed = None;
    let mut lines = text.lines().map(str::trim);
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("arch = ") {
            architecture = name;
        } else if let Some(name) = line.strip_prefix("Function : ") {
            listed = kernels.iter().rposition(|kernel| kernel.name == name);
        } else if let Some(name) = line.strip_prefix("Function ") {
            let usage = lines.next().unwrap_or_default();
            kernels.push(parse_usage(name.trim_end_matches(':'), architecture, usage)?);
        } else if let (Some(index), Some(instruction)) = (listed, instruction(line)) {
            kernels[index].instructions.push(instruction.into());
        }
    }
    Ok(kernels)
}

fn parse_usage(name: &str, architecture: &str, usage: &str) -> Result<Kernel> {
    let field = |label: &str| {
        let value = usage.split(' ').find_map(|field| field.strip_prefix(label)?.parse().ok());
        value.with_context(|| format!("cuobjdump gave no {label} for {name} in `{usage}`"))
    };
    // From sm_90 on, the figure includes what the system reserves in each block.
    let reserved = if architecture.starts_with("sm_8") { 0 } else { RESERVED_SHARED_BYTES };
    Ok(Kernel {
        name: name.into(),
        architecture: architecture.into(),
        registers: field("REG:")?,
        shared_bytes: u32::saturating_sub(field("SHARED:")?, reserved),
        local_bytes: field("STACK:")? + field("LOCAL:")?,
        ..Kernel::default()
    })
}

/// The middle of `/*0010*/ LDC R3, c[0x0][0x220] ; /* 0x00008800ff037b82 */`.
fn instruction(line: &str) -> Option<&str> {
    Some(line.strip_prefix("/*")?.split_once("*/")?.1.split_once(';')?.0.trim())
}

fn add_bounds(kernels: &mut [Kernel], ptx: &str) {
    let architecture = directive(ptx, ".target ").unwrap_or_default();
    for entry in ptx.split(".entry ").skip(1) {
        let header = entry.split('{').next().unwrap_or_default();
        let name = header.split('(').next().unwrap_or_default();
        let is_this =
            |kernel: &&mut Kernel| kernel.name == name && kernel.architecture == architecture;
        if let Some(kernel) = kernels.iter_mut().find(is_this) {
            kernel.bounds = parse_bounds(header);
        }
    }
}

fn parse_bounds(header: &str) -> Option<LaunchBounds> {
    let extents = directive(header, ".maxntid ")?.split(',');
    Some(LaunchBounds {
        threads: extents.map(|extent| extent.trim().parse::<u32>().ok()).product::<Option<_>>()?,
        blocks: directive(header, ".minnctapersm ")?.parse().ok()?,
    })
}

fn directive<'a>(ptx: &'a str, name: &str) -> Option<&'a str> {
    ptx.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
