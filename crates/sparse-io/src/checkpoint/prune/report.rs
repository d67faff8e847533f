//! What pruning did to each weight, or why it did nothing.

use sparse_format::{Dtype, Element, Shape};

/// Why a tensor is left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Unprunable {
    #[error("it is an embedding")]
    #[non_exhaustive]
    Embedding {},
    #[error("it is in an output head")]
    #[non_exhaustive]
    Head {},
    #[error("it is a router of experts")]
    #[non_exhaustive]
    Router {},
    #[error("its name is not that of a linear layer's weight")]
    #[non_exhaustive]
    NotLinear {},
    #[error("it holds scales or zero points")]
    #[non_exhaustive]
    Scale {},
    #[error("it is packed by {scheme}, with several values in each element")]
    #[non_exhaustive]
    Packed { scheme: &'static str },
    #[error("it is quantised, and {cause}")]
    #[non_exhaustive]
    Quantised { cause: String },
    #[error("it has {rank} dimensions, not 2")]
    #[non_exhaustive]
    Rank { rank: usize },
    #[error("its type is {stored}, not F64, F32, F16, BF16, F8_E4M3 or I8")]
    #[non_exhaustive]
    Type { stored: String },
    #[error("it has no elements")]
    #[non_exhaustive]
    Empty {},
    #[error("its {cols} inputs are not a multiple of 4")]
    #[non_exhaustive]
    Columns { cols: usize },
    #[error("it is already compressed")]
    #[non_exhaustive]
    Compressed {},
    #[error("its compressed form needs the name {name:?}, which is taken")]
    #[non_exhaustive]
    NameTaken { name: String },
}

impl Unprunable {
    /// Whether [`PruneOptions::force`](super::PruneOptions::force) overrules this reason.
    pub fn can_be_forced(&self) -> bool {
        matches!(self, Self::Embedding {} | Self::Head {} | Self::Router {} | Self::NotLinear {})
    }
}

/// A weight that was pruned.
#[derive(Clone, Debug, PartialEq)]
pub struct PrunedTensor {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) dtype: Dtype,
    pub(super) loss: Loss,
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
    /// A quantised weight counts with its scales.
    pub fn relative_error(&self) -> f64 {
        self.loss.relative()
    }

    /// The same for all of these weights together.
    pub fn overall_error(weights: &[Self]) -> f64 {
        weights.iter().fold(Loss::default(), |loss, weight| loss.and(weight.loss)).relative()
    }
}

/// The norms of what was dropped and of everything, over finite values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Loss {
    dropped: f64,
    whole: f64,
}

impl Loss {
    pub(super) fn between<T: Element>(original: &[T], pruned: &[T]) -> Self {
        const LANES: usize = 8;
        let finite = |value: T| Some(value.to_f64()).filter(|v| v.is_finite()).unwrap_or(0.0);
        // Only the square of an f64 can overflow or vanish.
        let unit = match T::DTYPE {
            Dtype::F64 => {
                original.iter().map(|&v| finite(v).abs()).fold(f64::MIN_POSITIVE, f64::max)
            }
            _ => 1.0,
        };
        let (mut dropped, mut whole) = ([0.0; LANES], [0.0; LANES]);
        let mut add = |original: &[T], pruned: &[T]| {
            for (lane, (&before, &after)) in original.iter().zip(pruned).enumerate() {
                let (before, after) = (finite(before) / unit, finite(after) / unit);
                dropped[lane] += (before - after) * (before - after);
                whole[lane] += before * before;
            }
        };
        let (original, pruned) = (original.as_chunks::<LANES>(), pruned.as_chunks::<LANES>());
        original.0.iter().zip(pruned.0).for_each(|(before, after)| add(before, after));
        add(original.1, pruned.1);
        let norm = |squares: [f64; LANES]| squares.iter().sum::<f64>().sqrt() * unit;
        Self { dropped: norm(dropped), whole: norm(whole) }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self { dropped: self.dropped.hypot(other.dropped), whole: self.whole.hypot(other.whole) }
    }

    pub(super) fn relative(self) -> f64 {
        if self.whole == 0.0 { 0.0 } else { self.dropped / self.whole }
    }
}
