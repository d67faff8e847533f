//! 2:4 and block-sparse products, beside the dense product of the same weights in f32.

use std::cell::Cell;

use anyhow::Result;
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Bsr, Cpu, DenseLayout, DenseMut, DenseRef, Element, Format, Matrix, Plan, PlanOptions, Product,
    TwoFour, bf16,
};

use super::{check, random, timed};
use crate::peers::Gemm;
use crate::race::{Contender, race};
use crate::report::{Case, Report};
use crate::{Bench, peers};

/// Products this narrow are bound by reading the weights, so those must not stay in the cache.
const NARROW: usize = 16;
/// The reference is slow, so it checks only this many rows, at the top of Y.
const CHECKED_ROWS: usize = 128;

#[derive(Clone, Copy)]
struct Problem {
    format: Format,
    percent: u8,
    gemm: Gemm,
    is_bf16: bool,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let two_four = |rows, cols, width, is_linear, is_bf16| Problem {
        format: Format::TwoFour,
        percent: 50,
        gemm: Gemm { rows, cols, width, is_linear },
        is_bf16,
    };
    let blocks = |block, percent, is_linear| {
        let gemm = Gemm { rows: 4096, cols: 4096, width: 256, is_linear };
        Problem { format: Format::Bsr(block), percent, gemm, is_bf16: false }
    };
    let mut problems = vec![
        ("2:4", two_four(8192, 4096, 1, false, false)),
        ("2:4", two_four(8192, 4096, 1, false, true)),
    ];
    for is_linear in [false, true] {
        problems.extend(
            [4, 16, 64].map(|width| ("2:4", two_four(8192, 4096, width, is_linear, false))),
        );
        problems.push(("2:4", two_four(3072, 3072, 256, is_linear, false)));
    }
    for is_linear in [false, true] {
        problems.extend([4, 8, 16, 32, 64].map(|block| ("blocks", blocks(block, 10, is_linear))));
    }
    for block in [4, 8, 16, 32, 64] {
        problems.extend([60, 90].map(|percent| ("break-even", blocks(block, percent, false))));
    }
    for (group, problem) in problems {
        if bench.wants(group, &problem.name()) {
            let measure = if problem.is_bf16 { measure::<bf16> } else { measure::<f32> };
            report.add(measure(bench, group, problem)?);
        }
    }
    Ok(())
}

impl Problem {
    fn name(self) -> String {
        let Gemm { rows, cols, width, is_linear } = self.gemm;
        let mut name = match self.format {
            Format::TwoFour => format!("{rows}x{cols}x{width}"),
            format => format!("{format}/{}%", self.percent),
        };
        name.extend(self.is_bf16.then_some("/bf16"));
        name.extend(is_linear.then_some("/linear"));
        name
    }

    /// Random weights that `T` holds exactly, and the same as a dense row-major matrix.
    fn weights<T: Element>(self) -> Result<(Matrix<f32>, Vec<f32>)> {
        let Gemm { rows, cols, .. } = self.gemm;
        let dense = exact_in::<T>(rows * cols);
        let dense = DenseRef::new(&dense, DenseLayout::row_major(rows, cols))?;
        Ok(match self.format {
            Format::Bsr(block) => {
                let a = Bsr::prune(&dense, block, f64::from(self.percent) / 100.0)?;
                (a.clone().into(), a.to_dense()?)
            }
            _ => {
                let a = TwoFour::prune(&dense)?;
                (a.clone().into(), a.to_dense()?)
            }
        })
    }
}

fn exact_in<T: Element>(len: usize) -> Vec<f32> {
    convert(&random::<T>(len))
}

fn convert<T: Element, U: Element>(values: &[T]) -> Vec<U> {
    values.iter().map(|value| U::from_f64(value.to_f64())).collect()
}

/// Hands out each of `copies` in turn.
fn rotate<'a, C>(copies: &'a [C]) -> impl Fn() -> &'a C + Clone {
    let next = Cell::new(0);
    move || &copies[next.replace((next.get() + 1) % copies.len())]
}

