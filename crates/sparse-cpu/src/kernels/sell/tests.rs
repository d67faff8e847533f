//! Each kind of step, with each form of columns and values. Small integers sum exactly in any order.

use fastrand::Rng;
use sparse_format::{Coo, Csr, Element, Format, Product, bf16, f16};
use tile_layout::{Axis, StorageLevels, repack};

use super::geometry::SLICE_ROWS;
use super::values::Values;
use super::{Columns, Kind, Packed, Step, pack};
use crate::runtime::partition::Partition;
use crate::{Cpu, CpuMatrix};

fn pack_rows(rows: usize, columns: impl Fn(usize) -> Vec<usize>) -> (Csr<f32>, Packed<f32>) {
    let entries = (0..rows).flat_map(|row| columns(row).into_iter().map(move |col| (row, col)));
    let triplets = entries.zip(1_u16..).map(|((row, col), value)| (row, col, value.into()));
    let csr = Coo::from_triplets((rows, 1 << 20), triplets).unwrap().to_csr().unwrap();
    let packed =
        pack::pack(&csr, &Partition::splitting_rows(csr.pattern().as_rows(), 1), 0).unwrap();
    (csr, packed)
}

#[test]
fn slices_of_every_form_follow_their_partitioning() {
    let (m, k) = (Axis::M, Axis::K);
    let place = |tiles: &[_]| {
        StorageLevels::new(tiles).grid(&[k, m]).unwrap().over(&[(m, 16), (k, 3)]).unwrap()
    };
    // Rows one apart are diagonals. Others take 16-bit columns, unless they span too many.
    for (step, last, words) in
        [(1, 9, 4 + 3), (2, 9, 2 * (5 + 3 * 4)), (2, 70_000, 2 * (5 + 3 * 8))]
    {
        let (csr, packed) = pack_rows(16, |row| [0, 5, last].map(|col| col + row * step).into());
        let mut expected = [0.0; 48];
        repack(csr.values(), &place(&[]), &mut expected, &place(&[(m, SLICE_ROWS)]), 0.0).unwrap();
        let Values::Each(slots) = &packed.values else { panic!("no value repeats") };
        assert!(slots.iter().flat_map(|slot| slot.0).eq(expected));
        assert_eq!((packed.steps.len(), packed.words.len()), (1, words));
    }
}

#[test]
fn adjacent_columns_share_an_index() {
    let (_, packed) = pack_rows(8, |row| [0, 1, 2, 7, 8].map(|col| col + 3 * row).into());
    assert_eq!(packed.words[0].to_ne_bytes(), [2, 1, 0, 0]);
    assert_eq!(packed.words.len(), 5 + 3 * 4);
}

#[test]
fn a_long_row_goes_alone_and_pads_nothing_else() {
    let (_, packed) = pack_rows(9, |row| if row == 4 { (0..803).collect() } else { vec![7] });
    let kinds = [
        Kind::Alone { are_pieces: false, is_narrow: true },
        Kind::Slices { first_row: 0, columns: Columns::Narrow(0) },
    ];
    assert_eq!(packed.steps, kinds.map(|kind| Step { kind, count: 1 }));
    assert_eq!(packed.values.bytes(), 102 * SLICE_ROWS * size_of::<f32>());
}

#[test]
#[cfg(debug_assertions)]
fn a_reader_that_disagrees_with_the_packer_is_caught() {
    fn slots(packed: &mut Packed<f32>) -> &mut Vec<crate::simd::Slot<f32>> {
        let Values::Each(slots) = &mut packed.values else { panic!("no value repeats") };
        slots
    }
    let check = |spoil: fn(&mut Packed<f32>), expected: &str| {
        let (csr, mut packed) = pack_rows(16, |row| vec![2 * row, 2 * row + 5]);
        spoil(&mut packed);
        let kernel = Box::new(super::SellSpmv { tasks: vec![packed], has_panels: false });
        let partition = Partition::splitting_rows(csr.pattern().as_rows(), 1);
        let matrix = super::ByColumn::boxed(&Cpu::new(), csr.shape(), partition, kernel);
        let (x, mut y) = (vec![0.0_f32; csr.shape().cols()], [0.0_f32; 16]);
        let mut scratch = crate::Scratch::new(matrix.scratch_bytes(1)).unwrap();
        // SAFETY: the operands fit, and the checks under test stop the reader within its streams.
        let run = std::panic::AssertUnwindSafe(|| unsafe {
            let mut product = Product::new(&x, &mut y);
            let x = sparse_format::backend::AnyDense::new(product.x());
            let out = crate::runtime::epilogue::Output::new(&mut product);
            matrix.multiply(super::KERNELS[0].kernel(), x, out, &mut scratch)
        });
        let panic = std::panic::catch_unwind(run).unwrap_err();
        assert!(panic.downcast_ref::<&str>().unwrap().contains(expected));
    };
    check(|packed| packed.steps[0].count += 1, "passes the end");
    check(|packed| slots(packed).truncate(3), "passes the end");
    check(|packed| packed.words.push(0), "not read");
    check(|packed| slots(packed).extend_from_within(..1), "not read");
}

