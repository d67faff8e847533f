//! 2:4 products of `i8`, beside our own product of the same weights in `f32`.

use anyhow::{Result, ensure};
use sparse_benches::inputs::Operands;
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, DenseLayout, DenseRef, Element, Matrix, MatrixLayout, Plan, TwoFour};

use super::{Case, PLANS, copies, rotate};
use crate::Bench;
use crate::race::{Contender, Outcome, Race, Role};

const GROUP: (&str, &str) = ("i8", "i8 2:4 over our f32");
const SIDE: usize = 3072;
/// The plain product is slow, so it checks only one in this many rows.
const CHECKED_STEP: usize = 61;

pub fn cases() -> [Case; 5] {
    [(1, false), (16, false), (16, true), (256, false), (256, true)].map(|(width, is_linear)| {
        let name = format!("{SIDE}x{SIDE}x{width}{}", if is_linear { "/linear" } else { "" });
        let order = if is_linear { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor };
        Case::new(GROUP, &name, move |bench| measure(bench, width, order).map(Some))
    })
}

/// Y is `f32` for both contenders.
fn measure(bench: &Bench, width: usize, order: MatrixLayout) -> Result<Outcome> {
    let mut random = fastrand::Rng::with_seed(1);
    let [dense, x] =
        [SIDE, width].map(|cols| (0..SIDE * cols).map(|_| random.i8(..)).collect::<Vec<_>>());
    let a = TwoFour::prune(&DenseRef::new(&dense, DenseLayout::row_major(SIDE, SIDE))?)?;
    let (dense, a) = (a.to_dense()?, Matrix::from(a));
    let widen = |values: &[i8]| values.iter().map(|&value| f32::from(value)).collect::<Vec<_>>();
    let (mut bytes, mut floats) =
        (Operands::new(a.shape(), width, order), Operands::new(a.shape(), width, order));
    (floats.x, bytes.x) = (widen(&x), x);

    let at = |row, col| match order {
        MatrixLayout::RowMajor => row * width + col,
        _ => col * SIDE + row,
    };
    let is_right = |y: &[f32]| {
        ensure!(y.iter().all(|y| y.is_finite()), "part of Y was not written");
        for (row, weights) in dense.chunks(SIDE).enumerate().step_by(CHECKED_STEP) {
            for col in 0..width {
                // Random sums stay far below 2²⁴, so `f32` is exact too.
                let term = |k: usize| i32::from(weights[k]) * i32::from(bytes.x[at(k, col)]);
                let sum: i32 = (0..SIDE).map(term).sum();
                ensure!(y[at(row, col)] == sum as f32, "element ({row}, {col}) is off");
            }
        }
        Ok(())
    };
    let (_, plan_seconds) = timed(PLANS, || Plan::new(&Cpu::new(), a.clone(), bytes.options()))?;
    let byte_plans = plans(bench, &a, &bytes)?;
    let float_plans = plans(bench, &a.with_values(widen(a.values()))?, &floats)?;
    let (kernel, work) = bytes.describe::<f32>(&byte_plans[0], a.nnz());
    let peer = format!("our f32 {}", floats.describe::<f32>(&float_plans[0], a.nnz()).0);
    let (next_bytes, next_floats) = (rotate(&byte_plans), rotate(&float_plans));
    let contenders = vec![
        Contender::new(Role::Ours, kernel, |y| bytes.multiply(next_bytes(), y)),
        Contender::peer(peer, |y| floats.multiply(next_floats(), y)),
    ];
    let work = work.rotating(byte_plans.len());
    Race { nnz: a.nnz(), plan_seconds, work, contenders }.run(bench, &floats.blank_y(), is_right)
}

fn plans<T: Element>(bench: &Bench, a: &Matrix<T>, operands: &Operands<T>) -> Result<Vec<Plan<T>>> {
    let copies = copies(&bench.machine, size_of_val(a.values()), operands.x.len() / SIDE);
    (0..copies).map(|_| Ok(Plan::new(&Cpu::new(), a.clone(), operands.options())?)).collect()
}
