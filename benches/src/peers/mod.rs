//! Other libraries, each set up in every way that might be its fastest.

pub mod mkl;
pub mod openblas;

use anyhow::Result;
use faer::sparse::linalg::matmul::{dense_sparse_matmul, sparse_dense_matmul};
use faer::sparse::{SparseColMat, SymbolicSparseColMat};
use faer::{Accum, MatMut, MatRef, Par};
use sparse_dispatch::{Bsr, Csr, DenseLayout};

use crate::Bench;
use crate::race::Contender;

/// Every peer's `y = A x`.
pub fn spmv<'a>(
    bench: &'a Bench,
    a: &'a Csr<f64>,
    x: &'a [f64],
) -> Result<Vec<Contender<'a, f64>>> {
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let mut peers = Vec::new();

    let mut thread_counts = vec![1, bench.machine.threads];
    thread_counts.dedup();
    for threads in thread_counts {
        for (optimise, setup) in [(true, "optimised"), (false, "plain")] {
            let matrix = bench.mkl.for_spmv(a, threads, optimise)?;
            let name = format!("oneMKL, {setup}, threads: {threads}");
            peers.push(Contender::new(name, move |y| matrix.spmv(x, y)));
        }
    }

    let (offsets, columns) = (a.pattern().offsets(), a.pattern().columns());
    let by_rows = sprs::CsMatViewI::new((rows, cols), offsets, columns, a.values());
    peers.push(Contender::new("sprs", move |y: &mut [f64]| {
        y.fill(0.0);
        sprs::prod::mul_acc_mat_vec_csr(by_rows, x, y);
    }));

    // faer stores columns, so it gets both A, and Aᵀ for `yᵀ = xᵀ Aᵀ`.
    let par = Par::rayon(bench.machine.threads);
    let x = MatRef::from_column_major_slice(x, cols, 1);
    let (by_columns, by_rows) = (faer_transpose(a.transposed()?), faer_transpose(a.clone()));
    peers.push(Contender::new("faer, by columns", move |y| {
        let y = MatMut::from_column_major_slice_mut(y, rows, 1);
        sparse_dense_matmul(y, Accum::Replace, by_columns.as_ref(), x, 1.0, par);
    }));
    peers.push(Contender::new("faer, by rows", move |y| {
        let y = MatMut::from_row_major_slice_mut(y, 1, rows);
        dense_sparse_matmul(y, Accum::Replace, x.transpose(), by_rows.as_ref(), 1.0, par);
    }));
    Ok(peers)
}

fn faer_transpose(a: Csr<f64>) -> SparseColMat<u32, f64> {
    let shape = a.shape();
    let (offsets, indices, values) = a.into_parts();
    let pattern =
        SymbolicSparseColMat::new_checked(shape.cols(), shape.rows(), offsets, None, indices);
    SparseColMat::new(pattern, values)
}

/// The extents of a product with a row-major A.
#[derive(Clone, Copy)]
pub struct Gemm {
    pub rows: usize,
    pub cols: usize,
    pub width: usize,
    /// Whether X and Y are column-major, as a linear layer's are.
    pub is_linear: bool,
}

impl Gemm {
    /// Of X and of Y.
    pub fn layouts(self) -> (DenseLayout, DenseLayout) {
        let layout = if self.is_linear { DenseLayout::col_major } else { DenseLayout::row_major };
        (layout(self.cols, self.width), layout(self.rows, self.width))
    }
}

/// Every peer's dense `Y = A X`. Each call takes its A from `a`.
pub fn gemm<'a>(
    bench: &'a Bench,
    gemm: Gemm,
    a: impl Fn() -> &'a [f32] + Clone + 'a,
    x: &'a [f32],
) -> Vec<Contender<'a, f32>> {
    let (Gemm { rows, cols, width, is_linear }, threads) = (gemm, bench.machine.threads);
    let openblas = Contender::new("OpenBLAS", {
        let a = a.clone();
        move |y| bench.openblas.multiply(gemm, threads, a(), x, y)
    });
    let faer = Contender::new("faer", move |y| {
        let (x, y) = match is_linear || width == 1 {
            true => (
                MatRef::from_column_major_slice(x, cols, width),
                MatMut::from_column_major_slice_mut(y, rows, width),
            ),
            false => (
                MatRef::from_row_major_slice(x, cols, width),
                MatMut::from_row_major_slice_mut(y, rows, width),
            ),
        };
        let a = MatRef::from_row_major_slice(a(), rows, cols);
        faer::linalg::matmul::matmul(y, Accum::Replace, a, x, 1.0, Par::rayon(threads));
    });
    vec![openblas, faer]
}

/// oneMKL's `Y = A X` for a row-major X, from CSR and from BSR.
pub fn spmm<'a>(
    bench: &'a Bench,
    gemm: Gemm,
    csr: &'a Csr<f32>,
    bsr: &'a Bsr<f32>,
    x: &'a [f32],
) -> Result<Vec<Contender<'a, f32>>> {
    let (threads, width) = (bench.machine.threads, gemm.width);
    let csr = bench.mkl.for_spmm(csr.pattern(), 1, csr.values(), threads, width)?;
    let bsr = bench.mkl.for_spmm(bsr.pattern(), bsr.block_size(), bsr.values(), threads, width)?;
    Ok(vec![
        Contender::new("oneMKL CSR", move |y| csr.spmm(x, width, y)),
        Contender::new("oneMKL BSR", move |y| bsr.spmm(x, width, y)),
    ])
}