/// Stretches of rows, each of one of the kinds that the packer tells apart.
fn patchwork(random: &mut Rng, cols: u32, value: fn(&mut Rng) -> f64) -> Csr<f64> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    while offsets.len() < 1300 {
        let (height, kind) = ([1, 7, 8, 45, 77][random.usize(..5)], random.usize(..4));
        let longest = [1, 4, 12, 60, 1500][random.usize(..if height == 1 { 5 } else { 4 })];
        let (first, spread) = (random.u32(..cols), [3, 3, 200, cols / 8][random.usize(..4)]);
        let mut row = Vec::new();
        for shift in 0..height {
            if shift == 0 || kind > 1 {
                let steps: Vec<_> =
                    (0..random.usize(..=longest)).map(|_| random.u32(..spread)).collect();
                let walk =
                    steps.iter().scan(first / 2, |col, step| Some((*col += step.max(&1), *col).1));
                row = walk
                    .take_while(|col| col + height <= cols)
                    .map(|col| (col, value(random)))
                    .collect();
            }
            columns.extend(row.iter().map(|(col, _)| col + if kind > 1 { 0 } else { shift }));
            values
                .extend(row.iter().map(|&(_, kept)| if kind == 0 { kept } else { value(random) }));
            offsets.push(columns.len() as u32);
        }
    }
    Csr::new((offsets.len() - 1, cols as usize), offsets, columns, values).unwrap()
}

fn check<T: Element>(cpu: &Cpu, a: &Csr<f64>, random: &mut Rng) {
    let kernel = crate::kernels().find(|kernel| kernel.format() == Format::Sell).unwrap();
    let matrix = CpuMatrix::new(cpu, &a.clone().cast::<T>().unwrap().into(), &[kernel]).unwrap();
    // An infinity shows any lane that reads a column that its row lacks, or pads with its own.
    let input = |_| if random.u8(..) == 0 { f64::INFINITY } else { random.i8(-2..=2).into() };
    let x: Vec<_> = (0..a.shape().cols()).map(input).collect();
    let typed: Vec<_> = x.iter().map(|&x| T::from_f64(x)).collect();
    for (alpha, beta) in [(2.0, 0.0), (1.0, 3.0), (f64::INFINITY, 3.0)] {
        let mut y = vec![T::from_f64(if beta == 0.0 { f64::NAN } else { 1.0 }); a.shape().rows()];
        let scales = [alpha, beta].map(<T::Accumulator as Element>::from_f64);
        let product = Product::new(&typed, &mut y).with_alpha(scales[0]).with_beta(scales[1]);
        matrix.multiply(kernel, product, &mut matrix.scratch(1).unwrap()).unwrap();
        for (row, y) in y.iter().map(|y| y.to_f64()).enumerate() {
            let (columns, values) = a.row(row);
            let sum: f64 = columns.iter().zip(values).map(|(&col, v)| v * x[col as usize]).sum();
            let expected = T::from_f64(alpha * sum + beta).to_f64();
            assert!(y == expected || y.is_nan() && expected.is_nan(), "row {row}: {y}, {expected}");
        }
    }
}

#[test]
fn scattered_rows_go_by_panels_and_large_matrices_stream() {
    let mut random = Rng::with_seed(2);
    let mut matrix = |rows: usize, cols: u32, spread: u32| {
        let (mut offsets, mut columns) = (vec![0], Vec::new());
        for row in 0..rows as u32 {
            let (len, first) = ([0, 30, 40, 50, 250][random.usize(..5)], row % (cols - spread + 1));
            let edge = |entry: u32| first + entry * spread / len;
            columns.extend((0..len).map(|entry| random.u32(edge(entry)..edge(entry + 1))));
            offsets.push(columns.len() as u32);
        }
        let values = columns.iter().map(|_| f64::from(random.i32(..))).collect();
        Csr::new((rows, cols as usize), offsets, columns, values).unwrap()
    };
    let (scattered, banded) = (matrix(15_000, 100_001, 100_001), matrix(15_000, 100_001, 500));
    let [by_panels, whole] = [&scattered, &banded]
        .map(|a| pack::pack(a, &Partition::splitting_rows(a.pattern().as_rows(), 1), 0).unwrap());
    let resumes = |packed: &Packed<f64>| packed.steps.iter().any(|step| step.kind == Kind::Resume);
    assert!(resumes(&by_panels) && matches!(by_panels.values, Values::Prefetched(_)));
    assert!(!resumes(&whole) && matches!(whole.values, Values::Interleaved(_)));
    for a in [scattered, banded] {
        check::<f64>(&Cpu::new().with_threads(2).unwrap(), &a, &mut random);
    }
}

#[test]
fn a_patchwork_of_every_kind_of_row_is_multiplied_exactly() {
    let mut random = Rng::with_seed(1);
    let values: [fn(&mut Rng) -> f64; 3] = [
        |_| 2.0,
        |random| if random.u8(..) < 4 { -1.0 } else { 1.0 },
        |random| random.i8(-4..=4).into(),
    ];
    for (cols, threads) in [(2000, 1), (150_000, 3)] {
        for cpu in Cpu::new().with_threads(threads).unwrap().each_instruction_set() {
            for value in values {
                let a = patchwork(&mut random, cols, value);
                check::<f64>(&cpu, &a, &mut random);
                [check::<f32>, check::<f16>, check::<bf16>][random.usize(..3)](
                    &cpu,
                    &a,
                    &mut random,
                );
            }
            let too_fine_for_f32 = |random: &mut Rng| f64::from(random.i32(..));
            check::<f64>(&cpu, &patchwork(&mut random, cols, too_fine_for_f32), &mut random);
        }
    }
}
