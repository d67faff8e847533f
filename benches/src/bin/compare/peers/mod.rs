//! Other libraries, each set up in every way that might be its fastest.

pub mod aocl;
pub mod dense;
pub mod mkl;
pub mod onednn;
pub mod openblas;

use std::any::Any;
use std::path::Path;

use anyhow::{Context, Result};
use faer::sparse::linalg::matmul::{dense_sparse_matmul, sparse_dense_matmul};
use faer::sparse::{SparseColMat, SymbolicSparseColMat};
use faer::{Accum, MatMut, MatRef, Par};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use sparse_dispatch::{Bsr, Csr, Element, MatrixLayout, Real};

use crate::Bench;
use crate::race::{Contender, Role};

/// Loads a library for good, so that its functions stay valid. Its symbols are bound at once, to its
/// own OpenMP, and not later to another peer's.
///
/// # Safety
/// As for [`Library::open`].
unsafe fn load(path: &Path) -> Result<&'static Library> {
    // SAFETY: the caller's promise.
    Ok(Box::leak(Box::new(unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }?)))
}

/// Whichever of a function's forms for `f32` and `f64` has the type that is asked for.
fn of_type<F: Copy + 'static>((single, double): (impl Any, impl Any)) -> F {
    let forms: [&dyn Any; 2] = [&single, &double];
    *forms.into_iter().find_map(<dyn Any>::downcast_ref).expect("there are two real types")
}

/// Each peer's name and version.
pub fn versions(bench: &Bench) -> Result<Vec<String>> {
    let locked = |name: &str| {
        let lock_file = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.lock"));
        let (_, rest) = lock_file.split_once(&format!("name = \"{name}\""))?;
        Some(format!("{name} {}", rest.split('"').nth(1)?))
    };
    let mut versions = vec![
        bench.mkl.version()?,
        bench.aocl.version()?,
        bench.onednn.version(),
        bench.openblas.version()?,
    ];
    for name in ["faer", "sprs"] {
        versions.push(locked(name).with_context(|| format!("Cargo.lock lacks {name}"))?);
    }
    Ok(versions)
}

/// Every peer's `y = A x`.
pub fn spmv<'a>(
    bench: &'a Bench,
    a: &'a Csr<f64>,
    x: &'a [f64],
) -> Result<Vec<Contender<'a, f64>>> {
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let mut peers = Vec::new();

    for threads in thread_counts(bench) {
        for (optimise, setup) in [(true, "optimised"), (false, "plain")] {
            let matrix = bench.mkl.for_spmv(a, threads, optimise)?;
            let name = format!("oneMKL, {setup}, threads: {threads}");
            peers.push(Contender::peer(name, move |y| matrix.spmv(x, y)));
            let matrix = bench.aocl.for_spmv(a, threads, optimise)?;
            let name = format!("AOCL-Sparse, {setup}, threads: {threads}");
            peers.push(Contender::peer(name, move |y| matrix.spmv(x, y)).reading_y());
        }
    }

    let (offsets, columns) = (a.pattern().offsets(), a.pattern().columns());
    let by_rows = sprs::CsMatViewI::new((rows, cols), offsets, columns, a.values());
    peers.push(Contender::peer("sprs", move |y: &mut [f64]| {
        // Its matrix-vector product keeps each sum in memory, and takes up to four times as long.
        y.iter_mut().zip(by_rows.outer_iterator()).for_each(|(y, row)| *y = row.dot_dense(x));
    }));

    // faer stores columns, so it gets both A, and Aᵀ for `yᵀ = xᵀ Aᵀ`.
    let par = Par::rayon(bench.machine.threads);
    let x = MatRef::from_column_major_slice(x, cols, 1);
    let (by_columns, by_rows) = (faer_transpose(a.transposed()?), faer_transpose(a.clone()));
    peers.push(Contender::peer("faer, by columns", move |y| {
        let y = MatMut::from_column_major_slice_mut(y, rows, 1);
        sparse_dense_matmul(y, Accum::Replace, by_columns.as_ref(), x, 1.0, par);
    }));
    peers.push(Contender::peer("faer, by rows", move |y| {
        let y = MatMut::from_row_major_slice_mut(y, 1, rows);
        dense_sparse_matmul(y, Accum::Replace, x.transpose(), by_rows.as_ref(), 1.0, par);
    }));
    Ok(peers)
}

