//! The paths that only large or unusual products take. Small integers sum exactly in any order.

use fastrand::Rng;
use sparse_format::{Activation, Coo, Csr, Element, Matrix, Product, Sample, bf16, f16};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use super::pairing::Pair;
use super::parts::Parts;
use super::split::SplitRows;
use crate::kernels::csr::KERNELS;
use crate::{Cpu, CpuMatrix, CpuSampler, Kernel};

type Arrange = fn(usize, usize) -> DenseLayout;

const ROWS: Arrange = DenseLayout::row_major;
const COLUMNS: Arrange = DenseLayout::col_major;
const PADDED: Arrange = |rows, cols| DenseLayout::strided(rows, cols, cols + 8, 1);
const SPREAD: Arrange = |rows, cols| DenseLayout::strided(rows, cols, 2 * cols + 1, 2);

/// Rows of these lengths. A row as long as the one before it has the same columns.
fn matrix(cols: usize, lengths: impl IntoIterator<Item = usize>) -> Csr<f64> {
    let mut random = Rng::with_seed(1);
    let (mut offsets, mut columns, mut row) = (vec![0], Vec::new(), Vec::new());
    for length in lengths {
        if length != row.len() {
            let edge = |entry: usize| (entry * cols / length) as u32;
            row = (0..length).map(|entry| random.u32(edge(entry)..edge(entry + 1))).collect();
        }
        columns.extend(&row);
        offsets.push(columns.len() as u32);
    }
    let values = columns.iter().map(|_| f64::from(random.i8(-2..=2))).collect();
    Csr::new((offsets.len() - 1, cols), offsets, columns, values).unwrap()
}

pub(crate) fn uneven(rows: usize, cols: usize, longest: usize) -> Csr<f64> {
    let mut random = Rng::with_seed(2);
    let lengths = [0, 1, 3, longest / 2, longest / 2, longest - 1, longest];
    matrix(cols, (0..rows).map(|_| lengths[random.usize(..lengths.len())]))
}

/// A buffer of NaN, and the place in it that is `skew` bytes into a cache line.
fn buffer<T: Element>(layout: DenseLayout, skew: usize) -> (Vec<T>, usize) {
    let last = place(layout, layout.rows() - 1, layout.cols() - 1);
    let buffer = vec![T::from_f64(f64::NAN); last + 64];
    let first = skew.wrapping_sub(buffer.as_ptr().addr()) % 64 / size_of::<T>();
    (buffer, first)
}

fn place(layout: DenseLayout, row: usize, col: usize) -> usize {
    row * layout.row_stride() + col * layout.col_stride()
}

#[derive(Clone, Copy)]
struct Case {
    width: usize,
    x: Arrange,
    y: Arrange,
    skew: usize,
    is_fused: bool,
}

const PLAIN: Case = Case { width: 32, x: ROWS, y: ROWS, skew: 16, is_fused: false };

/// Checks every kernel's Y, and that what lies between its elements is untouched.
fn check<T: Element>(cpu: &Cpu, a: &Csr<f64>, cases: impl IntoIterator<Item = Case>) {
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let matrix = CpuMatrix::new(cpu, &a.clone().cast::<T>().unwrap().into(), &kernels()).unwrap();
    let input = |row: usize, col: usize| ((row * 7 + col * col + row / 5) % 5) as f64 - 2.0;
    let bias: Vec<_> = (0..rows).map(|row| T::from_f64((row % 3) as f64)).collect();
    for Case { width, x, y, skew, is_fused } in cases {
        let (x_layout, y_layout) = (x(cols, width), y(rows, width));
        let (mut x, x_first) = buffer::<T>(x_layout, skew);
        for (row, col) in (0..cols).flat_map(|row| (0..width).map(move |col| (row, col))) {
            x[x_first + place(x_layout, row, col)] = T::from_f64(input(row, col));
        }
        let x = DenseRef::new(&x[x_first..], x_layout).unwrap();
        let (mut y, y_first) = buffer::<T>(y_layout, skew);
        let (mut before, mut expected) = (y.clone(), y.clone());
        for (row, col) in (0..rows).flat_map(|row| (0..width).map(move |col| (row, col))) {
            let (columns, values) = a.row(row);
            let terms = columns.iter().zip(values).map(|(&k, v)| v * input(k as usize, col));
            let (mut sum, place) = (terms.sum::<f64>(), y_first + place(y_layout, row, col));
            if is_fused {
                before[place] = T::from_f64(input(col, row));
                sum = (sum + 2.0 * input(col, row) + bias[row].to_f64()).max(0.0);
            }
            expected[place] = T::from_f64(sum);
        }
        let mut scratch = matrix.scratch(width).unwrap();
        for kernel in kernels() {
            y.copy_from_slice(&before);
            let mut view = DenseMut::new(&mut y[y_first..], y_layout).unwrap();
            let mut product = Product::new(&x, &mut view);
            if is_fused {
                let two = <T::Accumulator as Element>::from_f64(2.0);
                product = product.with_beta(two).with_bias(&bias).with_activation(Activation::Relu);
            }
            matrix.multiply(kernel, product, &mut scratch).unwrap();
            let is_nan = |value: T| value.to_f64().is_nan();
            let differs =
                |(&y, &expected): (&T, &T)| y != expected && !(is_nan(y) && is_nan(expected));
            let wrong = y.iter().zip(&expected).position(differs);
            assert_eq!(wrong, None, "{kernel:?}, {}: {x_layout} to {y_layout}", T::DTYPE);
        }
    }
}

