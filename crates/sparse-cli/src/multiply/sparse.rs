//! `sparse multiply A --x B --out C`, where B and the result are sparse too.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use sparse_dispatch::{Complex, Cpu, Csr, Dtype, Element, Field, Real, SparsePlan, multiply_top};
use sparse_io::Source;
use sparse_io::command::{self, Scalar, has_ending, printable};

use super::check::Check;
use super::sparse_check::{check, check_exact};
use super::{Arguments, time};
use crate::device::{Device, with_device};
use crate::progress;
use crate::subject::DeviceKind;
use crate::units::{count, duration, grouped};

/// The fields of `--json`.
#[derive(serde::Serialize)]
pub struct Report {
    a: Described,
    b: Described,
    result: Described,
    dtype: Dtype,
    device_description: String,
    reason: String,
    /// `--top` and `--threshold` find no pattern first, and count none.
    multiplications: Option<u64>,
    repeat: usize,
    read_seconds: f64,
    plan_seconds: Option<f64>,
    run_seconds: Option<f64>,
    pub check: Option<Check>,
}

/// A matrix as it multiplies.
#[derive(serde::Serialize)]
struct Described {
    /// A result that is not written has none.
    name: Option<String>,
    /// The tensor of quantisation scales that was applied.
    scales: Option<String>,
    rows: usize,
    cols: usize,
    nnz: usize,
}

impl Described {
    fn new<T: Element>(name: Option<String>, scales: Option<String>, matrix: &Csr<T>) -> Self {
        let shape = matrix.shape();
        Self { name, scales, rows: shape.rows(), cols: shape.cols(), nnz: matrix.nnz() }
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("not written")
    }
}

/// An operand as it was read, and transposed if that was asked for.
struct Factor<W> {
    described: Described,
    matrix: Csr<W>,
    stored: Scalar,
}

impl<W: Field> Factor<W> {
    fn read(source: &Source, transposes: bool, is_exact: bool) -> Result<Self> {
        let (matrix, stored) = match is_exact {
            true => command::read_exactly(source)?,
            false => (source.read_matrix()?, Scalar::F64),
        };
        let shared = if transposes { matrix.transposed()?.to_csr()? } else { matrix.to_csr()? };
        drop(matrix);
        let name = format!("{}{source}", if transposes { "the transpose of " } else { "" });
        let matrix = std::sync::Arc::unwrap_or_clone(shared);
        let scales = command::scales(source)?.map(|scales| scales.name().to_owned());
        Ok(Self { described: Described::new(Some(name), scales, &matrix), matrix, stored })
    }

    fn rounded<T: Field>(&self) -> Result<Csr<T>> {
        let rounded = self.matrix.try_clone()?.cast::<T>()?;
        let given = self.matrix.values().iter().flat_map(|value| value.to_parts());
        let mut pairs = given.zip(rounded.values().iter().flat_map(|value| value.to_parts()));
        match pairs.find(|(given, own)| given.is_finite() && own.is_infinite()) {
            Some((given, _)) => {
                bail!("{given:e} in {} does not fit {}", self.described.name(), T::DTYPE)
            }
            None => Ok(rounded),
        }
    }
}

/// Whether a file of this name holds a sparse result.
pub fn is_output(path: &Path) -> bool {
    [".npz", ".mtx", ".mtx.gz"].iter().any(|ending| has_ending(path, ending))
}

pub fn run(arguments: &Arguments, a: &Source) -> Result<Report> {
    let subject = &arguments.subject;
    arguments.check_for_sparse()?;
    ensure!(
        arguments.out.as_deref().is_none_or(is_output),
        "a sparse product is written as .npz, .mtx or .mtx.gz"
    );
    let b = &arguments.x_source()?.expect("every option of a sparse product requires it");
    let is_complex = match subject.dtype {
        Some(dtype) => dtype.is_complex(),
        None => a.dtype()?.is_complex() || b.dtype()?.is_complex(),
    };
    with_device!(subject, device => match is_complex {
        true => match read::<Complex<f64>>(arguments, [a, b])? {
            (Dtype::F32, read) => multiply::<Complex<f32>, _, _>(device, arguments, read, None),
            (_, read) => multiply::<Complex<f64>, _, _>(device, arguments, read, None),
        },
        false => match read::<f64>(arguments, [a, b])? {
            (Dtype::F64, read) => multiply::<f64, _, _>(device, arguments, read, Some(top)),
            (Dtype::F32, read) => multiply::<f32, _, _>(device, arguments, read, Some(top)),
            (other, _) => bail!("a sparse product takes f64, f32, cf64 or cf32, not {other}"),
        },
    })
}

/// The factors, and the seconds that reading them took.
type Read<W> = ([Factor<W>; 2], f64);

/// Also gives the type to work in, or that of its parts.
fn read<W: Field>(arguments: &Arguments, [a, b]: [&Source; 2]) -> Result<(Dtype, Read<W>)> {
    let (asked, start) = (arguments.subject.dtype, Instant::now());
    let read = |source, transposes| Factor::read(source, transposes, asked.is_none());
    let factors = progress::during("reading", || -> Result<_> {
        Ok([read(a, arguments.transpose)?, read(b, arguments.transpose_x)?])
    })?;
    let read_seconds = start.elapsed().as_secs_f64();
    if factors.iter().all(|factor| !factor.stored.is_float()) {
        check_exact(&factors[0].matrix, &factors[1].matrix)?;
    }
    let is_narrow =
        |factor: &Factor<W>| factor.stored.is_float() && factor.stored.fits_in(Dtype::Cf32);
    let natural = if factors.iter().all(is_narrow) { Dtype::F32 } else { Dtype::F64 };
    Ok((asked.map_or(natural, Dtype::part), (factors, read_seconds)))
}

