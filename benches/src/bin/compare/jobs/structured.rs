//! 2:4 and block-sparse products, beside the dense product of the same weights in f32.

use anyhow::Result;
use sparse_benches::inputs::{Operands, random};
use sparse_benches::timing::timed;
use sparse_dispatch::{
    Bsr, Cpu, DenseLayout, DenseRef, Element, Format, Matrix, Plan, TwoFour, bf16,
};

use super::{Case, PLANS, copies, rotate};
use crate::peers::Gemm;
use crate::race::{Contender, Outcome, Race, Role};
use crate::{Bench, peers};

const TWO_FOUR: (&str, &str) = ("2:4", "2:4 over dense f32");
const BLOCKS: (&str, &str) = ("blocks", "f32 blocks over dense");
const BREAK_EVEN: (&str, &str) = ("break-even", "Fuller blocks over dense");
const CHECKED_ROWS: usize = 128;

#[derive(Clone, Copy)]
struct Problem {
    format: Format,
    percent: u8,
    gemm: Gemm,
    is_bf16: bool,
}

pub fn cases() -> impl Iterator<Item = Case> {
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
        (TWO_FOUR, two_four(8192, 4096, 1, false, false)),
        (TWO_FOUR, two_four(8192, 4096, 1, false, true)),
    ];
    for is_linear in [false, true] {
        problems.extend(
            [4, 16, 64].map(|width| (TWO_FOUR, two_four(8192, 4096, width, is_linear, false))),
        );
        problems.push((TWO_FOUR, two_four(3072, 3072, 256, is_linear, false)));
    }
    for is_linear in [false, true] {
        problems.extend([4, 8, 16, 32, 64].map(|block| (BLOCKS, blocks(block, 10, is_linear))));
    }
    for block in [4, 8, 16, 32, 64] {
        problems.extend([60, 90].map(|percent| (BREAK_EVEN, blocks(block, percent, false))));
    }
    problems.into_iter().map(|(group, problem)| {
        let measure = if problem.is_bf16 { measure::<bf16> } else { measure::<f32> };
        let has_sparse_peers = group == BLOCKS && !problem.gemm.is_linear;
        Case::new(group, &problem.name(), move |bench| {
            measure(bench, problem, has_sparse_peers).map(Some)
        })
    })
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
        let dense = convert::<T, f32>(&random(rows * cols));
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

fn convert<T: Element, U: Element>(values: &[T]) -> Vec<U> {
    values.iter().map(|value| U::from_f64(value.to_f64())).collect()
}

fn measure<T: Element>(bench: &Bench, problem: Problem, has_sparse_peers: bool) -> Result<Outcome> {
    let gemm = problem.gemm;
    let (a, dense) = problem.weights::<T>()?;
    let operands = &Operands::<T>::new(a.shape(), gemm.width, gemm.order());
    let copies = |bytes| copies(&bench.machine, bytes, gemm.width);

    let x = convert::<T, f32>(&operands.x);
    let dense_copies = copies(size_of_val(dense.as_slice()));
    let dense = peers::in_both_orders(gemm, dense).map(|(order, a)| (order, vec![a; dense_copies]));
    let csr = has_sparse_peers.then(|| a.to_csr()).transpose()?;

    let typed = a.with_values(convert::<f32, T>(a.values()))?;
    let plan = || Plan::new(&Cpu::new(), typed.clone(), operands.options());
    let (_, plan_seconds) = timed(PLANS, plan)?;
    let plans =
        (0..copies(size_of_val(typed.values()))).map(|_| plan()).collect::<Result<Vec<_>, _>>()?;
    let (kernel, work) = operands.describe::<T>(&plans[0], a.nnz());
    let (next_plan, mut typed_y) = (rotate(&plans), operands.blank_y::<T>());
    let mut contenders = vec![Contender::new(Role::Ours, kernel, move |y: &mut [f32]| {
        if problem.is_bf16 {
            operands.multiply(next_plan(), &mut typed_y);
            y.iter_mut().zip(&typed_y).for_each(|(y, typed)| *y = typed.to_f64() as f32);
        } else {
            operands.multiply::<T>(next_plan(), bytemuck::cast_slice_mut(y));
        }
    })];
    for (order, copies) in &dense {
        let next = rotate(copies);
        contenders.extend(peers::gemm(bench, gemm, *order, move || next().as_slice(), &x));
    }
    if let (Some(csr), Matrix::Bsr(bsr)) = (&csr, &a) {
        contenders.extend(peers::block_spmm(bench, gemm, csr, bsr, &x)?);
    }

    let is_right = operands.checker(&*typed.to_csr()?, CHECKED_ROWS)?;
    let race = Race { nnz: a.nnz(), plan_seconds, work: work.rotating(plans.len()), contenders };
    race.run(bench, &operands.blank_y(), |y| is_right(&convert(y)))
}
