//! Chooses the weights of a checkpoint to prune.

mod options;
mod report;
mod rewrite;
mod role;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sparse_format::Bsr;

pub use self::options::{InputAxis, Pattern, PruneOptions};
pub use self::report::{PrunedTensor, Unprunable};
use self::rewrite::Rewrite;
use self::role::Model;
use super::Checkpoint;
use super::names::bitmask_name;
use super::quantisation::is_parameter;
use super::stored::Stored;
use crate::{Error, Fault};

/// The job of pruning a checkpoint's linear layers. A file gives a file, and a folder gives a folder
/// with the model's index, configuration and tokenizer.
///
/// ```no_run
/// use sparse_io::{Checkpoint, Pattern, PruneOptions, Pruning};
///
/// let options = PruneOptions::new(Pattern::TwoFour)
///     .include(|name| name.contains("mlp"))
///     .scores(Checkpoint::open("scores.safetensors")?);
/// let job = Pruning::with_options(Checkpoint::open("model")?, "pruned", options)?;
/// for tensor in job.write(|_done, _total| {})? {
///     println!("{}: {:.3}", tensor.name(), tensor.relative_error());
/// }
/// # Ok::<(), sparse_io::Error>(())
/// ```
#[derive(Debug)]
pub struct Pruning {
    checkpoint: Checkpoint,
    scores: Option<Checkpoint>,
    output: PathBuf,
    /// Every other tensor is copied.
    rewrites: BTreeMap<String, Rewrite>,
    left_alone: BTreeMap<String, Unprunable>,
    /// The other files of a folder.
    copied: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
}

impl Pruning {
    /// Chooses the linear layers whose weights' names pass `include`, to prune by magnitude.
    ///
    /// # Errors
    /// As for [`with_options`](Self::with_options).
    pub fn new(
        checkpoint: Checkpoint,
        output: impl AsRef<Path>,
        pattern: Pattern,
        include: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        Self::with_options(checkpoint, output, PruneOptions::new(pattern).include(include))
    }

    /// Chooses the weights, among the tensors of two or more dimensions.
    ///
    /// # Errors
    /// If the options match no such tensor, or leave nothing of a whole folder to prune; the block size
    /// or density is out of range; nothing tells a weight's input axis; or a weight has no scores.
    pub fn with_options(
        checkpoint: Checkpoint,
        output: impl AsRef<Path>,
        options: PruneOptions<'_>,
    ) -> Result<Self, Error> {
        let blame = |fault: Fault| fault.in_file(&checkpoint.path);
        if let Pattern::Blocks { block_size, density } = options.pattern {
            // The format knows its own limits, and an empty matrix finds them at no cost.
            Bsr::<f32>::prune(&[], block_size, density).map_err(|error| blame(error.into()))?;
        }
        let model = Model::of(&checkpoint).map_err(blame)?;
        let (mut rewrites, mut left_alone) = (BTreeMap::new(), BTreeMap::new());
        let mut weights = checkpoint.names();
        weights.retain(|name| checkpoint.stored(name).is_some_and(|stored| stored.rank() >= 2));
        for name in &weights {
            let blame = |fault: Fault| fault.in_tensor(&checkpoint.path, name);
            let stored = checkpoint.stored(name).expect("the checkpoint listed it");
            if (options.include)(name) || (options.force)(name) {
                match choose(&checkpoint, &model, &options, name, stored).map_err(blame)? {
                    Ok(rewrite) => {
                        options
                            .scores
                            .iter()
                            .try_for_each(|it| check_scores(it, name, &rewrite))?;
                        rewrites.insert(name.clone(), rewrite);
                        continue;
                    }
                    Err(reason) => left_alone.insert(name.clone(), reason),
                };
            }
            // Other loaders must not meet a form that they would misread, so it is never just copied.
            if let Stored::Compressed(form) = stored {
                let stays_compressed = options.pattern == Pattern::TwoFourBitmask
                    && check_name_free(&checkpoint, name, form.is_transposed).is_ok();
                rewrites.insert(
                    name.clone(),
                    Rewrite::lossless(form, stays_compressed).map_err(blame)?,
                );
            }
        }
        let prunes_any = rewrites.values().any(|rewrite| rewrite.is_chosen);
        if !prunes_any && left_alone.is_empty() {
            return Err(blame(Fault::NothingToPrune { weights }));
        }
        let (mut copied, mut left_out) = Default::default();
        if let Some(folder) = &checkpoint.folder {
            // One shard may well have nothing to prune, but a whole model that has nothing is a mistake.
            if rewrites.is_empty() {
                let telling = left_alone.iter().min_by_key(|(_, reason)| !is_quantised(reason));
                let (name, reason) = telling.expect("something was left alone");
                return Err(blame(Fault::AllLeftAlone {
                    name: name.clone(),
                    reason: reason.clone(),
                }));
            }
            check_config(&checkpoint).map_err(blame)?;
            (copied, left_out) = folder.companions().map_err(|error| blame(error.into()))?;
        }
        let (output, scores) = (output.as_ref().to_owned(), options.scores);
        Ok(Self { checkpoint, scores, output, rewrites, left_alone, copied, left_out })
    }

