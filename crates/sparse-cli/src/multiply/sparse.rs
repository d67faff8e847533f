//! `sparse multiply A --x B --out C`, where B and the result are sparse too.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use sparse_dispatch::{Complex, Cpu, Csr, Dtype, Element, Field, Real, SparsePlan, multiply_top};
use sparse_io::Source;
use sparse_io::command::{self, Scalar, printable};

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
    /// The largest error of an entry over its terms' magnitudes, if it was checked.
    relative_error: Option<f64>,
}

/// A matrix as it multiplies.
#[derive(serde::Serialize)]
struct Described {
    name: String,
    rows: usize,
    cols: usize,
    nnz: usize,
}

impl Described {
    fn new<T: Element>(name: String, matrix: &Csr<T>) -> Self {
        Self { name, rows: matrix.shape().rows(), cols: matrix.shape().cols(), nnz: matrix.nnz() }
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
        Ok(Self { described: Described::new(name, &matrix), matrix, stored })
    }

    fn rounded<T: Field>(&self) -> Result<Csr<T>> {
        let rounded = self.matrix.try_clone()?.cast::<T>()?;
        let given = self.matrix.values().iter().flat_map(|value| value.to_parts());
        let mut pairs = given.zip(rounded.values().iter().flat_map(|value| value.to_parts()));
        match pairs.find(|(given, own)| given.is_finite() && own.is_infinite()) {
            Some((given, _)) => {
                bail!("{given:e} in {} does not fit {}", self.described.name, T::DTYPE)
            }
            None => Ok(rounded),
        }
    }
}

/// Whether a file of this name holds a sparse result.
pub fn is_output(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    [".npz", ".mtx", ".mtx.gz"].iter().any(|ending| name.ends_with(ending))
}

pub fn run(arguments: &Arguments, a: &Source) -> Result<Report> {
    let subject = &arguments.subject;
    let b = arguments.x.as_ref().expect("every option of a sparse product requires it");
    arguments.check_for_sparse()?;
    ensure!(
        arguments.out.as_deref().is_none_or(is_output),
        "a sparse product is written as .npz, .mtx or .mtx.gz"
    );
    let b = &Source::new(b)?.applying_scales(true);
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
    multiply_top(
        cpu,
        a,
        b,
        arguments.top.unwrap_or(usize::MAX),
        arguments.threshold.map(T::from_f64),
    )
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
            SparsePlan::with_expected_runs(device, &a, &b, repeat as u64)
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
    let relative_error = a_read.zip(b_read).map(judge).transpose()?;
    match &arguments.out {
        Some(path) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npz")) => {
            progress::during("writing", || sparse_io::write_npz(path, &product))?
        }
        Some(path) => {
            progress::during("writing", || sparse_io::write_matrix_market(path, &product))?
        }
        None => {}
    }
    let name =
        arguments.out.as_ref().map_or("not written".into(), |path| path.display().to_string());
    Ok(Report {
        a: a_described,
        b: b_described,
        result: Described::new(name, &product),
        dtype: T::DTYPE,
        device_description: device.description(),
        reason,
        multiplications,
        repeat,
        read_seconds,
        plan_seconds,
        run_seconds,
        relative_error,
    })
}

/// Refuses a product of integers that `f64` might round.
fn check_exact<W: Field>(a: &Csr<W>, b: &Csr<W>) -> Result<()> {
    let largest = b.values().iter().fold(0.0, |most, value| value.magnitude().max(most));
    let reach = |row| a.row(row).1.iter().map(|value| value.magnitude()).sum::<f64>();
    match (0..a.shape().rows()).find(|&row| reach(row) * largest >= 2_f64.powi(53)) {
        Some(row) => bail!(
            "a sum in row {row} may be too large for f64 to keep exact; give --dtype f64 to round it"
        ),
        None => Ok(()),
    }
}

/// Compares with a plain `f64` product, and gives the largest error.
fn check<T: Field, W: Field>(a: &Csr<W>, b: &Csr<W>, product: &Csr<T>) -> Result<f64> {
    let (mut roundoff, tiniest) = match T::DTYPE.part() {
        Dtype::F32 => (f64::from(f32::EPSILON) / 2.0, f64::from(f32::from_bits(1))),
        _ => (f64::EPSILON / 2.0, f64::from_bits(1)),
    };
    // Each part of a complex sum has twice the terms.
    roundoff *= if T::DTYPE.is_complex() { 2.0 } else { 1.0 };
    let mut worst: f64 = 0.0;
    for row in 0..a.shape().rows() {
        // Each column's sum, the sum of its terms' magnitudes, and their number.
        let mut sums = BTreeMap::<u32, (W, f64, f64)>::new();
        for (&inner, &factor) in a.row(row).0.iter().zip(a.row(row).1) {
            let (columns, values) = b.row(inner as usize);
            for (&col, term) in columns.iter().zip(values.iter().map(|&value| factor * value)) {
                let (sum, magnitude, terms) = sums.entry(col).or_default();
                (*sum, *magnitude, *terms) =
                    (*sum + term, *magnitude + term.magnitude(), *terms + 1.0);
            }
        }
        let (columns, values) = product.row(row);
        ensure!(sums.keys().eq(columns), "row {row} has other columns than the f64 reference");
        for ((col, (sum, magnitude, terms)), found) in sums.into_iter().zip(values) {
            let parts = found.to_parts().into_iter().zip(sum.to_parts());
            for (found, sum) in
                parts.filter(|(found, sum)| found != sum && !(found.is_nan() && sum.is_nan()))
            {
                let error = (found - sum).abs();
                ensure!(
                    error <= 2.0 * (terms + 4.0) * roundoff * magnitude + 2.0 * terms * tiniest
                        && sum.is_finite(),
                    "C({row}, {col}) is {found:e}, but the f64 reference is {sum:e}"
                );
                worst = worst.max(error / magnitude);
            }
        }
    }
    Ok(worst)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, matrix) in [("matrix", &self.a), ("times", &self.b), ("result", &self.result)] {
            let (rows, cols, entries) =
                (grouped(matrix.rows), grouped(matrix.cols), count(matrix.nnz, "entry", "entries"));
            writeln!(
                f,
                "{label:<8} {}: {rows} x {cols}, {entries}, {}",
                printable(&matrix.name),
                self.dtype
            )?;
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
        self.relative_error.map_or(Ok(()), |error| {
            writeln!(f, "error    {error:.1e}, within the bound for {}", self.dtype)
        })
    }
}
