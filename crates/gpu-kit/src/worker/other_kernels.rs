//! Checks of the kernels that are no products, and so are in no catalogue.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_kit::Family;
use sparse_conformance::{Scale, check_aggregations, check_solves, check_sparse_plans};
use sparse_dispatch::{Bsr, Cuda, DenseLayout, DenseRef, Element, Sample, TwoFour, bf16, f16};
use sparse_kernels::CudaSampler;

use crate::cases::random_values;

/// Enough to use every stage of the pipeline, and to end in part of a tile.
const SAMPLE_WIDTH: usize = 104;

type Check = fn(&Cuda, Scale) -> Result<()>;

/// The checks of each cover every element type.
pub const ALL: [(&str, Family, &[Check]); 5] = [
    ("csr-aggregate", Family::Spmm, &[check_aggregations]),
    ("csr-spgemm", Family::Spmm, &[check_sparse_plans]),
    ("csr-solve", Family::Spmv, &[check_solves]),
    ("2:4-prune", Family::TwoFour, &[prune::<f64>, prune::<f32>, prune::<f16>, prune::<bf16>]),
    ("bsr-sample", Family::Blocks, &[sample::<f64>, sample::<f32>, sample::<f16>, sample::<bf16>]),
];

fn layouts(rows: usize, cols: usize) -> [DenseLayout; 2] {
    [DenseLayout::row_major(rows, cols), DenseLayout::col_major(rows, cols)]
}

fn prune<T: Element>(cuda: &Cuda, scale: Scale) -> Result<()> {
    let rows = if scale == Scale::Card { 2051 } else { 5 };
    for cols in [4, 132, 1024] {
        let dense = random_values::<T>(rows * cols, 1);
        let uploaded = cuda.upload(&dense)?;
        for layout in layouts(rows, cols) {
            let found = cuda.prune_two_four(&DenseRef::new(&uploaded, layout)?)?.download()?;
            let expected = TwoFour::prune(&DenseRef::new(&dense, layout)?)?;
            ensure!(found == expected, "{} in {layout} differs from the CPU's", T::DTYPE);
        }
    }
    Ok(())
}

fn sample<T: Element>(cuda: &Cuda, scale: Scale) -> Result<()> {
    for block in [1, 3, 4, 8, 16, 32, 64] {
        let side = if scale == Scale::Card { 1536 / block } else { 2 };
        sample_blocks::<T>(cuda, block, side, SAMPLE_WIDTH)
            .with_context(|| format!("blocks of {block} in {}", T::DTYPE))?;
    }
    Ok(())
}

/// `side` counts blocks. The operands are small integers, so every sum is exact.
fn sample_blocks<T: Element>(cuda: &Cuda, block: usize, side: usize, width: usize) -> Result<()> {
    let (size, mut random) = (side * block, Rng::with_seed(block as u64));
    let (mut offsets, mut columns, mut corners) = (vec![0], Vec::new(), Vec::new());
    for row in 0..side {
        for col in (0..side).filter(|&col| row + col == side - 1 || random.u8(..16) == 0) {
            columns.push(col as u32);
            corners.push((row * block, col * block));
        }
        offsets.push(columns.len() as u32);
    }
    let unwritten = vec![T::from_f64(f64::NAN); corners.len() * block * block];
    let pattern = Bsr::new((size, size), block, offsets, columns, unwritten.clone())?;
    let sampler = CudaSampler::new(cuda, &pattern.into())?;
    let [left, right] =
        [(); 2].map(|()| (0..size * width).map(|_| random.i8(-2..=2)).collect::<Vec<_>>());
    let upload = |values: &[i8]| {
        cuda.upload(&values.iter().map(|&value| T::from_f64(value.into())).collect::<Vec<_>>())
    };
    let (left_buffer, right_buffer) = (upload(&left)?, upload(&right)?);

    for layout in layouts(size, width) {
        let mut values = cuda.upload(&unwritten)?;
        let views = (DenseRef::new(&left_buffer, layout)?, DenseRef::new(&right_buffer, layout)?);
        sampler
            .sample(Sample::new(&views.0, &views.1, &mut values), &mut sampler.scratch(width)?)?;
        let at = |values: &[i8], row, k| {
            f64::from(values[row * layout.row_stride() + k * layout.col_stride()])
        };
        for (index, found) in cuda.download(&values)?.into_iter().enumerate() {
            let (top, first) = corners[index / (block * block)];
            let (row, col) = (top + index / block % block, first + index % block);
            let expected =
                T::from_f64((0..width).map(|k| at(&left, row, k) * at(&right, col, k)).sum());
            ensure!(found == expected, "[{row}, {col}] is {found}, not {expected}, with {layout}");
        }
    }
    Ok(())
}
