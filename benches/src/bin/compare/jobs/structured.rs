//! Pruned layers, beside the dense product of the same weights in the same types.

use std::sync::Arc;

use anyhow::Result;
use sparse_benches::inputs::Operands;
use sparse_benches::layers::{Layer, Pruning, WIDTHS};
use sparse_benches::rotation::{self, rotate};
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, Csr, Dtype, Element, Format, Gives, Matrix, Plan, bf16};

use super::{Case, PLANS};
use crate::peers::{Gemm, dense};
use crate::race::{Contender, Outcome, Race, Role};
use crate::{Bench, peers};

const TWO_FOUR: (&str, &str) = ("2:4", "2:4 over dense f32");
const BLOCKS: (&str, &str) = ("blocks", "f32 blocks over dense");
const BREAK_EVEN: (&str, &str) = ("break-even", "Fuller blocks over dense");
const CHECKED_ROWS: usize = 128;

#[derive(Clone, Copy)]
struct Problem {
    layer: Layer,
    width: usize,
    is_linear: bool,
    extra_peers: Option<ExtraPeers>,
    /// How many times planning is timed.
    plans: usize,
}

/// Who runs besides the dense libraries.
#[derive(Clone, Copy, PartialEq)]
enum ExtraPeers {
    OurDense,
    Sparse,
}

pub fn cases() -> Vec<Case> {
    let square = |group, name: String, side, pruning, is_linear: bool| {
        let layer = Layer { rows: side, cols: side, pruning, dtype: Dtype::F32 };
        let extra_peers = (group == BLOCKS && !is_linear).then_some(ExtraPeers::Sparse);
        let name = if is_linear { name + "/linear" } else { name };
        Problem { layer, width: 256, is_linear, extra_peers, plans: PLANS }.case(group, &name)
    };
    let blocks = |group, size, percent_kept, is_linear| {
        let name = format!("{}/{percent_kept}%", Format::Bsr(size));
        square(group, name, 4096, Pruning::Blocks { size, percent_kept }, is_linear)
    };
    let mut cases = Vec::new();
    for is_linear in [false, true] {
        cases.push(square(TWO_FOUR, "3072x3072x256".into(), 3072, Pruning::TwoFour, is_linear));
    }
    for is_linear in [false, true] {
        cases.extend([4, 8, 16, 32, 64].map(|size| blocks(BLOCKS, size, 10, is_linear)));
    }
    for size in [4, 8, 16, 32, 64] {
        cases.extend([60, 90].map(|percent| blocks(BREAK_EVEN, size, percent, false)));
    }
    for layer in Layer::all() {
        let title = format!("{} x {} layers over dense", layer.rows, layer.cols);
        let extra_peers = Some(ExtraPeers::OurDense);
        cases.extend(WIDTHS.map(|width| {
            let problem = Problem { layer, width, is_linear: true, extra_peers, plans: 1 };
            problem.case((&layer.group(), &title), &layer.name(width))
        }));
    }
    cases
}

impl Problem {
    fn case(self, group: (&str, &str), name: &str) -> Case {
        let measure = match self.layer.dtype {
            Dtype::I8 => measure::<i8, f32>,
            Dtype::Bf16 => measure::<bf16, bf16>,
            _ => measure::<f32, f32>,
        };
        Case::new(group, name, move |bench| measure(bench, self))
    }
}

/// One layer's weights, in the forms that do not depend on the width.
struct Weights<T> {
    sparse: Matrix<T>,
    csr: Arc<Csr<T>>,
    dense: dense::Weights<T>,
}

fn measure<T: Gives<Y>, Y: Element>(bench: &Bench, problem: Problem) -> Result<Option<Outcome>> {
    let Problem { layer, width, is_linear, extra_peers, plans } = problem;
    let gemm = Gemm { rows: layer.rows, cols: layer.cols, width, is_linear };
    let weights = bench.latest_layer.get(layer, || {
        let (sparse, dense) = layer.weights::<T>()?;
        Ok(Weights { csr: sparse.to_csr()?, sparse, dense: dense::Weights::new(dense) })
    })?;
    let (a, nnz) = (&weights.sparse, weights.sparse.nnz());
    let operands = &Operands::<T>::new(a.shape(), width, gemm.order());
    let options = operands.options();
    let (plan, plan_seconds) = timed(plans, || Plan::new(&Cpu::new(), a.clone(), options.clone()))?;
    let (kernel, work) = operands.describe::<Y>(&plan, nnz);
    let plans = rotation::plans(&bench.machine, plan, a, &options, operands)?;
    let next = rotate(&plans);

    let x = dense::widened(&operands.x);
    let our_dense = match extra_peers {
        Some(ExtraPeers::OurDense) => weights.dense.our_plans(bench, gemm, operands)?,
        _ => Vec::new(),
    };
    let blocks = (extra_peers == Some(ExtraPeers::Sparse))
        .then(|| a.with_values(dense::widened(a.values())))
        .transpose()?;
    let csr = blocks.as_ref().map(Matrix::to_csr).transpose()?;

    let mut contenders = weights.dense.peers(bench, gemm, &operands.x, &x)?;
    contenders.push(Contender::new(Role::Ours, kernel, move |y| operands.multiply(next(), y)));
    if let Some(plan) = our_dense.first() {
        let name = format!("our dense, {}", operands.describe::<Y>(plan, nnz).0);
        let next = rotate(&our_dense);
        contenders.push(Contender::peer(name, move |y| operands.multiply(next(), y)));
    }
    if let (Some(csr), Some(Matrix::Bsr(bsr))) = (&csr, &blocks) {
        let peers = peers::block_spmm(bench, gemm, csr, bsr, &x)?;
        let peers = peers.into_iter().map(|peer| peer.giving(gemm.rows * width));
        contenders.extend(peers);
    }

    let is_right = operands.checker(&weights.csr, CHECKED_ROWS)?;
    let race = Race { nnz, plan_seconds, work: work.rotating(plans.len()), contenders };
    race.run(bench, &operands.blank_y(), is_right).map(Some)
}
