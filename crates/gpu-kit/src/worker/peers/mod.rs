//! The vendor's paths, and which of them meet each family.

mod cublas;
mod cusparse;
mod library;
mod pytorch;

use std::cell::LazyCell;

use anyhow::{Result, anyhow};
use gpu_kit::{Family, Record, Side};
use rayon::prelude::*;
use sparse_dispatch::{Csr, Dtype, Element, Matrix};

use self::cublas::Cublas;
use self::cusparse::{Cusparse, Path};
use self::pytorch::Pytorch;
use crate::Worker;
use crate::cases::Source;
use crate::operands::Timed;
use crate::race::Field;

const CUSPARSELT: &str = "cuSPARSELt";
const TRITON: &str = "Triton BSR";
/// Ends the name of a peer that multiplies `f32` with 10 fraction bits, which our kernels never do.
pub const TF32: &str = " (TF32)";
/// The smallest tile that Triton multiplies.
const MIN_TRITON_BLOCK: usize = 16;

/// Each library, or why it cannot be had.
pub struct Peers {
    cusparse: Result<Cusparse>,
    cublas: Result<Cublas>,
    pytorch: Result<Pytorch>,
}

impl Peers {
    pub fn load(worker: &Worker, family: Family) -> Result<Self> {
        let folders = library::folders(worker);
        let peers = Self {
            cusparse: open(worker, "cuSPARSE", family != Family::TwoFour, || {
                Cusparse::load(&worker.cuda, &folders)
            }),
            cublas: open(worker, "cuBLAS", family != Family::Spmv, || {
                Cublas::load(&worker.cuda, &folders)
            }),
            pytorch: open(
                worker,
                "PyTorch",
                !matches!(family, Family::Spmv | Family::Spmm),
                Pytorch::start,
            ),
        };
        worker.cuda.synchronize()?;
        Ok(peers)
    }

    /// Such a peer has no stand-in.
    pub fn needs_pytorch(name: &str) -> bool {
        [CUSPARSELT, TRITON].contains(&name)
    }

    pub fn enter<'a, T: Timed>(
        &'a self,
        field: &mut Field<'a, T>,
        matrix: &Matrix<T>,
        csr: &Csr<T>,
    ) -> Result<()> {
        let (source, copies) = (&field.job.source, field.copies(matrix.nnz()));
        let paths = match *source {
            Source::Generated { block: 1, .. } => {
                vec![Path::CsrFirst, Path::CsrSecond, Path::SlicedEll]
            }
            Source::Generated { block, .. } => {
                vec![
                    Path::CsrFirst,
                    Path::CsrSecond,
                    Path::SlicedEll,
                    Path::Bsr(block),
                    Path::BsrByColumns(block),
                ]
            }
            Source::Graph { .. } | Source::Pruned { .. } => {
                vec![Path::CsrFirst, Path::CsrSecond, Path::CsrThird]
            }
            Source::TwoFour { .. } => Vec::new(),
            Source::Blocks { block, .. } => vec![Path::Bsr(block), Path::BlockedEll(block)],
        };
        for path in paths {
            let is_tf32 = matches!(path, Path::BlockedEll(_)) && T::DTYPE == Dtype::F32;
            let name = format!("{}{}", path.name(), if is_tf32 { TF32 } else { "" });
            field.enter(&name, Side::SparsePeer, || {
                loaded(&self.cusparse)?.upload(path, matrix, csr, copies)
            })?;
        }
        let through_pytorch = match *source {
            Source::Generated { .. } | Source::Graph { .. } => return Ok(()),
            Source::TwoFour { .. } if size_of::<T>() <= 2 => Some((CUSPARSELT, None)),
            Source::Blocks { block: block @ MIN_TRITON_BLOCK.., .. } if size_of::<T>() == 2 => {
                Some((TRITON, Some(block)))
            }
            _ => None,
        };
        let (shape, dense) = (matrix.shape(), LazyCell::new(|| to_dense(csr)));
        let dense_copies = field.copies(shape.rows() * shape.cols());
        // Its `cublasGemmEx` gives no 16-bit Y from 8-bit operands.
        if size_of::<T>() > 1 {
            for (name, is_tuned) in [("cuBLAS", false), ("cuBLAS autotuned", true)] {
                field.enter(name, Side::DensePeer, || {
                    loaded(&self.cublas)?.upload(&dense, dense_copies, is_tuned)
                })?;
            }
        }
        if let Some((name, block)) = through_pytorch {
            field.enter(name, Side::SparsePeer, || {
                loaded(&self.pytorch)?.upload(&dense, shape, block, copies)
            })?;
        }
        Ok(())
    }
}

/// `load` gives a library and its version.
fn open<L>(
    worker: &Worker,
    name: &str,
    is_needed: bool,
    load: impl FnOnce() -> Result<(L, String)>,
) -> Result<L> {
    anyhow::ensure!(is_needed && !worker.skips(name), "{name} was not loaded");
    Record::Started(name.into(), Side::SparsePeer).send();
    let loaded = load();
    let state =
        loaded.as_ref().map_or_else(|error| format!("{error:#}"), |(_, version)| version.clone());
    Record::Library(name.into(), state).send();
    Ok(loaded?.0)
}

fn loaded<L>(library: &Result<L>) -> Result<&L> {
    library.as_ref().map_err(|error| anyhow!("{error:#}"))
}

fn to_dense<T: Element>(csr: &Csr<T>) -> Vec<T> {
    let mut dense = vec![T::default(); csr.shape().rows() * csr.shape().cols()];
    dense.par_chunks_mut(csr.shape().cols()).enumerate().for_each(|(row, dense)| {
        let (columns, values) = csr.row(row);
        columns.iter().zip(values).for_each(|(&col, &value)| dense[col as usize] = value);
    });
    dense
}
