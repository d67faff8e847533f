//! 2:4 products of `i8`, beside our own product of the same weights in `f32`.

use anyhow::{Result, ensure};
use sparse_dispatch::{
    Cpu, DenseLayout, DenseMut, DenseRef, Element, Gives, Matrix, Plan, PlanOptions, Product,
    TwoFour,
};

use super::timed;
use crate::Bench;
use crate::race::{Contender, race};
use crate::report::{Case, Report};

const GROUP: &str = "i8";
const SIDE: usize = 3072;
/// Products this narrow are bound by reading the weights, so those must not stay in the cache.
const NARROW: usize = 16;
/// The plain product is slow, so it checks only one in this many rows.
const CHECKED_STEP: usize = 61;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for (width, is_linear) in [(1, false), (16, false), (16, true), (256, false), (256, true)] {
        let name = format!("{SIDE}x{SIDE}x{width}{}", if is_linear { "/linear" } else { "" });
        if bench.wants(GROUP, &name) {
            let layout = if is_linear { DenseLayout::col_major } else { DenseLayout::row_major };
            report.add(measure(bench, name, layout(SIDE, width))?);
        }
    }
    Ok(())
}

/// X and Y both have this layout. Y is `f32` for both contenders.
fn measure(bench: &Bench, name: String, layout: DenseLayout) -> Result<Case> {
    let mut random = fastrand::Rng::with_seed(1);
    let [dense, x] = [SIDE, layout.cols()]
        .map(|cols| (0..SIDE * cols).map(|_| random.i8(..)).collect::<Vec<_>>());
    let a = TwoFour::prune(&DenseRef::new(&dense, DenseLayout::row_major(SIDE, SIDE))?)?;
    let (dense, a) = (a.to_dense()?, Matrix::from(a));
    let widen = |values: &[i8]| values.iter().map(|&value| f32::from(value)).collect::<Vec<_>>();
    let (float_a, float_x) = (a.with_values(widen(a.values()))?, widen(&x));

    let at = |row, col| row * layout.row_stride() + col * layout.col_stride();
    let is_right = |y: &[f32]| {
        ensure!(y.iter().all(|y| y.is_finite()), "part of Y was not written");
        for (row, weights) in dense.chunks(SIDE).enumerate().step_by(CHECKED_STEP) {
            for col in 0..layout.cols() {
                // Random sums stay far below 2²⁴, so `f32` is exact too.
                let term = |k: usize| i32::from(weights[k]) * i32::from(x[at(k, col)]);
                let sum: i32 = (0..SIDE).map(term).sum();
                ensure!(y[at(row, col)] == sum as f32, "element ({row}, {col}) is off");
            }
        }
        Ok(())
    };
    let (_, plan_seconds) = timed(|| plan(&a, layout))?;
    let contenders = vec![
        contender(bench, &a, DenseRef::new(&x, layout)?)?,
        contender(bench, &float_a, DenseRef::new(&float_x, layout)?)?,
    ];
    let y = vec![f32::NAN; x.len()];
    let mut peers = race(contenders, bench.arguments.rounds, &y, is_right)?;
    let ours = peers.remove(0);
    peers[0].name.insert_str(0, "our f32 ");
    Ok(Case {
        group: GROUP,
        name,
        nnz: a.nnz(),
        ours,
        alternatives: Vec::new(),
        peers,
        sparse_peers: Vec::new(),
        plan_seconds,
        limit: None,
    })
}

fn plan<T: Element>(a: &Matrix<T>, x: DenseLayout) -> sparse_dispatch::Result<Plan<T>> {
    Plan::new(&Cpu::new(), a.clone(), PlanOptions::new().expected_width(x.cols()))
}

fn contender<'a, T: Gives<f32>>(
    bench: &Bench,
    a: &Matrix<T>,
    x: DenseRef<'a, T>,
) -> Result<Contender<'a, f32>> {
    let layout = x.layout();
    let copies = match bench.machine.last_level_cache_bytes {
        Some(cache) if layout.cols() <= NARROW => (4 * cache).div_ceil(size_of_val(a.values())),
        _ => 1,
    };
    let plans = (0..copies).map(|_| plan(a, layout)).collect::<Result<Vec<_>, _>>()?;
    let mut y = vec![0.0_f32; SIDE * layout.cols()];
    let mut y = DenseMut::new(&mut y, layout)?;
    let kernel = plans[0].decision_for(&Product::new(&x, &mut y)).kernel().to_owned();
    let mut turn = 0;
    Ok(Contender::new(kernel, move |y: &mut [f32]| {
        turn = (turn + 1) % plans.len();
        plans[turn].spmm(&x, &mut DenseMut::new(y, layout).unwrap()).unwrap();
    }))
}
