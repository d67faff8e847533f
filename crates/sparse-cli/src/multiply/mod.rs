//! `sparse multiply`: read, plan, run, check, write.

mod arguments;
mod operand;
mod report;

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, bail};
use sparse_dispatch::reference::{Deviation, Expected};
use sparse_dispatch::{Backend, Cpu, DenseMut, DenseRef, Kernel, Matrix, Plan, Product, Shape};
use sparse_io::Source;
use sparse_io::internal::check_room;

pub use self::arguments::Arguments;
use self::operand::{Operand, element_count, result_layout};
use self::report::{Check, Report};
use crate::device::{Device, Input, with_device, with_element};
use crate::progress::{self, Progress};
use crate::summary::{self, Summary};

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    with_device!(arguments.subject, device => {
        let (source, dtype) = arguments.subject.source()?;
        with_element!(dtype, multiply(device, &source, arguments, out))
    })
}

fn multiply<T: Input, D: Device>(
    device: &D,
    source: &Source,
    arguments: &Arguments,
    out: &mut dyn Write,
) -> Result<()> {
    check_room(source, |shape| bytes_beside::<T>(shape, arguments))?;
    let start = Instant::now();
    let a = progress::during("reading", || source.read_matrix::<T>())?;
    let read_seconds = start.elapsed().as_secs_f64();
    let shape = if arguments.transpose { a.shape().transposed() } else { a.shape() };
    let Operand { values, layout: x_layout, is_vector } =
        Operand::<T>::new(arguments, shape.cols())?;
    let (width, y_layout) = (x_layout.cols(), result_layout(x_layout, shape.rows()));
    let (x, mut y) =
        (device.move_in(values)?, device.zeros::<T::Output>(element_count(y_layout)?)?);

    let start = Instant::now();
    let plan = progress::during("planning", || {
        Plan::new(device, a.clone(), arguments.plan_options(x_layout))
    })?;
    device.synchronize()?;
    let plan_seconds = start.elapsed().as_secs_f64();

    let x_view = DenseRef::new(&x, x_layout)?;
    let mut y_view = DenseMut::new(&mut y, y_layout)?;
    let run_seconds = time(device, arguments.repeat.get(), || plan.spmm(&x_view, &mut y_view))?;
    let product = Product::new(&x_view, &mut y_view);
    let (decision, bytes) = (plan.decision_for(&product), plan.bytes_for(&product));
    let y = device.move_out(y)?;
    let deviation = if arguments.check {
        let x = device.move_out(x)?;
        let (x, y) = (DenseRef::new(&x, x_layout)?, DenseRef::new(&y, y_layout)?);
        let kernel =
            device.target().kernels().into_iter().find(|own| own.name() == decision.kernel());
        let kernel = kernel.expect("a decision names one of its device's kernels");
        Some(progress::during("checking", || check(&a, kernel, arguments, x, y))?)
    } else {
        None
    };
    let failure = deviation.filter(|deviation| !deviation.is_within_bound());

    match &arguments.out {
        Some(_) if failure.is_some() => {}
        Some(path) if is_vector => sparse_io::write_npy_vector(path, &y)?,
        Some(path) => sparse_io::write_npy_matrix(path, &DenseRef::new(&y, y_layout)?)?,
        None => {}
    }
    let report = Report {
        summary: Summary::new(source, &a, width, device, decision),
        transpose: arguments.transpose,
        threads: arguments.subject.threads(),
        repeat: arguments.repeat.get(),
        read_seconds,
        plan_seconds,
        run_seconds,
        bytes,
        check: deviation
            .map(|d| Check { passed: d.is_within_bound(), relative_error: d.relative() }),
    };
    summary::print(&report, arguments.json, out)?;
    if let Some(deviation) = failure {
        bail!(
            "Y{:?} differs from the f64 reference by more than rounding explains",
            deviation.position()
        );
    }
    Ok(())
}

/// The memory of X and Y, and of the check's reference and its own Y.
fn bytes_beside<T: Input>(shape: Shape, arguments: &Arguments) -> u64 {
    let shape = if arguments.transpose { shape.transposed() } else { shape };
    let width = arguments.width.unwrap_or(1);
    let bytes = |rows: usize, size: usize| (rows as u64 * size as u64).saturating_mul(width as u64);
    let (x, y) = (bytes(shape.cols(), size_of::<T>()), bytes(shape.rows(), size_of::<T::Output>()));
    let check =
        if arguments.check { y.saturating_add(Expected::peak_bytes(shape, width)) } else { 0 };
    x.saturating_add(y).saturating_add(check)
}

/// The median time of `repeat` products. On an emulator it runs one, and gives no time.
fn time(
    device: &impl Device,
    repeat: usize,
    mut product: impl FnMut() -> sparse_dispatch::Result<()>,
) -> Result<Option<f64>> {
    let mut timed = || -> Result<f64> {
        let start = Instant::now();
        product()?;
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64())
    };
    if device.is_emulated() {
        return timed().map(|_| None);
    }
    let bar = Progress::bar("running");
    let runs = (0..repeat).inspect(|&done| bar.set(done as u64, repeat as u64));
    let mut seconds = runs.map(|_| timed()).collect::<Result<Vec<_>>>()?;
    Ok(Some(*seconds.select_nth_unstable_by(repeat / 2, f64::total_cmp).1))
}

fn check<T: Input>(
    a: &Matrix<T>,
    kernel: Kernel,
    arguments: &Arguments,
    x: DenseRef<'_, T>,
    y: DenseRef<'_, T::Output>,
) -> Result<Deviation> {
    let a = if arguments.transpose { a.transposed()?.to_csr()? } else { a.to_csr()? };
    let mut unread = Cpu::new().zeros::<T::Output>(element_count(y.layout())?)?;
    let mut unread = DenseMut::new(&mut unread, y.layout())?;
    Ok(Expected::new(&a, &Product::new(&x, &mut unread))?.allowing_for(kernel).deviation(y))
}
