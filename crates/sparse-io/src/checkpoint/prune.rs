//! Chooses the weights of a checkpoint to prune, and lays out the file that results.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use safetensors::Dtype as StoredType;
use safetensors::tensor::TensorInfo;
use serde_json::json;
use sparse_format::{Bsr, Dtype, Shape};

use super::names::part_names;
use super::tensor::Tensor;
use super::{Checkpoint, rewrite};
use crate::output::write_whole;
use crate::{Error, Fault};

/// What to prune weights to, and how to store them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pattern {
    /// 2:4 by magnitude, stored dense with zeros.
    TwoFour,
    /// 2:4 by magnitude, stored in the bitmask form of compressed-tensors.
    TwoFourBitmask,
    /// Square blocks by norm, stored dense with zeros.
    Blocks {
        /// The height and width of a block.
        block_size: usize,
        /// The share of each weight's blocks to keep, from 0 to 1.
        density: f64,
    },
}

/// Why a weight is left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Unprunable {
    #[error("it has {rank} dimensions, not 2")]
    #[non_exhaustive]
    Rank { rank: usize },
    #[error("its type is {stored}, not F64, F32, F16, BF16, F8_E4M3 or I8")]
    #[non_exhaustive]
    Type { stored: String },
    #[error("it has no elements")]
    #[non_exhaustive]
    Empty {},
    #[error("its {cols} columns are not a multiple of 4")]
    #[non_exhaustive]
    Columns { cols: usize },
    #[error("it is already compressed")]
    #[non_exhaustive]
    Compressed {},
    #[error("its compressed form needs the name {name:?}, which is taken")]
    #[non_exhaustive]
    NameTaken { name: String },
}

/// A weight that was pruned.
#[derive(Clone, Debug, PartialEq)]
pub struct PrunedTensor {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) dtype: Dtype,
    pub(super) relative_error: f64,
}

impl PrunedTensor {
    /// Its name in the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Its element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The Frobenius norm of what was dropped over that of the weight, counting finite values.
    pub fn relative_error(&self) -> f64 {
        self.relative_error
    }
}

/// The job of pruning a checkpoint into a new file.
///
/// ```no_run
/// use sparse_io::{Checkpoint, Pattern, Pruning};
///
/// let model = Checkpoint::open("model.safetensors")?;
/// let is_mlp = |name: &str| name.contains("mlp");
/// let job = Pruning::new(model, "pruned.safetensors", Pattern::TwoFourBitmask, is_mlp)?;
/// for tensor in job.write(|_done, _total| {})? {
///     println!("{}: {:.3}", tensor.name(), tensor.relative_error());
/// }
/// # Ok::<(), sparse_io::Error>(())
/// ```
#[derive(Debug)]
pub struct Pruning {
    checkpoint: Checkpoint,
    output: PathBuf,
    pattern: Pattern,
    chosen: BTreeSet<String>,
    left_alone: BTreeMap<String, Unprunable>,
}

impl Pruning {
    /// Chooses the weights, among tensors of two or more dimensions whose names pass `include`.
    ///
    /// # Errors
    /// If there is no such tensor, or the block size or density is out of range.
    pub fn new(
        checkpoint: Checkpoint,
        output: impl AsRef<Path>,
        pattern: Pattern,
        include: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        if let Pattern::Blocks { block_size, density } = pattern {
            // The format knows its own limits, and an empty matrix finds them at no cost.
            Bsr::<f32>::prune(&[], block_size, density)
                .map_err(|error| Fault::from(error).in_file(&checkpoint.path))?;
        }
        let mut weights = checkpoint.names();
        weights.retain(|name| checkpoint.tensor(name).is_none_or(|found| found.shape().len() >= 2));
        let mut taken: BTreeSet<_> = checkpoint.header.offset_keys().into_iter().collect();
        let (mut chosen, mut left_alone) = (BTreeSet::new(), BTreeMap::new());
        for name in weights.iter().filter(|name| include(name)) {
            let tensor = checkpoint.tensor(name).ok_or(Unprunable::Compressed {});
            let mut verdict = tensor.and_then(|tensor| check_prunable(tensor, pattern));
            if verdict.is_ok() && pattern == Pattern::TwoFourBitmask {
                verdict = claim(part_names(name), &mut taken);
            }
            match verdict {
                Ok(()) => drop(chosen.insert(name.clone())),
                Err(reason) => drop(left_alone.insert(name.clone(), reason)),
            }
        }
        if chosen.is_empty() && left_alone.is_empty() {
            return Err(Fault::NothingToPrune { weights }.in_file(&checkpoint.path));
        }
        Ok(Self { checkpoint, output: output.as_ref().to_owned(), pattern, chosen, left_alone })
    }

    /// The included weights that cannot be pruned, by name. They are copied like all other tensors.
    pub fn left_alone(&self) -> impl ExactSizeIterator<Item = (&str, &Unprunable)> {
        self.left_alone.iter().map(|(name, reason)| (name.as_str(), reason))
    }

