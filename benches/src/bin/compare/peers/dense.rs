//! The dense products that a pruned layer has to beat.

use std::cell::OnceCell;

use anyhow::{Result, ensure};
use faer::{Accum, MatMut, MatRef, Par};
use sparse_benches::inputs::Operands;
use sparse_benches::pages::Pages;
use sparse_benches::rotation::{self, NARROW, copies, rotate};
use sparse_dispatch::{Cpu, Csr, Dtype, Element, Error, Format, Matrix, Plan};

use super::Gemm;
use super::onednn::Form;
use crate::Bench;
use crate::race::Contender;

/// A layer's weights with their zeros. Each other form is made when it is first needed.
pub struct Weights<T> {
    by_rows: Vec<T>,
    /// Copies in `f32`, by rows and by columns, enough for a narrow X.
    widened: OnceCell<[Vec<Pages<f32>>; 2]>,
    /// Every position as an entry.
    full: OnceCell<Matrix<T>>,
}

impl<T: Element> Weights<T> {
    pub fn new(by_rows: Vec<T>) -> Self {
        Self { by_rows, widened: OnceCell::new(), full: OnceCell::new() }
    }

    /// Every library's `Y = A X`. Where none has `bf16`, they run in `f32`, on `widened_x`.
    pub fn peers<'a, Y: Element>(
        &'a self,
        bench: &'a Bench,
        gemm: Gemm,
        x: &'a [T],
        widened_x: &'a [f32],
    ) -> Result<Vec<Contender<'a, Y>>> {
        if T::DTYPE != Dtype::F32 {
            let peers = onednn(bench, gemm, &self.by_rows, x)?;
            if !peers.is_empty() {
                return Ok(peers);
            }
            ensure!(T::DTYPE != Dtype::I8, "oneDNN has no optimised product of i8 here");
        }
        let [by_rows, by_columns] = once(&self.widened, || self.widen(bench, gemm))?;
        let count = copies(&bench.machine, size_of_val(&*by_rows[0]), gemm.width);
        let mut peers = onednn::<f32, f32>(bench, gemm, &by_rows[0], widened_x)?;
        peers.extend(blas(bench, gemm, &by_rows[..count], true, widened_x));
        peers.extend(blas(bench, gemm, &by_columns[..count], false, widened_x));
        Ok(peers.into_iter().map(|peer| peer.giving(gemm.rows * gemm.width)).collect())
    }

    fn widen(&self, bench: &Bench, Gemm { rows, cols, .. }: Gemm) -> Result<[Vec<Pages<f32>>; 2]> {
        let (mut by_rows, mut by_columns) =
            (Pages::zeroed(rows * cols)?, Pages::zeroed(rows * cols)?);
        by_rows.iter_mut().zip(&self.by_rows).for_each(|(to, from)| *to = from.to_f64() as f32);
        // A band's rows stay cached while its columns are copied out.
        for first in (0..rows).step_by(16) {
            let height = (rows - first).min(16);
            MatMut::from_column_major_slice_mut(&mut by_columns, rows, cols)
                .subrows_mut(first, height)
                .copy_from(
                    MatRef::from_row_major_slice(&by_rows, rows, cols).subrows(first, height),
                );
        }
        let count = copies(&bench.machine, size_of_val(&*by_rows), NARROW);
        Ok([by_rows.repeated(count)?, by_columns.repeated(count)?])
    }

    /// The plans of our own dense product that take turns, or none if it lacks the type.
    pub fn our_plans(
        &self,
        bench: &Bench,
        Gemm { rows, cols, .. }: Gemm,
        operands: &Operands<T>,
    ) -> Result<Vec<Plan<T>>> {
        let full = once(&self.full, || {
            let offsets =
                (0..=rows).map(|row| u32::try_from(row * cols)).collect::<Result<_, _>>()?;
            let columns = Vec::from_iter(0..u32::try_from(cols)?).repeat(rows);
            Ok(Csr::new((rows, cols), offsets, columns, self.by_rows.clone())?.into())
        })?;
        let options = operands.options().format(Format::Dense);
        match Plan::new(&Cpu::new(), full.clone(), options.clone()) {
            Err(Error::NoKernelFits { .. }) => Ok(Vec::new()),
            plan => Ok(rotation::plans(&bench.machine, plan?, full, &options, operands)?),
        }
    }
}

pub fn widened<T: Element>(values: &[T]) -> Vec<f32> {
    values.iter().map(|value| value.to_f64() as f32).collect()
}

fn once<V>(cell: &OnceCell<V>, make: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// Each form for which oneDNN has an optimised implementation.
fn onednn<'a, T: Element, Y: Element>(
    bench: &'a Bench,
    gemm: Gemm,
    by_rows: &[T],
    x: &'a [T],
) -> Result<Vec<Contender<'a, Y>>> {
    let mut forms = vec![(Form::Matmul, "matmul"), (Form::InnerProduct, "inner product")];
    forms.extend((gemm.width == 1).then_some((Form::UnpackedMatmul, "unpacked matmul")));
    let has_convolution = T::DTYPE == Dtype::I8 && gemm.is_linear;
    forms.extend(has_convolution.then_some((Form::Convolution, "convolution")));
    let mut peers = Vec::new();
    for (form, setup) in forms {
        if let Some(mut product) = bench.onednn.prepare(&bench.machine, form, gemm, by_rows, x)? {
            let name = format!("oneDNN, {} {setup}, {}", T::DTYPE, product.implementation);
            peers.push(Contender::peer(name, move |y| product.multiply(y)));
        }
    }
    Ok(peers)
}

/// OpenBLAS and faer, which take A as it lies.
fn blas<'a>(
    bench: &'a Bench,
    gemm: Gemm,
    copies: &'a [Pages<f32>],
    is_by_rows: bool,
    x: &'a [f32],
) -> [Contender<'a, f32>; 2] {
    let (Gemm { rows, cols, .. }, threads) = (gemm, bench.machine.threads);
    let setup = if is_by_rows { "f32 by rows" } else { "f32 by columns" };
    let a = rotate(copies);
    let openblas = Contender::peer(format!("OpenBLAS, {setup}"), {
        let a = a.clone();
        move |y| bench.openblas.multiply(gemm, threads, (a(), is_by_rows), x, y)
    });
    let faer = Contender::peer(format!("faer, {setup}"), move |y| {
        let (x, y) = gemm.for_faer(x, y);
        let a = match is_by_rows {
            true => MatRef::from_row_major_slice(a(), rows, cols),
            false => MatRef::from_column_major_slice(a(), rows, cols),
        };
        faer::linalg::matmul::matmul(y, Accum::Replace, a, x, 1.0, Par::rayon(threads));
    });
    [openblas, faer]
}
