//! `sparse multiply`: read, plan, run, check, write.

mod arguments;
mod check;
mod operand;
mod report;
mod sparse;
mod sparse_check;

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Backend, Cpu, DenseMut, DenseRef, Dtype, Element, Gives, Plan, Product, Shape,
};
use sparse_io::Source;
use sparse_io::command::{self, check_room};

pub use self::arguments::Arguments;
use self::check::{Check, Inputs, check, check_exact};
use self::operand::{Given, Operand, element_count, result_layout};
use self::report::Report;
use crate::device::{Device, Input, with_device, with_element};
use crate::output::check_not_input;
use crate::precision::{self, Precision, with_precision};
use crate::progress::{self, Progress};
use crate::summary::{self, Chosen, Summary};

/// What is known before A is read.
struct Job<'a> {
    arguments: &'a Arguments,
    source: &'a Source,
    precision: Precision,
    x: Option<Given>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let (subject, source) = (&arguments.subject, &arguments.subject.source()?);
    if let Some(path) = &arguments.out {
        let x_files = arguments.x_source()?.as_ref().map(command::files).unwrap_or_default();
        let inputs = command::files(source).into_iter().chain(x_files).chain(arguments.x.clone());
        check_not_input(path, inputs)?;
    }
    if arguments.is_sparse() {
        let report = sparse::run(arguments, source)?;
        summary::print(&report, arguments.json, out)?;
        return report.check.map_or(Ok(()), Check::into_result);
    }
    let report = with_device!(subject, device => {
        let mut x = progress::during("reading", || Given::read(arguments))?;
        with_precision(subject.dtype, source, x.as_ref().map(|x| x.stored), |precision| {
            // After an 8-bit type there may be a second try.
            let x = if precision.dtype.size() == 1 { x.clone() } else { x.take() };
            let job = Job { arguments, source, precision, x };
            if precision.dtype == Dtype::I8 && precision::leaves_scales(source, Dtype::I8)? {
                return multiply::<i8, f32, _>(device, job);
            }
            with_element!(precision.dtype, multiply_plainly(device, job))
        })?
    });
    summary::print(&report, arguments.json, out)?;
    report.check.map_or(Ok(()), Check::into_result)
}

fn multiply_plainly<T: Input, D: Device>(device: &D, job: Job<'_>) -> Result<Report> {
    multiply::<T, T::Output, D>(device, job)
}