fn each_layout(width: usize) -> impl Iterator<Item = Case> {
    let layouts =
        [(ROWS, ROWS), (COLUMNS, COLUMNS), (PADDED, COLUMNS), (SPREAD, PADDED), (ROWS, SPREAD)];
    let both = move |(x, y)| [false, true].map(|is_fused| Case { width, x, y, is_fused, ..PLAIN });
    layouts.into_iter().flat_map(both)
}

fn kernels() -> Vec<Kernel> {
    KERNELS[1..].iter().map(|entry| entry.kernel()).collect()
}

fn threads(count: usize) -> Cpu {
    Cpu::new().with_threads(count).unwrap()
}

#[test]
fn every_width_fills_y_and_nothing_else() {
    let a = uneven(19, 45, 30);
    let cases = || (1..=66).chain([96, 100, 128, 191]).flat_map(each_layout);
    for cpu in threads(1).each_instruction_set() {
        check::<f32>(&cpu, &a, cases());
        check::<f64>(&cpu, &a, cases().step_by(3));
        check::<f16>(&cpu, &a, cases().step_by(7));
        check::<bf16>(&cpu, &a, cases().step_by(9));
    }
}

#[test]
fn a_pruned_layer_is_summed_over_windows_tiles_and_packed_panels() {
    let a = uneven(600, 400, 90);
    check::<f32>(&threads(2), &a, [3, 32, 77].into_iter().flat_map(each_layout));
    check::<f64>(&threads(3), &a, each_layout(37).step_by(3));
    check::<f16>(&threads(1), &a, each_layout(37).step_by(3));
}

#[test]
fn the_pieces_of_huge_rows_are_added_up() {
    let a = matrix(9000, [9000, 2, 0, 8000, 7000, 5, 5, 9000]);
    assert_eq!(SplitRows::for_threads(a.pattern().as_rows(), 3).unwrap().rows, [0, 3, 4, 7]);
    check::<f32>(&threads(3), &a, [1, 21].into_iter().flat_map(each_layout));
    check::<bf16>(&threads(3), &a, each_layout(70).step_by(3));
}

#[test]
fn hubs_sweep_x_together_and_their_neighbours_stay_whole() {
    let is_hub = |row: usize| row % 7 == 3 || (250..270).contains(&row);
    let a = matrix(3000, (0..530).map(|row| if is_hub(row) { 40 + row } else { row % 5 }));
    let split = SplitRows::for_cache(a.pattern().as_rows(), 2).unwrap().rows;
    assert!(split.iter().map(|&row| row as usize).eq((0..530).filter(|&row| is_hub(row))));
    check::<f32>(&threads(2), &a, [3, 32, 77].into_iter().flat_map(each_layout));
    check::<f64>(&threads(1), &a, each_layout(21).step_by(3));
    check::<f16>(&threads(7), &a, each_layout(37).step_by(3));
}