type Top<T> = fn(&Cpu, [&Csr<T>; 2], &Arguments) -> sparse_dispatch::Result<Csr<T>>;

fn top<T: Real>(
    cpu: &Cpu,
    [a, b]: [&Csr<T>; 2],
    arguments: &Arguments,
) -> sparse_dispatch::Result<Csr<T>> {
    let least = arguments.threshold.map(rounded_up);
    multiply_top(cpu, a, b, arguments.top.unwrap_or(usize::MAX), least)
}

/// The least `T` that is not below it, so that the same entries pass.
fn rounded_up<T: Real>(threshold: f64) -> T {
    let nearest = T::from_f64(threshold);
    match nearest.to_f64() < threshold {
        true => T::from_f64((threshold as f32).next_up().into()),
        false => nearest,
    }
}

fn multiply<T: Field, W: Field, D: Device>(
    device: &D,
    arguments: &Arguments,
    (factors, read_seconds): Read<W>,
    top: Option<Top<T>>,
) -> Result<Report> {
    let (a, b) = (factors[0].rounded::<T>()?, factors[1].rounded::<T>()?);
    let [(a_read, a_described), (b_read, b_described)] =
        factors.map(|factor| (arguments.check.then_some(factor.matrix), factor.described));
    let (repeat, mut multiplications, mut plan_seconds) = (arguments.repeat.get(), None, None);
    let (product, reason, run_seconds) = if arguments.top.is_some() || arguments.threshold.is_some()
    {
        ensure!(
            matches!(arguments.subject.device, DeviceKind::Cpu),
            "--top and --threshold run only on the CPU"
        );
        let top = top.context("complex numbers have no order, for --top or --threshold")?;
        let (cpu, mut best) = (arguments.subject.cpu()?, None);
        let seconds = time(device, repeat, || {
            drop(best.take());
            best = Some(top(&cpu, [&a, &b], arguments)?);
            Ok(())
        })?;
        let reason = "each row is summed in a dense row, and only its largest entries are kept";
        (best.expect("it ran at least once"), reason.to_owned(), seconds)
    } else {
        let start = Instant::now();
        let plan = progress::during("planning", || {
            SparsePlan::with_expected_runs(device, &a, &b, repeat)
        })?;
        plan_seconds = Some(start.elapsed().as_secs_f64());
        multiplications = Some(plan.decision().multiplications());
        let (a, b) = (device.move_in(a.into_parts().2)?, device.move_in(b.into_parts().2)?);
        let (mut values, reason) =
            (device.zeros(plan.pattern().nnz())?, plan.decision().to_string());
        let seconds = time(device, repeat, || plan.multiply(&a, &b, &mut values))?;
        (plan.into_csr(device.move_out(values)?)?, reason, seconds)
    };
    let judge = |(a, b)| progress::during("checking", || check(&a, &b, &product));
    let mut check = a_read.zip(b_read).map(judge).transpose()?;
    check.iter_mut().for_each(|own| own.dtype_error = arguments.subject.dtype.and(own.dtype_error));
    let out = arguments.out.as_ref().filter(|_| check.as_ref().is_none_or(|check| check.passed));
    match out {
        Some(path) if has_ending(path, ".npz") => {
            progress::during("writing", || sparse_io::write_npz(path, &product))?
        }
        Some(path) => {
            progress::during("writing", || sparse_io::write_matrix_market(path, &product))?
        }
        None => {}
    }
    Ok(Report {
        a: a_described,
        b: b_described,
        result: Described::new(out.map(|path| path.display().to_string()), None, &product),
        dtype: T::DTYPE,
        device_description: device.description(),
        reason,
        multiplications,
        repeat,
        read_seconds,
        plan_seconds,
        run_seconds,
        check,
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, matrix) in [("matrix", &self.a), ("times", &self.b), ("result", &self.result)] {
            let (rows, cols, entries) =
                (grouped(matrix.rows), grouped(matrix.cols), count(matrix.nnz, "entry", "entries"));
            let scaled =
                matrix.scales.as_ref().map_or(String::new(), |it| format!(", scaled by {it}"));
            let line =
                format!("{}: {rows} x {cols}, {entries}, {}{scaled}", matrix.name(), self.dtype);
            writeln!(f, "{label:<8} {}", printable(line))?;
        }
        writeln!(f, "device   {}", self.device_description)?;
        writeln!(f, "why      {}", self.reason)?;
        writeln!(f, "read     {}", duration(self.read_seconds))?;
        if let Some((seconds, terms)) = self.plan_seconds.zip(self.multiplications) {
            let terms = count(terms as usize, "multiplication", "multiplications");
            writeln!(f, "plan     {}, for {terms}", duration(seconds))?;
        }
        match self.run_seconds {
            Some(seconds) => writeln!(
                f,
                "run      {} (median of {})",
                duration(seconds),
                count(self.repeat, "run", "runs")
            )?,
            None => writeln!(f, "run      not timed, because the device is emulated")?,
        }
        self.check.iter().try_for_each(|check| check.write(f, self.dtype))
    }
}
