//! A matrix of over two billion entries in a memory-mapped file, beside a small one of its kind.

use anyhow::{Result, ensure};
use memmap2::MmapMut;
use sparse_benches::inputs::random;
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, CsrRef, Plan, PlanOptions, Product, multiply};

use crate::{CHECKED_ROWS, heap, per_entry};

/// As in single-cell data: each row is a cell, with a count for some of the genes.
const COLS: usize = 30_000;
const PER_ROW: usize = 2_000;
const SPACING: usize = COLS / PER_ROW;

/// The larger takes 18 GB of disk, and as much memory to stay in the page cache.
pub fn run(rounds: usize) -> Result<()> {
    println!(
        "Counts in `f32`, {PER_ROW} to a row of {COLS}. Each step has its nanoseconds per entry, and in \
         brackets the most bytes per entry that it adds to the heap.\n\n\
         | Entries | `multiply` on the mapping | Transposed | Plan | Planned SpMV |\n|---|---|---|---|---|"
    );
    [100_000_000, 2_200_000_000].into_iter().try_for_each(|nnz| time(nnz, rounds))
}

fn time(nnz: usize, rounds: usize) -> Result<()> {
    let (rows, file) = (nnz / PER_ROW, tempfile::tempfile()?);
    file.set_len(8 * nnz as u64)?;
    // SAFETY: the file has no name, so nothing else can change it.
    let mut mapping = unsafe { MmapMut::map_mut(&file) }?;
    let (columns, values) = mapping.split_at_mut(4 * nnz);
    let (columns, values): (&mut [u32], &mut [f32]) =
        (bytemuck::cast_slice_mut(columns), bytemuck::cast_slice_mut(values));
    let mut generator = fastrand::Rng::with_seed(1);
    for (at, (col, value)) in columns.iter_mut().zip(&mut *values).enumerate() {
        *col = (at % PER_ROW * SPACING + generator.usize(..SPACING)) as u32;
        *value = generator.u8(1..50).into();
    }
    file.sync_all()?;
    let offsets = Vec::from_iter((0..=rows).map(|row| row * PER_ROW));
    let a = CsrRef::new((rows, COLS), &offsets, columns, values)?;

    // Whole numbers, so that each row's sum is exact.
    let whole = |len| Vec::from_iter(random::<f32>(len).iter().map(|x| (x * 8.0).round()));
    let (cpu, x) = (Cpu::new(), whole(COLS));
    let sampled = (0..CHECKED_ROWS).map(|sample| (rows - 1) * sample / (CHECKED_ROWS - 1));
    let sum = |row: usize| -> f32 {
        (offsets[row]..offsets[row + 1]).map(|at| values[at] * x[columns[at] as usize]).sum()
    };
    let expected = Vec::from_iter(sampled.map(|row| (row, sum(row))));
    let check = |y: &mut [f32]| {
        ensure!(expected.iter().all(|&(row, sum)| y[row] == sum), "a sampled row is wrong");
        y.fill(f32::NAN);
        Ok(())
    };
    let cell = |calls, step: &mut dyn FnMut() -> sparse_dispatch::Result<()>| {
        let (made, bytes) = heap::peak_of(|| timed(calls, step));
        made.map(|((), seconds)| per_entry(nnz, seconds, bytes))
    };

    let mut y = vec![f32::NAN; rows];
    let once = cell(rounds, &mut || multiply(&cpu, &a, Product::new(&x, &mut y)))?;
    check(&mut y)?;
    // This adds up the sampled rows.
    let (mut marks, mut total) = (vec![0.0_f32; rows], vec![f32::NAN; COLS]);
    expected.iter().for_each(|&(row, _)| marks[row] = 1.0);
    let transposed =
        cell(rounds, &mut || multiply(&cpu, &a.transposed(), Product::new(&marks, &mut total)))?;
    let weighed: f64 = total.iter().zip(&x).map(|(&sum, &x)| f64::from(sum * x)).sum();
    let sums = expected.iter().map(|own| f64::from(own.1));
    ensure!(weighed == sums.sum::<f64>(), "the transposed product is wrong");

    let mut plan = None;
    let planning =
        cell(1, &mut || Plan::new(&cpu, a, PlanOptions::new()).map(|made| plan = Some(made)))?;
    let plan = plan.expect("it was made");
    let planned = cell(rounds, &mut || plan.spmv(&x, &mut y))?;
    check(&mut y)?;
    println!("| {} million | {once} | {transposed} | {planning} | {planned} |", nnz / 1_000_000);
    Ok(())
}