#[test]
fn neighbours_store_the_columns_that_they_share_once() {
    // Each row has four of its six or seven columns in common with the one two rows on.
    let columns = |row: usize| {
        let shared = (0..4).map(move |k| 10 * k + row % 2 + 2 * (row / 4));
        shared.chain((0..2 + row % 3 / 2).map(move |k| 50 + 20 * k + row))
    };
    let entries = (0..16).flat_map(|row| columns(row).map(move |col| (row, col)));
    let triplets = entries.map(|(row, col)| (row, col, ((row + col) % 5) as f64 - 2.0));
    let a = Coo::from_triplets((16, 110), triplets).unwrap().to_csr().unwrap();
    let pairs = kernels()[1];
    let packed = CpuMatrix::new(&threads(1), &a.clone().into(), &[pairs]).unwrap();
    assert_eq!(packed.bytes(pairs), Some(8 * size_of::<Pair>() + 12 * a.nnz() - 8 * 4 * 4));
    check::<f32>(&threads(1), &a, [5, 32].into_iter().flat_map(each_layout));
}

#[test]
fn a_tall_x_is_prefetched_packed_by_all_threads_or_read_where_it_is() {
    let cases = || [ROWS, COLUMNS].map(|x| Case { width: 67, x, ..PLAIN });
    check::<f32>(&threads(2), &uneven(900, 11_001, 30), cases());
    check::<f32>(&threads(2), &uneven(40, 11_001, 8), cases());
}

#[test]
fn a_large_y_is_streamed_at_any_alignment() {
    let a = uneven(21_000, 50, 4);
    let cases = [0, 4, 16].map(|skew| Case { width: 128, skew, ..PLAIN });
    check::<f32>(&threads(2), &a, cases);
    check::<f64>(&threads(2), &a, [Case { width: 64, ..PLAIN }]);
}

#[test]
fn an_operand_gives_the_same_bits_at_any_address() {
    let mut random = Rng::with_seed(3);
    for (a, width) in [(uneven(600, 200, 90), 32), (uneven(60, 200, 90), 100)] {
        let (rows, cols) = (a.shape().rows(), a.shape().cols());
        let matrix =
            CpuMatrix::new(&threads(2), &a.cast::<f32>().unwrap().into(), &kernels()).unwrap();
        let given: Vec<_> = (0..cols * width).map(|_| random.f32()).collect();
        for kernel in kernels() {
            let [first, others @ ..] = [0, 4, 16, 32, 48].map(|skew| {
                let ((mut x, first), mut y) =
                    (buffer(ROWS(cols, width), skew), vec![0.0_f32; rows * width]);
                x[first..][..given.len()].copy_from_slice(&given);
                let x = DenseRef::new(&x[first..], ROWS(cols, width)).unwrap();
                let mut view = DenseMut::new(&mut y, ROWS(rows, width)).unwrap();
                let scratch = &mut matrix.scratch(width).unwrap();
                matrix.multiply(kernel, Product::new(&x, &mut view), scratch).unwrap();
                y
            });
            assert!(others.iter().all(|other| *other == first), "{kernel:?}");
        }
    }
}

#[test]
fn parts_cover_every_row_and_entry_once() {
    let mut random = Rng::with_seed(4);
    for _ in 0..200 {
        let lengths = (0..random.usize(..9)).map(|_| [0, 1, 40, 1500, 4000][random.usize(..5)]);
        let a = matrix(4000, lengths.collect::<Vec<_>>());
        let (pattern, threads) = (a.pattern().as_rows(), random.usize(1..9));
        let split = [SplitRows::for_threads, SplitRows::for_cache][random.usize(..2)];
        let Parts { list, split, bands } =
            Parts::new(pattern, split(pattern, threads).unwrap(), threads, 1);
        let mut covered = Vec::new();
        for part in &list {
            match &part.band {
                Some(band) => covered.extend(
                    split.rows[part.rows.clone()]
                        .iter()
                        .map(|&row| (row as usize, band.index, band.entries(pattern, row))),
                ),
                None => {
                    let rows = split.between(part.rows.clone()).flatten();
                    covered.extend(rows.map(|row| (row, 0, pattern.row_range(row))));
                }
            }
        }
        covered.sort_by_key(|&(row, band, _)| (row, band));
        let pieces = |row: usize| if split.rows.contains(&(row as u32)) { bands } else { 1 };
        let all =
            (0..a.shape().rows()).flat_map(|row| (0..pieces(row)).map(move |band| (row, band)));
        assert!(covered.iter().map(|&(row, band, _)| (row, band)).eq(all));
        assert!(covered.into_iter().flat_map(|(.., entries)| entries).eq(0..a.nnz()));
    }
}

