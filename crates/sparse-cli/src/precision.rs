//! Which element type a command works in, and how a matrix is read into it.

use anyhow::{Result, anyhow, ensure};
use sparse_dispatch::{Dtype, Element, Error, Matrix};
use sparse_io::command::{self, Scalar};
use sparse_io::{Fault, Source};

/// The type to work in.
#[derive(Clone, Copy)]
pub struct Precision {
    pub dtype: Dtype,
    /// Only a type that the user asked for may round an input.
    pub is_asked: bool,
    /// Whether A is of `i8`, even if it has to run as floats.
    pub is_i8: bool,
}

/// Runs `job` in the type that was asked for, or else in one that holds both A and X.
///
/// The 8-bit kernels are for pruned layers, so a matrix that they do not suit runs again as floats.
pub fn with_precision<R>(
    asked: Option<Dtype>,
    source: &Source,
    x: Option<Scalar>,
    mut job: impl FnMut(Precision) -> Result<R>,
) -> Result<R> {
    if let Some(dtype) = asked {
        return job(Precision { dtype, is_asked: true, is_i8: dtype == Dtype::I8 });
    }
    let a = command::scalar(source)?;
    let mut job = |dtype| job(Precision { dtype, is_asked: false, is_i8: a == Scalar::I8 });
    let float = common_float(a, x);
    if a.dtype().size() > 1 || x.is_some_and(|x| x != a) {
        return job(float);
    }
    let has_no_kernel =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Error::NoKernelFits { .. }));
    let is_misfit = |error: &anyhow::Error| {
        // A sum of duplicates may outgrow the type that they are stored in.
        let fault = error.downcast_ref().map(sparse_io::Error::fault);
        matches!(error.downcast_ref(), Some(Error::Format(_)))
            || matches!(fault, Some(Fault::Inexact { .. }))
            || error.is::<TooSparse>()
    };
    match job(a.dtype()) {
        Err(first) if has_no_kernel(&first) || is_misfit(&first) => {
            job(float).map_err(|second| if has_no_kernel(&second) { first } else { second })
        }
        outcome => outcome,
    }
}

/// The 8-bit formats spend time on every position, so with fewer entries floats are faster.
const MOST_POSITIONS_PER_ENTRY: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("a matrix this sparse runs as floats, unless you give --dtype")]
struct TooSparse;

/// The narrowest float that holds every value of both types. Integers in A get `f64`, so that their
/// sums are exact. Integers in X, and `e4m3`, get at least `f32`, since their sums soon pass 16 bits.
fn common_float(a: Scalar, x: Option<Scalar>) -> Dtype {
    if a.is_complex() || x.is_some_and(Scalar::is_complex) {
        let is_wide = common_float(a.part(), x.map(Scalar::part)) == Dtype::F64;
        return if is_wide { Dtype::Cf64 } else { Dtype::Cf32 };
    }
    let own =
        if a == Scalar::E4m3 || x.is_some_and(|x| !x.is_float()) { Dtype::F32 } else { a.dtype() };
    let choices = if a.is_float() { [own, Dtype::F32] } else { [Dtype::F64; 2] };
    let holds_both = |&dtype: &Dtype| a.fits_in(dtype) && x.is_none_or(|x| x.fits_in(dtype));
    choices.into_iter().find(holds_both).unwrap_or(Dtype::F64)
}

/// A matrix, read for multiplying.
pub struct Loaded<T> {
    pub matrix: Matrix<T>,
    /// Whether the file calls its values integers, and none was rounded.
    pub is_integer: bool,
    /// The tensor that holds its scales, if they are applied.
    pub scales: Option<String>,
    /// The scales that an 8-bit matrix leaves to the product.
    pub row_scales: Option<Vec<f64>>,
}

/// Whether the weight's own 8-bit numbers are asked for, so that the product must scale its rows.
pub fn leaves_scales(source: &Source, dtype: Dtype) -> Result<bool> {
    Ok(dtype.size() == 1
        && command::scales(source)?.is_some()
        && source.clone().applying_scales(false).dtype()? == dtype)
}

pub fn load<T: Element>(source: &Source, precision: Precision) -> Result<Loaded<T>> {
    let scales = command::scales(source)?;
    let (mut is_integer, mut row_scales) = (false, None);
    let matrix = if let (Some(scales), true) = (&scales, leaves_scales(source, T::DTYPE)?) {
        let name = scales.name();
        row_scales = Some(scales.by_row().ok_or_else(|| {
            anyhow!(
                "{} takes one scale a row and no zero points, unlike {name:?}; leave out --dtype",
                T::DTYPE
            )
        })?);
        source.clone().applying_scales(false).read_matrix()?
    } else if T::DTYPE.part() == Dtype::F64 && !precision.is_asked {
        let (matrix, stored) = command::read_exactly(source)?;
        is_integer = !stored.is_float();
        matrix
    } else {
        source.read_matrix()?
    };
    let positions = matrix.shape().rows().saturating_mul(matrix.shape().cols());
    let is_sparse =
        !matrix.format().is_structured() && matrix.nnz() < positions / MOST_POSITIONS_PER_ENTRY;
    ensure!(precision.is_asked || T::DTYPE.size() > 1 || !is_sparse, TooSparse);
    Ok(Loaded { matrix, is_integer, scales: scales.map(|it| it.name().to_owned()), row_scales })
}

#[cfg(test)]
mod tests {
    use Scalar::*;

    use super::*;

    #[test]
    fn the_common_type_holds_both_inputs() {
        for (a, x, expected) in [
            (Bf16, None, Dtype::Bf16),
            (Bf16, Some(Bf16), Dtype::Bf16),
            (F16, Some(U8), Dtype::F32),
            (Bf16, Some(F16), Dtype::F32),
            (F16, Some(Bf16), Dtype::F32),
            (F16, Some(I16), Dtype::F32),
            (F32, Some(F16), Dtype::F32),
            (F32, Some(I32), Dtype::F64),
            (F32, Some(F64), Dtype::F64),
            (F64, Some(F16), Dtype::F64),
            (E4m3, None, Dtype::F32),
            (E4m3, Some(F16), Dtype::F32),
            (I8, Some(F16), Dtype::F64),
            (Bool, None, Dtype::F64),
            (Cf32, Some(F16), Dtype::Cf32),
            (Cf32, Some(F64), Dtype::Cf64),
            (I8, Some(Cf32), Dtype::Cf64),
        ] {
            assert_eq!(common_float(a, x), expected, "{a:?} by {x:?}");
        }
    }
}