    /// The included tensors that will not be pruned, by name. They keep their values.
    pub fn left_alone(&self) -> impl ExactSizeIterator<Item = (&str, &Unprunable)> {
        self.left_alone.iter().map(|(name, reason)| (name.as_str(), reason))
    }

    /// What a model's folder holds that the output will not: mostly other copies of the weights.
    pub fn left_out(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.left_out.iter().map(PathBuf::as_path)
    }
}

fn is_quantised(reason: &Unprunable) -> bool {
    matches!(reason, Unprunable::Packed { .. } | Unprunable::Quantised { .. })
}

/// How to prune a tensor, or why not to.
fn choose(
    checkpoint: &Checkpoint,
    model: &Model,
    options: &PruneOptions<'_>,
    name: &str,
    stored: Stored<'_>,
) -> Result<Result<Rewrite, Unprunable>, Fault> {
    let refuse = |reason| Ok(Err(reason));
    if is_parameter(name) {
        return refuse(Unprunable::Scale {});
    }
    match checkpoint.read_scales(name, stored) {
        Err(Fault::Packed { scheme, .. }) => return refuse(Unprunable::Packed { scheme }),
        Err(Fault::Quantised { cause }) => return refuse(Unprunable::Quantised { cause }),
        Ok(Some(scales)) if scales.has_zero_points() => {
            let cause = "its zero points give a stored zero another value".to_owned();
            return refuse(Unprunable::Quantised { cause });
        }
        other => drop(other?),
    }
    if stored.rank() != 2 {
        return refuse(Unprunable::Rank { rank: stored.rank() });
    }
    let (shape, values) = (stored.shape()?, stored.values());
    let Some(dtype) = values.element() else {
        return refuse(Unprunable::Type { stored: values.info.dtype.to_string() });
    };
    if values.byte_len() == 0 {
        return refuse(Unprunable::Empty {});
    }
    if let (Err(reason), false) = (model.check_linear(name, shape.rows()), (options.force)(name)) {
        return refuse(reason);
    }
    let mut rewrite = Rewrite {
        shape,
        dtype,
        pattern: Some(options.pattern),
        is_transposed: false,
        is_chosen: true,
    };
    if matches!(options.pattern, Pattern::Blocks { .. }) {
        return Ok(Ok(rewrite));
    }
    let axis = model.input_axis(name).or(options.input_axis).ok_or(Fault::UnknownAxis {})?;
    rewrite.is_transposed = axis == InputAxis::First;
    let cols = rewrite.grouped_shape().cols();
    if !cols.is_multiple_of(4) {
        return refuse(Unprunable::Columns { cols });
    }
    Ok(match (options.pattern, stored) {
        (Pattern::TwoFour, _) => Ok(rewrite),
        (_, Stored::Compressed(form)) if form.is_transposed == rewrite.is_transposed => {
            Err(Unprunable::Compressed {})
        }
        _ => check_name_free(checkpoint, name, rewrite.is_transposed).map(|()| rewrite),
    })
}

fn check_name_free(
    checkpoint: &Checkpoint,
    weight: &str,
    is_transposed: bool,
) -> Result<(), Unprunable> {
    let is_taken = |name: &String| {
        checkpoint.tensor(name).is_some() && checkpoint.owner(name).is_none_or(|it| it != weight)
    };
    // The other orientation's name would be taken for the bitmask too.
    let names = [is_transposed, !is_transposed].map(|it| bitmask_name(weight, it));
    names.into_iter().find(is_taken).map_or(Ok(()), |name| Err(Unprunable::NameTaken { name }))
}

fn check_scores(scores: &Checkpoint, name: &str, weight: &Rewrite) -> Result<(), Error> {
    let blame = |fault: Fault| fault.in_tensor(&scores.path, name);
    let found = scores.tensor(name).ok_or(Fault::NoScores {}).map_err(blame)?;
    found.scalar().map_err(blame)?;
    let expected = [weight.shape.rows(), weight.shape.cols()];
    if found.shape() == expected {
        return Ok(());
    }
    let [expected, found] =
        [&expected, found.shape()].map(|it| it.iter().map(|&n| n as u64).collect());
    Err(blame(Fault::WrongShape { expected, found }))
}

/// The configuration is copied, so it must not describe a form that the weights will have left.
fn check_config(checkpoint: &Checkpoint) -> Result<(), Fault> {
    let settings = checkpoint.config()?.all("sparsity_config");
    if settings.iter().any(|it| it["format"].as_str().is_some_and(|format| format != "dense")) {
        return Err(Fault::Encoding {
            found: "config.json says that compressed-tensors has already pruned the weights",
            remedy: "prune the original model",
        });
    }
    Ok(())
}