/// Every peer's `Y = A X`.
pub fn spmm<'a, T: Real + faer::traits::ComplexField>(
    bench: &'a Bench,
    gemm: Gemm,
    a: &'a Csr<T>,
    x: &'a [T],
) -> Result<Vec<Contender<'a, T>>> {
    let Gemm { rows, cols, width, is_linear } = gemm;
    let mut peers = Vec::new();
    for threads in thread_counts(bench) {
        for (optimise, setup) in [(true, "optimised"), (false, "plain")] {
            let hint = optimise.then_some(gemm);
            let matrix = bench.mkl.for_spmm(a.pattern(), 1, a.values(), threads, hint)?;
            let name = format!("oneMKL, {setup}, threads: {threads}");
            peers.push(Contender::peer(name, move |y| matrix.spmm(gemm, x, y)));
            let matrix = bench.aocl.for_spmm(a, threads, optimise)?;
            let name = format!("AOCL-Sparse, {setup}, threads: {threads}");
            peers.push(Contender::peer(name, move |y| matrix.spmm(gemm, x, y)).reading_y());
        }
    }

    let (offsets, columns) = (a.pattern().offsets(), a.pattern().columns());
    let by_rows = sprs::CsMatViewI::new((rows, cols), offsets, columns, a.values());
    let sprs = Contender::peer("sprs", move |y: &mut [T]| {
        y.fill(T::default());
        let x = ArrayView2::from_shape((cols, width).set_f(is_linear), x).unwrap();
        let y = ArrayViewMut2::from_shape((rows, width).set_f(is_linear), y).unwrap();
        match is_linear {
            true => sprs::prod::csr_mulacc_dense_colmaj(by_rows, x, y),
            false => sprs::prod::csr_mulacc_dense_rowmaj(by_rows, x, y),
        }
    });
    // faer stores columns, so it computes `Yᵀ = Xᵀ Aᵀ`, which keeps each sum in a register.
    let transposed = faer_transpose(a.clone());
    let faer = Contender::peer("faer", move |y| {
        let (x, y) = gemm.for_faer(x, y);
        let (y, par) = (y.transpose_mut(), Par::rayon(bench.machine.threads));
        dense_sparse_matmul(y, Accum::Replace, x.transpose(), transposed.as_ref(), T::one(), par);
    });
    peers.extend([sprs, faer].map(Contender::outsider));
    Ok(peers)
}

/// The part of a matrix that is solved with.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub is_lower: bool,
    pub is_unit: bool,
}

pub fn thread_counts(bench: &Bench) -> Vec<usize> {
    let mut counts = vec![1, bench.machine.threads];
    counts.dedup();
    counts
}

fn faer_transpose<T: Element>(a: Csr<T>) -> SparseColMat<u32, T> {
    let shape = a.shape();
    let (offsets, indices, values) = a.into_parts();
    let pattern =
        SymbolicSparseColMat::new_checked(shape.cols(), shape.rows(), offsets, None, indices);
    SparseColMat::new(pattern, values)
}

/// The extents of a product.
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
    pub fn order(self) -> MatrixLayout {
        if self.is_linear { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor }
    }

    fn for_faer<'a, T>(self, x: &'a [T], y: &'a mut [T]) -> (MatRef<'a, T>, MatMut<'a, T>) {
        let Self { rows, cols, width, is_linear } = self;
        match is_linear || width == 1 {
            true => (
                MatRef::from_column_major_slice(x, cols, width),
                MatMut::from_column_major_slice_mut(y, rows, width),
            ),
            false => (
                MatRef::from_row_major_slice(x, cols, width),
                MatMut::from_row_major_slice_mut(y, rows, width),
            ),
        }
    }
}

/// oneMKL's `Y = A X` for a row-major X, from CSR and from BSR.
pub fn block_spmm<'a>(
    bench: &'a Bench,
    gemm: Gemm,
    csr: &'a Csr<f32>,
    bsr: &'a Bsr<f32>,
    x: &'a [f32],
) -> Result<Vec<Contender<'a, f32>>> {
    let (threads, hint) = (bench.machine.threads, Some(gemm));
    let csr = bench.mkl.for_spmm(csr.pattern(), 1, csr.values(), threads, hint)?;
    let bsr = bench.mkl.for_spmm(bsr.pattern(), bsr.block_size(), bsr.values(), threads, hint)?;
    Ok(vec![
        Contender::new(Role::SparsePeer, "oneMKL CSR", move |y| csr.spmm(gemm, x, y)),
        Contender::new(Role::SparsePeer, "oneMKL BSR", move |y| bsr.spmm(gemm, x, y)),
    ])
}
