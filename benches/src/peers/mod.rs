//! Other libraries, each set up in every way that might be its fastest.

pub mod mkl;

use anyhow::Result;
use faer::sparse::linalg::matmul::{dense_sparse_matmul, sparse_dense_matmul};
use faer::sparse::{SparseColMat, SymbolicSparseColMat};
use faer::{Accum, MatMut, MatRef, Par};
use sparse_dispatch::Csr;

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
            let matrix = bench.mkl.matrix(a, threads, optimise)?;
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
