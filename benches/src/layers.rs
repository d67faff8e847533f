//! Pruned layers of a model, with random weights.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use anyhow::Result;
use fastrand::Rng;
use sparse_dispatch::{Bsr, Csr, DenseLayout, DenseRef, Dtype, Element, Matrix, TwoFour};

/// From one token to a prompt.
pub const WIDTHS: [usize; 5] = [1, 4, 16, 64, 256];
/// The up projections of a large model and of a small one.
const SHAPES: [(usize, usize); 2] = [(14336, 4096), (1536, 576)];
const KINDS: [(Pruning, &[Dtype]); 5] = [
    (Pruning::TwoFour, &[Dtype::F32, Dtype::Bf16, Dtype::I8]),
    (Pruning::Random { percent_zeros: 50 }, &[Dtype::F32, Dtype::Bf16, Dtype::I8]),
    (Pruning::Random { percent_zeros: 70 }, &[Dtype::Bf16]),
    (Pruning::Random { percent_zeros: 90 }, &[Dtype::Bf16]),
    (Pruning::Blocks { size: 16, percent_kept: 25 }, &[Dtype::Bf16, Dtype::I8]),
];

/// Which weights are kept, and so the format in which the planner is given them.
#[derive(Clone, Copy, PartialEq)]
pub enum Pruning {
    /// Two of each four, as `TwoFour`.
    TwoFour,
    /// Any, as `Csr`.
    Random {
        /// The chance of each to be dropped.
        percent_zeros: u8,
    },
    /// Whole blocks, as `Bsr`.
    Blocks {
        /// Their side, which divides the layer's.
        size: usize,
        /// The share of them that is kept.
        percent_kept: usize,
    },
}

impl fmt::Display for Pruning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TwoFour => write!(formatter, "2:4"),
            Self::Random { percent_zeros } => write!(formatter, "{percent_zeros}%"),
            Self::Blocks { .. } => write!(formatter, "blocks"),
        }
    }
}

/// What a layer's weights are made from.
#[derive(Clone, Copy, PartialEq)]
pub struct Layer {
    /// Its outputs.
    pub rows: usize,
    /// Its inputs.
    pub cols: usize,
    /// Which weights it keeps.
    pub pruning: Pruning,
    /// Of the weights and of X.
    pub dtype: Dtype,
}

impl Layer {
    /// Those that both the comparison and the planner's judge run, each at all of [`WIDTHS`].
    pub fn all() -> impl Iterator<Item = Self> {
        SHAPES.into_iter().flat_map(|(rows, cols)| {
            KINDS.into_iter().flat_map(move |(pruning, dtypes)| {
                dtypes.iter().map(move |&dtype| Self { rows, cols, pruning, dtype })
            })
        })
    }

    /// Such as `layers/1536x576`.
    pub fn group(self) -> String {
        format!("layers/{}x{}", self.rows, self.cols)
    }

    /// Such as `2:4/bf16/16`.
    pub fn name(self, width: usize) -> String {
        format!("{}/{}/{width}", self.pruning, self.dtype)
    }

    /// The same weights on every call: in their sparse format, and dense by rows.
    pub fn weights<T: Element>(self) -> Result<(Matrix<T>, Vec<T>)> {
        let dense = self.dense(&mut Rng::with_seed(2));
        let view = DenseRef::new(&dense, DenseLayout::row_major(self.rows, self.cols))?;
        let sparse = match self.pruning {
            Pruning::TwoFour => TwoFour::compress(&view)?.into(),
            Pruning::Random { .. } => Csr::from_dense(&view)?.into(),
            Pruning::Blocks { size, .. } => Bsr::from_dense(&view, size)?.into(),
        };
        Ok((sparse, dense))
    }

    fn dense<T: Element>(self, random: &mut Rng) -> Vec<T> {
        const PAIRS: [[usize; 2]; 6] = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]];
        let mut dense = vec![T::default(); self.rows * self.cols];
        match self.pruning {
            Pruning::TwoFour => {
                for group in dense.chunks_exact_mut(4) {
                    for at in PAIRS[random.usize(..PAIRS.len())] {
                        group[at] = weight(random);
                    }
                }
            }
            Pruning::Random { percent_zeros } => {
                for value in &mut dense {
                    if random.u32(..100) >= percent_zeros.into() {
                        *value = weight(random);
                    }
                }
            }
            Pruning::Blocks { size, percent_kept } => {
                let across = self.cols / size;
                let mut blocks = Vec::from_iter(0..self.rows / size * across);
                random.shuffle(&mut blocks);
                for block in &blocks[..blocks.len() * percent_kept / 100] {
                    let band = &mut dense[block / across * size * self.cols..];
                    for row in band.chunks_exact_mut(self.cols).take(size) {
                        row[block % across * size..][..size].fill_with(|| weight(random));
                    }
                }
            }
        }
        dense
    }
}

/// Not zero, so that the share of zeros is the pruning's. Bytes are symmetric, as quantisers make them.
fn weight<T: Element>(random: &mut Rng) -> T {
    let centred = f64::from(random.i32(..)) + 0.5;
    T::from_f64(match T::DTYPE {
        Dtype::I8 => centred / f64::from(i32::MAX) * 126.0 + centred.signum(),
        _ => centred / f64::from(u32::MAX),
    })
}

/// Keeps what was made of the latest layer, so that its widths share it.
#[derive(Default)]
pub struct Latest(RefCell<Option<(Layer, Rc<dyn Any>)>>);

impl Latest {
    /// What `make` gives, unless that is already kept for this layer.
    pub fn get<V: Any>(&self, layer: Layer, make: impl FnOnce() -> Result<V>) -> Result<Rc<V>> {
        let kept = self.0.take().filter(|(kept, _)| *kept == layer);
        let value = match kept.and_then(|(_, value)| value.downcast().ok()) {
            Some(value) => value,
            None => Rc::new(make()?),
        };
        self.0.replace(Some((layer, Rc::<V>::clone(&value))));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pruning_keeps_its_share_of_bytes_in_its_format() {
        let expected = [("2:4", 50), ("csr", 50), ("csr", 30), ("csr", 10), ("bsr:16", 25)];
        for ((pruning, _), (format, percent)) in KINDS.into_iter().zip(expected) {
            let layer = Layer { rows: 320, cols: 640, pruning, dtype: Dtype::I8 };
            let (sparse, dense) = layer.weights::<i8>().unwrap();
            assert_eq!(sparse.format().to_string(), format);
            assert_eq!((200 * sparse.nnz() / dense.len()).div_ceil(2), percent);
            assert!(sparse.values().iter().all(|&value| value != 0 && value != i8::MIN));
        }
    }
}
