//! Models in safetensors files.

mod config;
mod folder;
mod names;
mod prune;
mod quantisation;
mod scales;
mod shard;
mod stored;
mod tensor;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sparse_format::{Dtype, Element, Matrix, Shape};

use self::folder::Folder;
pub(crate) use self::folder::INDEX_ENDING;
pub use self::prune::{InputAxis, Pattern, PruneOptions, PrunedTensor, Pruning, Unprunable};
pub use self::scales::Scales;
use self::shard::Shard;
use self::stored::Stored;
use self::tensor::Tensor;
use crate::dense::{Packing, to_sparse};
use crate::fit::Fit;
use crate::scalars::Scalar;
use crate::{DenseArray, Error, Fault};

/// An open `.safetensors` file, or the folder of a model with one such file or many.
///
/// A weight that [`Pruning`] compressed is read by its own name, as if it were dense. A quantised
/// one is read only after [`applying_scales`](Self::applying_scales) has said how.
///
/// Tensors are read when they are asked for. Replacing or deleting a file meanwhile is harmless.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    /// It is absent if one file was named.
    folder: Option<Folder>,
    shards: Vec<Shard>,
    /// Each tensor's shard.
    places: BTreeMap<String, usize>,
    /// If one shard of a model was named, the tensors of the others.
    elsewhere: BTreeSet<String>,
    /// The `config.json` beside the weights, once it has been needed.
    config: std::sync::OnceLock<config::Config>,
    applies_scales: Option<bool>,
}

impl Checkpoint {
    /// Reads and checks the headers of a `.safetensors` file, or of a model's folder or its
    /// `.safetensors.index.json`.
    ///
    /// # Errors
    /// If a file is unreadable, is not safetensors, or is not as long as its header says; or if the
    /// folder holds no single model, or its index and shards disagree.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let folder = Folder::find(path)?;
        let files = folder.as_ref().map_or_else(|| vec![path.to_owned()], Folder::shard_paths);
        let shards = files.iter().map(|file| Shard::open(file)).collect::<Result<Vec<_>, _>>()?;
        let places = folder::place_tensors(&shards, folder.as_ref())?;
        let elsewhere = if folder.is_none() { folder::other_shards(path) } else { BTreeSet::new() };
        let (path, config) = (path.to_owned(), Default::default());
        Ok(Self { path, folder, shards, places, elsewhere, config, applies_scales: None })
    }

    /// Says how to read quantised weights: as the values that they stand for, or with `false` as the
    /// numbers that are stored. Until this is said, reading one is an error.
    #[must_use]
    pub fn applying_scales(self, apply: bool) -> Self {
        Self { applies_scales: Some(apply), ..self }
    }

    /// Whether it is a whole model, named by its folder or index, and not one file.
    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// A tensor's element type: `f64` for booleans and for integers other than `I8`, and `f32` for
    /// a weight whose scales are applied.
    ///
    /// # Errors
    /// If there is no such tensor, or it cannot be read.
    pub fn dtype(&self, name: &str) -> Result<Dtype, Error> {
        self.scalar(name).map(Scalar::dtype)
    }

    pub(crate) fn shape(&self, name: &str) -> Option<Shape> {
        self.find(name).ok()?.1.shape().ok()
    }

    pub(crate) fn scalar(&self, name: &str) -> Result<Scalar, Error> {
        self.with_stored(name, |stored, scales| {
            scales.map_or_else(|| stored.values().scalar(), |scales| Ok(scales.result()))
        })
    }

    /// The scales that reading this tensor would apply.
    pub(crate) fn scales(&self, name: &str) -> Result<Option<Scales>, Error> {
        self.with_stored(name, |_, scales| Ok(scales))
    }

    /// Reads a 1-D or 2-D tensor, rounded to `T`. A compressed weight is expanded.
    ///
    /// # Errors
    /// If there is no such tensor, it is malformed, or it has a value that does not fit `T`. Also if
    /// it is quantised, and its scales are not to be ignored but cannot be applied.
    pub fn read_dense<T: Element>(&self, name: &str) -> Result<DenseArray<T>, Error> {
        self.read_fitted(name, Fit::of::<T>())
    }

    pub(crate) fn read_fitted<T: Element>(
        &self,
        name: &str,
        fit: Fit,
    ) -> Result<DenseArray<T>, Error> {
        self.with_stored(name, |stored, scales| read_dense(stored, scales, fit))
    }

    /// Reads a 2-D tensor, rounded to `T`. It comes as 2:4 if its rows were compressed, or are 2:4
    /// with most groups full. Otherwise it comes as CSR, without its zeros.
    ///
    /// # Errors
    /// As for [`read_dense`](Self::read_dense).
    pub fn read_matrix<T: Element>(&self, name: &str) -> Result<Matrix<T>, Error> {
        self.read_sparse(name, Packing::Recognised, Fit::of::<T>())
    }

    pub(crate) fn read_sparse<T: Element>(
        &self,
        name: &str,
        packing: Packing,
        fit: Fit,
    ) -> Result<Matrix<T>, Error> {
        self.with_stored(name, |stored, scales| match (stored, scales) {
            (Stored::Compressed(form), None) if !form.is_transposed => Ok(form.read(fit)?.into()),
            (stored, scales) => {
                stored.shape()?;
                to_sparse(&read_dense(stored, scales, fit)?, packing)
            }
        })
    }

    /// The files that it reads.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let shards = self.shards.iter().map(|shard| shard.path.clone());
        shards.chain([self.path.clone(), self.config_path()]).collect()
    }

    fn with_stored<R>(
        &self,
        name: &str,
        read: impl FnOnce(Stored<'_>, Option<Scales>) -> Result<R, Fault>,
    ) -> Result<R, Error> {
        let (weight, stored) = self.find(name).map_err(|fault| fault.in_file(&self.path))?;
        let scales = match self.applies_scales {
            Some(false) => Ok(None),
            Some(true) => self.read_scales(&weight, stored),
            None => self.read_scales(&weight, stored).and_then(|scales| match scales {
                Some(scales) => Err(Fault::Scaled { scale: scales.name().to_owned() }),
                None => Ok(None),
            }),
        };
        let outcome = scales.and_then(|scales| read(stored, scales));
        outcome.map_err(|fault| fault.in_tensor(&self.path, name))
    }

    fn tensor(&self, name: &str) -> Option<Tensor<'_>> {
        let shard = &self.shards[*self.places.get(name)?];
        Some(Tensor { info: shard.header.info(name)?, shard })
    }
}

fn read_dense<T: Element>(
    stored: Stored<'_>,
    scales: Option<Scales>,
    fit: Fit,
) -> Result<DenseArray<T>, Fault> {
    match scales {
        Some(scales) => scales.apply(&stored.read(Fit::Exact)?, fit),
        None => stored.read(fit),
    }
}