fn multiply<T: Input + Gives<Y>, Y: Element, D: Device>(
    device: &D,
    job: Job<'_>,
) -> Result<Report> {
    let Job { arguments, source, precision, x } = job;
    let (transpose, width) = (arguments.transpose, arguments.width.unwrap_or(1));
    let width = x.as_ref().map_or(width, |x| x.layout.cols());
    check_room(source, |shape| bytes_beside::<T, Y>(shape, width, arguments))?;
    let judges_rounding = arguments.check && command::may_round(source, T::DTYPE)?;
    ensure!(
        !judges_rounding || command::files(source).iter().take(1).all(|file| file.is_file()),
        "--check with --dtype reads A twice, so A must be a file"
    );
    let start = Instant::now();
    let a = progress::during("reading", || precision::load::<T>(source, precision))?;
    let read_seconds = start.elapsed().as_secs_f64();
    let shape = if transpose { a.matrix.shape().transposed() } else { a.matrix.shape() };
    let row_scales =
        a.row_scales.map(|scales| oriented::<T>(scales, transpose, shape)).transpose()?;
    let Operand { values, original, layout: x_layout, is_vector, step } =
        Operand::<T>::new(arguments, x, precision.is_i8, shape.cols())?;
    if let (true, Some(step)) = (a.is_integer, step) {
        check_exact(&*a.matrix.to_csr()?, transpose, DenseRef::new(&values, x_layout)?, step)?;
    }
    let y_layout = result_layout(x_layout, shape.rows());
    let (x, mut y) = (device.move_in(values)?, device.zeros::<Y>(element_count(y_layout)?)?);
    let scales = row_scales.as_ref().map(|scales| device.upload(scales)).transpose()?;

    let start = Instant::now();
    let plan = progress::during("planning", || {
        Plan::new(device, a.matrix.clone(), arguments.plan_options(x_layout))
    })?;
    device.synchronize()?;
    let plan_seconds = start.elapsed().as_secs_f64();

    let x_view = DenseRef::new(&x, x_layout)?;
    let mut y_view = DenseMut::new(&mut y, y_layout)?;
    let run_seconds = time(device, arguments.repeat.get(), || {
        let product = Product::new(&x_view, &mut y_view);
        plan.multiply(scales.iter().fold(product, Product::with_row_scales))
    })?;
    let product = Product::new(&x_view, &mut y_view);
    let (chosen, bytes) =
        (Chosen::of(&plan, plan.decision_for(&product)), plan.bytes_for(&product));
    drop(plan);
    let y = device.move_out(y)?;
    let y_view = DenseRef::new(&y, y_layout)?;

    let judge = || -> Result<_> {
        let x = device.move_out(x)?;
        let kernel =
            device.target().kernels().into_iter().find(|it| it.name() == chosen.decision.kernel());
        let kernel = kernel.expect("a decision names one of its device's kernels");
        let wide_a = match (judges_rounding, &original) {
            (true, _) => Some(source.read_matrix::<T::Wide>()?),
            (false, Some(_)) => Some(a.matrix.with_values(widened(a.matrix.values())?)?),
            (false, None) => None,
        };
        let wide_x =
            wide_a.as_ref().map(|_| original.map_or_else(|| widened(&x), Ok)).transpose()?;
        let original = match (&wide_a, &wide_x) {
            (Some(a), Some(x)) => {
                Some(Inputs { a, transpose, x: DenseRef::new(x, x_layout)?, row_scales: None })
            }
            _ => None,
        };
        let (x, row_scales) = (DenseRef::new(&x, x_layout)?, row_scales.as_deref());
        let mut verdict =
            check(Inputs { a: &a.matrix, transpose, x, row_scales }, original, kernel, y_view)?;
        verdict.dtype_error.take_if(|_| !precision.is_asked);
        Ok(verdict)
    };
    let check = arguments.check.then(|| progress::during("checking", judge)).transpose()?;

    match &arguments.out {
        Some(_) if check.as_ref().is_some_and(|check| !check.passed) => {}
        Some(path) if is_vector => sparse_io::write_npy_vector(path, &y)?,
        Some(path) => sparse_io::write_npy_matrix(path, &y_view)?,
        None => {}
    }
    Ok(Report {
        summary: Summary::new(source, &a.matrix, a.scales, width, device, chosen),
        transpose,
        threads: arguments.subject.threads(),
        repeat: arguments.repeat.get(),
        read_seconds,
        plan_seconds,
        run_seconds,
        bytes,
        check,
    })
}

fn widened<T: Input>(values: &[T]) -> Result<Vec<T::Wide>> {
    let mut wide = Cpu::new().zeros(values.len())?;
    wide.iter_mut()
        .zip(values)
        .for_each(|(wide, value)| *wide = Element::from_parts(value.to_parts()));
    Ok(wide)
}

/// The scales of the rows of A as it multiplies, which has this shape.
fn oriented<T: Element>(
    mut scales: Vec<f64>,
    transpose: bool,
    shape: Shape,
) -> Result<Vec<T::Accumulator>> {
    if transpose {
        ensure!(
            scales.windows(2).all(|pair| pair[0] == pair[1]),
            "{} takes one scale a row, but the transpose has one a column; leave out --dtype",
            T::DTYPE
        );
        scales.resize(shape.rows(), scales.first().copied().unwrap_or(1.0));
    }
    Ok(scales.into_iter().map(Element::from_f64).collect())
}

/// The memory of X and Y, and of the check's reference and its own Y.
fn bytes_beside<T, Y>(shape: Shape, width: usize, arguments: &Arguments) -> u64 {
    let shape = if arguments.transpose { shape.transposed() } else { shape };
    let bytes = |rows: usize, size: usize| (rows as u64 * size as u64).saturating_mul(width as u64);
    let (x, y) = (bytes(shape.cols(), size_of::<T>()), bytes(shape.rows(), size_of::<Y>()));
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
    let mut seconds = Cpu::new().zeros::<f64>(repeat)?;
    for (done, seconds) in seconds.iter_mut().enumerate() {
        bar.set(done as u64, repeat as u64);
        *seconds = timed()?;
    }
    Ok(Some(*seconds.select_nth_unstable_by(repeat / 2, f64::total_cmp).1))
}
