//! `sparse doctor`: what this machine has, and whether every kernel is right on it.

use std::io::Write;

use anyhow::{Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Coo, Cpu, DenseLayout, DenseMut, DenseRef, Dtype, Element, Format, Kernel, Plan, PlanOptions,
    Product,
};
use sparse_io::Generator;

use crate::device::{Device, Input, with_element};

/// Regular rows against a vector, and skewed ones against an awkward width. Both have a multiple of
/// 16 columns, so that every kernel can address a column-major X.
const PROBLEMS: [(&str, usize); 2] = [("stencil27:8", 1), ("longrows:304", 29)];

#[derive(clap::Args)]
pub struct Arguments {
    /// Also check the kernels that might hang a GPU, which plans use only on request
    #[arg(long)]
    unproven: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let cpus = Cpu::new().each_instruction_set();
    let sets: Vec<_> = cpus.iter().map(Cpu::instruction_set).collect();
    writeln!(out, "instruction sets: {}", sets.join(", "))?;
    let mut failures = 0;
    for cpu in &cpus {
        writeln!(out)?;
        failures += examine(cpu, arguments, out)?;
    }
    failures += examine_gpus(arguments, out)?;
    ensure!(failures == 0, "{} failed", crate::units::count(failures, "kernel", "kernels"));
    Ok(())
}

#[cfg(not(feature = "cuda"))]
fn examine_gpus(_: &Arguments, out: &mut impl Write) -> Result<usize> {
    writeln!(out, "\ncuda: {}", crate::device::NO_CUDA)?;
    Ok(0)
}

#[cfg(feature = "cuda")]
fn examine_gpus(arguments: &Arguments, out: &mut impl Write) -> Result<usize> {
    use sparse_dispatch::Cuda;
    let mut failures = 0;
    // Without a device, opening the first one gives the error that says what is missing.
    for ordinal in 0..Cuda::device_count().unwrap_or(0).max(1) {
        writeln!(out)?;
        match Cuda::new(ordinal) {
            Ok(cuda) => failures += examine(&cuda, arguments, out)?,
            Err(error) => writeln!(out, "cuda: {error}")?,
        }
    }
    Ok(failures)
}

/// Prints each kernel's verdict, and returns how many failed.
fn examine(device: &impl Device, arguments: &Arguments, out: &mut impl Write) -> Result<usize> {
    writeln!(out, "{}", device.description())?;
    let mut failures = 0;
    for kernel in device.target().kernels() {
        let label = format!("  {:<36} {:<7}", kernel.name(), kernel.format());
        if kernel.may_hang() && !arguments.unproven && !device.is_emulated() {
            writeln!(out, "{label} checked only with --unproven")?;
            continue;
        }
        let check_as = |&dtype: &Dtype| with_element!(dtype, check(device, kernel));
        let verdict = (Dtype::ALL.iter().chain(Dtype::COMPLEX))
            .filter(|&&dtype| kernel.supports(kernel.format(), dtype))
            .try_for_each(check_as);
        failures += usize::from(verdict.is_err());
        let verdict = verdict.map_or_else(|error| format!("FAILED: {error}"), |()| "ok".to_owned());
        writeln!(out, "{label} {verdict}")?;
    }
    Ok(failures)
}

fn check<T: Input, D: Device>(device: &D, kernel: Kernel) -> Result<()> {
    for (spec, width) in PROBLEMS {
        let mut a = spec.parse::<Generator>()?.generate::<T>()?;
        for (value, turn) in a.values_mut().iter_mut().zip([0.5, -1.0, 2.0].into_iter().cycle()) {
            *value = T::from_parts([value.to_f64(), turn]);
        }
        if kernel.format() == Format::TwoFour {
            let even_columns = a.triplets().filter(|(_, col, _)| col % 2 == 0);
            a = Coo::from_triplets(a.shape(), even_columns)?.to_csr()?;
        }
        let takes_rows = kernel.takes(T::DTYPE, DenseLayout::row_major(a.shape().cols(), width), 0);
        let layout = if takes_rows { DenseLayout::row_major } else { DenseLayout::col_major };
        let [x_layout, y_layout] =
            [a.shape().cols(), a.shape().rows()].map(|rows| layout(rows, width));
        let x: Vec<_> = (0..x_layout.rows() * width)
            .map(|i| T::from_parts([4.0 * (i as f64).sin(), (i as f64).cos()]))
            .collect();
        let mut y = vec![T::Output::from_f64(f64::NAN); y_layout.rows() * width];
        let (x_buffer, mut y_buffer) = (device.upload(&x)?, device.upload(&y)?);
        let (x, mut y) = (DenseRef::new(&x, x_layout)?, DenseMut::new(&mut y, y_layout)?);
        let expected = Expected::new(&a, &Product::new(&x, &mut y))?.allowing_for(kernel);

        let plan = Plan::new(device, a, PlanOptions::new().kernel(kernel.name()))?;
        plan.spmm(
            &DenseRef::new(&x_buffer, x_layout)?,
            &mut DenseMut::new(&mut y_buffer, y_layout)?,
        )?;
        let deviation = expected.deviation(DenseRef::new(&device.download(&y_buffer)?, y_layout)?);
        let (dtype, position) = (T::DTYPE, deviation.position());
        ensure!(deviation.is_within_bound(), "Y{position:?} is wrong for {spec} in {dtype}");
    }
    Ok(())
}