/// Checks `2 L Rᵀ - values` with each layout of each operand.
pub(crate) fn check_sample<T: Element>(cpu: &Cpu, a: &Csr<f64>, width: usize) {
    let typed = a.clone().cast::<T>().unwrap();
    let sampler = CpuSampler::new(cpu, &typed.clone().into()).unwrap();
    let input = |row: usize, col: usize| ((row * 7 + col * col + row / 5) % 5) as f64 - 2.0;
    let dot = |row, col| (0..width).map(|k| input(row + 3, k) * input(col, k)).sum::<f64>();
    let expected = a.triplets().map(|(row, col, old)| T::from_f64(2.0 * dot(row, col) - old));
    let expected: Vec<_> = expected.collect();
    let operand = |layout: DenseLayout, shift: usize| {
        let (mut elements, _) = buffer::<T>(layout, 0);
        for (row, col) in (0..layout.rows()).flat_map(|row| (0..width).map(move |col| (row, col))) {
            elements[place(layout, row, col)] = T::from_f64(input(row + shift, col));
        }
        (elements, layout)
    };
    for (left, right) in [(ROWS, PADDED), (COLUMNS, COLUMNS), (PADDED, SPREAD)] {
        let (left, right) =
            (operand(left(a.shape().rows(), width), 3), operand(right(a.shape().cols(), width), 0));
        let [left, right] =
            [&left, &right].map(|(elements, layout)| DenseRef::new(elements, *layout).unwrap());
        let mut values = typed.values().to_vec();
        let [alpha, beta] = [2.0, -1.0].map(<T::Accumulator as Element>::from_f64);
        let sample = Sample::new(&left, &right, &mut values).with_alpha(alpha).with_beta(beta);
        sampler.sample(sample, &mut sampler.scratch(width).unwrap()).unwrap();
        assert!(values == expected, "{}: {} and {}", T::DTYPE, left.layout(), right.layout());
    }
}

#[test]
fn entries_are_sampled_at_every_width() {
    let a = uneven(19, 45, 30);
    for cpu in threads(1).each_instruction_set() {
        for width in 1..=25 {
            check_sample::<f32>(&cpu, &a, width);
            check_sample::<f64>(&cpu, &a, width);
            check_sample::<bf16>(&cpu, &a, width);
        }
    }
}

#[test]
fn a_tall_operand_is_sampled_on_several_threads_or_read_where_it_is() {
    check_sample::<f32>(&threads(3), &uneven(900, 11_001, 30), 35);
    check_sample::<f32>(&threads(3), &uneven(40, 11_001, 8), 35);
}

#[test]
fn scratch_is_only_for_what_can_be_packed() {
    let one_entry = |cols| matrix(cols, [1]).cast::<f16>().unwrap().into();
    let long = one_entry(i32::MAX as usize);
    let sampler = CpuSampler::new(&threads(2), &long).unwrap();
    assert_eq!([1, 3, 16].map(|width| sampler.scratch(width).unwrap().bytes()), [0, 0, 32]);

    let bytes = |a: &Matrix<f16>, width| {
        CpuMatrix::new(&threads(8), a, &kernels()).unwrap().scratch(width).unwrap().bytes()
    };
    assert_eq!([1, 64].map(|width| bytes(&long, width)), [0, 0]);
    // One thread's copy of X, since a second is not worth waking.
    let small = matrix(64, [64]).cast().unwrap().into();
    assert_eq!([1, 8].map(|width| bytes(&small, width)), [0, 64 * 8 * 2]);
}

#[test]
fn every_kernel_takes_an_x_without_rows_at_any_strides() {
    let csr = matrix(0, [0]).cast::<f32>().unwrap();
    for kernel in crate::kernels().filter(|kernel| kernel.supports(kernel.format(), f32::DTYPE)) {
        let a = crate::kernels::tests::in_format(&csr, kernel.format());
        let a = CpuMatrix::new(&threads(1), &a, &[kernel]).unwrap();
        for (down, across) in [(1, usize::MAX), (usize::MAX, 1), (usize::MAX, usize::MAX)] {
            for width in [3, 40] {
                let layout = DenseLayout::strided(0, width, down, across);
                let (x, mut y) =
                    (DenseRef::<f32>::new(&[], layout).unwrap(), vec![f32::NAN; width]);
                let mut view = DenseMut::new(&mut y, ROWS(1, width)).unwrap();
                let scratch = &mut a.scratch(width).unwrap();
                a.multiply(kernel, Product::new(&x, &mut view), scratch).unwrap();
                assert_eq!(y, vec![0.0; width], "{kernel:?}: {layout}");
            }
        }
    }
}