fn measure<T: Element>(bench: &Bench, group: &'static str, problem: Problem) -> Result<Case> {
    let gemm = problem.gemm;
    let (x_layout, y_layout) = gemm.layouts();
    let (a, dense) = problem.weights::<T>()?;
    let x = exact_in::<T>(gemm.cols * gemm.width);
    let y = vec![f32::NAN; gemm.rows * gemm.width];
    let copies = |bytes: usize| match bench.machine.last_level_cache_bytes {
        Some(cache) if gemm.width <= NARROW => (4 * cache).div_ceil(bytes).max(2),
        _ => 1,
    };

    let typed = a.with_values(convert::<f32, T>(a.values()))?;
    let plan =
        || Plan::new(&Cpu::new(), typed.clone(), PlanOptions::new().expected_width(gemm.width));
    let (_, plan_seconds) = timed(plan)?;
    let plans =
        (0..copies(size_of_val(typed.values()))).map(|_| plan()).collect::<Result<Vec<_>, _>>()?;
    let (typed_x, mut typed_y) = (convert::<f32, T>(&x), convert::<f32, T>(&y));
    let typed_x = DenseRef::new(&typed_x, x_layout)?;
    let kernel = plans[0]
        .decision_for(&Product::new(&typed_x, &mut DenseMut::new(&mut typed_y, y_layout)?))
        .kernel();
    let next_plan = rotate(&plans);
    let ours = Contender::new(kernel, move |y: &mut [f32]| {
        let run =
            |y: &mut [T]| next_plan().spmm(&typed_x, &mut DenseMut::new(y, y_layout).unwrap());
        if problem.is_bf16 {
            run(&mut typed_y).unwrap();
            y.iter_mut().zip(&typed_y).for_each(|(y, typed)| *y = typed.to_f64() as f32);
        } else {
            run(bytemuck::cast_slice_mut(y)).unwrap();
        }
    });

    let dense = vec![dense; copies(gemm.rows * gemm.cols * size_of::<f32>())];
    let next_dense = rotate(&dense);
    let dense_peers = peers::gemm(bench, gemm, move || next_dense().as_slice(), &x);
    let dense_count = dense_peers.len();
    let csr = a.to_csr()?;
    let sparse_peers = match &a {
        Matrix::Bsr(bsr) if group == "blocks" && !gemm.is_linear => {
            peers::block_spmm(bench, gemm, &csr, bsr, &x)?
        }
        _ => Vec::new(),
    };

    let top = csr.triplets().take_while(|&(row, ..)| row < CHECKED_ROWS);
    let top =
        sparse_dispatch::Coo::from_triplets((CHECKED_ROWS, gemm.cols), top)?.to_csr()?.cast::<T>();
    let top_layout = DenseLayout::strided(
        CHECKED_ROWS,
        gemm.width,
        y_layout.row_stride(),
        y_layout.col_stride(),
    );
    let mut unread = convert::<f32, T>(&y);
    let expected =
        Expected::new(&top, &Product::new(&typed_x, &mut DenseMut::new(&mut unread, top_layout)?))?;
    let is_right = |y: &[f32]| {
        anyhow::ensure!(y.iter().all(|y| y.is_finite()), "part of Y was not written");
        check(&expected, &convert::<f32, T>(y), top_layout)
    };

    let contenders = [ours].into_iter().chain(dense_peers).chain(sparse_peers).collect();
    let mut timings = race(contenders, bench.arguments.rounds, &y, is_right)?;
    let (sparse_peers, peers) = (timings.split_off(1 + dense_count), timings.split_off(1));
    let (name, nnz, ours) = (problem.name(), a.nnz(), timings.remove(0));
    Ok(Case {
        group,
        name,
        nnz,
        ours,
        alternatives: Vec::new(),
        peers,
        sparse_peers,
        plan_seconds,
        limit: None,
    })
}
