//! What the caller can ask of pruning.

use std::fmt;

use crate::Checkpoint;

/// What to prune weights to, and how to store them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pattern {
    /// Two of every four weights along a layer's inputs, stored dense with zeros.
    TwoFour,
    /// The same, stored as the kept values and a bitmask. [`Checkpoint`] reads this form, and other
    /// loaders refuse it.
    TwoFourBitmask,
    /// Square blocks, stored dense with zeros. A size of 1 gives unstructured pruning.
    Blocks {
        /// The height and width of a block.
        block_size: usize,
        /// The share of each weight's blocks to keep, from 0 to 1.
        density: f64,
    },
}

/// The axis of a stored weight that its layer's inputs run along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputAxis {
    /// The weight is inputs x outputs, as in GPT-2's `Conv1D`.
    First,
    /// The weight is outputs x inputs, as in PyTorch's `Linear`.
    Last,
}

type NameFilter<'a> = Box<dyn Fn(&str) -> bool + 'a>;

/// Which weights a [`Pruning`](super::Pruning) changes, and how it ranks their elements.
#[must_use]
pub struct PruneOptions<'a> {
    pub(super) pattern: Pattern,
    pub(super) include: NameFilter<'a>,
    pub(super) force: NameFilter<'a>,
    pub(super) input_axis: Option<InputAxis>,
    pub(super) scores: Option<Checkpoint>,
}

impl<'a> PruneOptions<'a> {
    /// Prunes the weight of every linear layer, by magnitude.
    pub fn new(pattern: Pattern) -> Self {
        let (include, force) = (Box::new(|_: &str| true), Box::new(|_: &str| false));
        Self { pattern, include, force, input_axis: None, scores: None }
    }

    /// Prunes only the linear layers whose weights' names pass.
    pub fn include(self, include: impl Fn(&str) -> bool + 'a) -> Self {
        Self { include: Box::new(include), ..self }
    }

    /// Also prunes the embeddings, output heads, routers and other matrices whose names pass. Scales
    /// and packed weights are never pruned.
    pub fn force(self, force: impl Fn(&str) -> bool + 'a) -> Self {
        Self { force: Box::new(force), ..self }
    }

    /// Gives the axis of the weights for which neither their names nor `config.json` tell it.
    pub fn input_axis(self, axis: InputAxis) -> Self {
        Self { input_axis: Some(axis), ..self }
    }

    /// Keeps the highest scores instead of the largest magnitudes. `scores` has a tensor with the name
    /// and shape of each weight to prune. Scores count with their signs, and a block's is their sum.
    pub fn scores(self, scores: Checkpoint) -> Self {
        Self { scores: Some(scores), ..self }
    }
}

impl fmt::Debug for PruneOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PruneOptions").field("pattern", &self.pattern).finish_non_exhaustive()
    }
}
