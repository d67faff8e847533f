//! What the `sparse` command asks of its inputs, so that it can choose a type and judge a result.

use std::path::{Path, PathBuf};

use sparse_format::{Dtype, Element, Matrix};

use crate::checkpoint::Scales;
use crate::dense::Packing;
use crate::fit::Fit;
use crate::limits::reserve;
use crate::scalars::Scalar;
use crate::source::FileType;
use crate::{Checkpoint, DenseArray, Error, Source, npy};

/// The type that a binary file stores, and otherwise `f64`.
///
/// # Errors
/// As for [`Source::dtype`].
pub fn scalar(source: &Source) -> Result<Scalar, Error> {
    source.scalar()
}

/// The scales that reading the source applies.
///
/// # Errors
/// If it is a tensor that cannot be read.
pub fn scales(source: &Source) -> Result<Option<Scales>, Error> {
    let Some((path, FileType::Safetensors)) = source.file() else { return Ok(None) };
    let (checkpoint, name) = source.open_tensor(path)?;
    checkpoint.scales(&name)
}

/// Whether reading it as `dtype` may change a value. A generator makes its values in the type asked for.
///
/// # Errors
/// As for [`Source::dtype`].
pub fn may_round(source: &Source, dtype: Dtype) -> Result<bool, Error> {
    let is_wider = dtype.part() != Dtype::F64 && source.file().is_some();
    Ok(is_wider && (!source.scalar()?.fits_in(dtype) || scales(source)?.is_some()))
}

/// The files that it is read from.
pub fn files(source: &Source) -> Vec<PathBuf> {
    match source.file() {
        Some((path, FileType::Safetensors)) => {
            Checkpoint::open(path).map(|checkpoint| checkpoint.files()).unwrap_or_default()
        }
        other => other.map(|(path, _)| path.to_owned()).into_iter().collect(),
    }
}

/// The matrix and the type that its file declares.
///
/// # Errors
/// As for [`Source::read_matrix`], and if it has an integer that `f64` cannot hold exactly.
pub fn read_exactly<T: Element>(source: &Source) -> Result<(Matrix<T>, Scalar), Error> {
    source.read_declared(Packing::Recognised, exact::<T>())
}

fn exact<T: Element>() -> Fit {
    match T::DTYPE {
        Dtype::F64 => Fit::Exact,
        Dtype::Cf64 => Fit::ExactParts,
        _ => Fit::of::<T>(),
    }
}

/// The dense operand at this path. A name with no known extension is a `.npy`, and has no source.
///
/// # Errors
/// As for [`Source::new`].
pub fn operand_source(path: &Path) -> Result<Option<Source>, Error> {
    FileType::of(path).map(|_| Source::new(path)).transpose()
}

/// The type that an operand's file stores, if it can be looked at twice.
pub fn operand_scalar(path: &Path) -> Option<Scalar> {
    match FileType::of(path) {
        Some(FileType::Safetensors) => None,
        Some(_) if path.is_file() => Source::new(path).ok()?.scalar().ok(),
        _ => path.is_file().then(|| npy::scalar(path).ok())?,
    }
}

/// A dense operand, from its [`operand_source`] or else its path, and the type that its file declares.
///
/// # Errors
/// As for [`Source::read_dense`], and with `is_exact` if it has an integer that `f64` would round.
pub fn read_operand<T: Element>(
    (source, path): (Option<&Source>, &Path),
    is_exact: bool,
) -> Result<(DenseArray<T>, Scalar), Error> {
    let fit = if is_exact { exact::<T>() } else { Fit::of::<T>() };
    source.map_or_else(|| npy::read_declared(path, fit), |it| it.read_dense_declared(fit))
}

/// The values of an array from `path`, as a reader would have given them in `T`.
///
/// # Errors
/// If one does not fit `T`.
pub fn rounded<W: Element, T: Element>(wide: Vec<W>, path: &Path) -> Result<Vec<T>, Error> {
    if W::DTYPE == T::DTYPE {
        return Ok(bytemuck::cast_vec(wide));
    }
    let mut values = Vec::new();
    reserve(&mut values, wide.len())
        .and_then(|()| {
            Scalar::of(W::DTYPE).decode(bytemuck::cast_slice(&wide), Fit::of::<T>(), &mut values)
        })
        .map_err(|fault| fault.in_file(path))?;
    Ok(values)
}