    /// Writes the output whole or not at all, on the current rayon pool. It may be the input's path.
    /// `progress` gets the input's bytes done and in all, after each tensor.
    ///
    /// # Errors
    /// If the input cannot be read, the file cannot be written, or a weight's blocks do not fit in memory.
    pub fn write(self, mut progress: impl FnMut(u64, u64)) -> Result<Vec<PrunedTensor>, Error> {
        let mut pruned = Vec::new();
        let (report, input, output) =
            (&mut pruned, self.checkpoint.path.clone(), self.output.clone());
        // The closure owns the input and closes it, since Windows may not replace an open file.
        let written = write_whole(&output, move |out| -> Result<(), Fault> {
            let (header, tensors) = self.lay_out();
            out.write_all(&header)?;
            let place =
                |name: &str| SeekFrom::Start((header.len() + tensors[name].data_offsets.0) as u64);
            let total = self.checkpoint.header.data_len() as u64;
            for name in self.checkpoint.header.offset_keys() {
                let tensor = self.checkpoint.tensor(&name).expect("the header lists it");
                let parts = self.parts_of(&name);
                out.seek(place(parts.as_ref().map_or(&name, |[values, ..]| values)))?;
                if self.chosen.contains(&name) {
                    let (summary, bitmask) = rewrite::prune(name, tensor, self.pattern, out)?;
                    if let Some([_, bitmask_name, shape_name]) = &parts {
                        out.seek(place(bitmask_name))?;
                        out.write_all(&bitmask)?;
                        out.seek(place(shape_name))?;
                        for &extent in tensor.shape() {
                            out.write_all(&(extent as i64).to_le_bytes())?;
                        }
                    }
                    report.push(summary);
                } else {
                    for piece in tensor.pieces() {
                        out.write_all(&piece?)?;
                    }
                }
                progress(tensor.info.data_offsets.1 as u64, total);
            }
            Ok(())
        });
        written.map(|()| pruned).map_err(|error| match error.fault() {
            Fault::Damaged { .. } => error.into_fault().in_file(&input),
            _ => error,
        })
    }

    /// The names that a tensor is stored under instead of its own.
    fn parts_of(&self, name: &str) -> Option<[String; 3]> {
        let is_split = self.pattern == Pattern::TwoFourBitmask && self.chosen.contains(name);
        is_split.then(|| part_names(name))
    }

    /// The output's header with its length in front, and the tensors that it lists.
    fn lay_out(&self) -> (Vec<u8>, BTreeMap<String, TensorInfo>) {
        let mut tensors = Vec::new();
        for name in self.checkpoint.header.offset_keys() {
            let info = self.checkpoint.header.info(&name).expect("the header lists it");
            match (self.parts_of(&name), &info.shape[..]) {
                (Some([values, bitmask, shape]), &[rows, cols]) => tensors.extend([
                    (values, info.dtype, vec![rows, cols / 2]),
                    (bitmask, StoredType::U8, vec![rows, cols.div_ceil(8)]),
                    (shape, StoredType::I64, vec![2, 1]),
                ]),
                _ => tensors.push((name, info.dtype, info.shape.clone())),
            }
        }
        // The format allows no gaps, so only this order aligns every tensor.
        tensors.sort_by_key(|(_, dtype, _)| std::cmp::Reverse(dtype.bitsize()));
        let mut end = 0;
        let placed = tensors.into_iter().map(|(name, dtype, shape)| {
            let start = end;
            end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
            (name, TensorInfo { dtype, shape, data_offsets: (start, end) })
        });
        let tensors: BTreeMap<_, _> = placed.collect();

        // The safetensors crate would write the metadata in another order on each run.
        let mut header = json!(tensors);
        if let Some(metadata) = self.checkpoint.header.metadata() {
            header["__metadata__"] = json!(metadata.iter().collect::<BTreeMap<_, _>>());
        }
        let mut text = header.to_string().into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        ([&(text.len() as u64).to_le_bytes(), &text[..]].concat(), tensors)
    }
}

fn check_prunable(tensor: Tensor<'_>, pattern: Pattern) -> Result<(), Unprunable> {
    let &[_, cols] = tensor.shape() else {
        return Err(Unprunable::Rank { rank: tensor.shape().len() });
    };
    if tensor.element().is_none() {
        Err(Unprunable::Type { stored: tensor.info.dtype.to_string() })
    } else if tensor.byte_len() == 0 {
        Err(Unprunable::Empty {})
    } else if !cols.is_multiple_of(4) && !matches!(pattern, Pattern::Blocks { .. }) {
        Err(Unprunable::Columns { cols })
    } else {
        Ok(())
    }
}

fn claim(names: [String; 3], taken: &mut BTreeSet<String>) -> Result<(), Unprunable> {
    if let Some(name) = names.iter().find(|&name| taken.contains(name)) {
        return Err(Unprunable::NameTaken { name: name.clone() });
    }
    taken.extend(names);
    Ok(())
}
