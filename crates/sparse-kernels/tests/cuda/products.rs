//! Each kernel against a scalar sum, on the edges of its own packs, tiles and encodings.

use sparse_format::{Csr, Format, Product, bf16, f16};
use sparse_kernels::{Cuda, Kernel};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::problem::{
    check, kernel, matrix, scalar_product, spmv_kernels, upload, vector, with_row_lengths,
};

#[track_caller]
fn check_every_type(kernel: Kernel, a: &Csr<f64>, x: &[f64]) {
    check::<f64>(kernel, a, x);
    check::<f32>(kernel, a, x);
    check::<f16>(kernel, a, x);
    check::<bf16>(kernel, a, x);
}

#[track_caller]
fn check_lengths(kernel: Kernel, lengths: &[usize]) {
    let a = with_row_lengths(lengths);
    check_every_type(kernel, &a, &vector(a.shape().cols()));
}

#[test]
fn rows_of_every_length_and_alignment() {
    let lengths: Vec<_> = (0..=70).chain([127, 128, 129, 0, 255, 256, 257, 1, 700]).collect();
    for kernel in spmv_kernels() {
        check_lengths(kernel, &lengths);
    }
}

#[test]
fn zero_extents_and_partial_blocks() {
    for kernel in spmv_kernels() {
        for (rows, cols) in [(0, 0), (0, 3), (2, 0), (3, 3)] {
            check::<f64>(kernel, &matrix(rows, cols, |_| vec![]), &vector(cols));
        }
        for rows in [1, 31, 33, 128, 129] {
            check::<f32>(kernel, &with_row_lengths(&vec![3; rows]), &vector(16));
        }
    }
}

#[test]
fn neighbours_and_padding_never_reach_a_row() {
    let mut a = matrix(40, 30, |row| (1..1 + row % 6).map(|slot| slot * 5 + row % 4).collect());
    a.values_mut()[10] = f64::INFINITY;
    a.values_mut()[33] = f64::NAN;
    let mut x = vector(30);
    (x[0], x[17]) = (f64::NAN, f64::NEG_INFINITY);
    for kernel in spmv_kernels() {
        check_every_type(kernel, &a, &x);
    }
}

#[test]
fn merge_rows_end_on_either_side_of_a_tile() {
    for length in [1016, 1020, 1021, 1022, 1024, 1025, 2045, 2046] {
        check_lengths(kernel("csr-merge"), &[3, length, 0, length, 2]);
    }
    for empty_rows in [1151, 1152, 1153] {
        check_lengths(kernel("csr-merge"), &[vec![0; empty_rows], vec![1200, 0]].concat());
    }
    // Either side of the row ends that a block loads at first.
    for rows in [383, 384, 385] {
        check_lengths(kernel("csr-merge"), &vec![2; rows]);
    }
}

#[test]
fn merge_takes_skewed_rows() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..4 {
        let lengths: Vec<_> = (0..600).map(|_| rng.usize(..4096) >> rng.u32(..30)).collect();
        check_lengths(kernel("csr-merge"), &lengths);
    }
}

#[test]
fn segments_end_on_either_side_of_a_lane_and_a_tile() {
    let mut rng = fastrand::Rng::with_seed(3);
    let skewed: Vec<_> = (0..600).map(|_| rng.usize(..4096) >> rng.u32(..20)).collect();
    for kernel in ["csr5-32x8", "hyb-segmented"].map(kernel) {
        for length in [7, 8, 9, 255, 256, 257, 512] {
            check_lengths(kernel, &[0, length, 0, 0, length, 256 - length % 256, 0, 0, 1, 0]);
        }
        check_lengths(kernel, &[vec![1; 515], vec![0; 600]].concat());
        check_lengths(kernel, &skewed);
        // More parts than a short row's lanes, or an overflowing row's warp, load in one round.
        let a = with_row_lengths(&[2, 70_000, 1, 1100, 1, 2]);
        check::<f32>(kernel, &a, &vector(a.shape().cols()));
    }
}

#[test]
fn hyb_rounds_both_parts_of_a_row_together() {
    // Each part alone, 2048 + 1 and 1, would round to a sum of 2048.
    let mut a = matrix(3, 3, |row| (0..2 + row / 2).collect());
    a.values_mut().fill(1.0);
    check::<f16>(kernel("hyb-segmented"), &a, &[2048.0, 1.0, 1.0]);
}

#[test]
fn ell_takes_each_encoding_at_each_chunk_boundary() {
    let mut x = vector(100_000);
    x[0] = f64::NAN;
    for (slots, spread) in [(1, 1), (8, 1), (19, 1), (7, 3000), (8, 3000), (17, 3000)] {
        let a = matrix(70, x.len(), |row| {
            (usize::from(row % 5 == 0)..slots).map(|slot| 1 + row % 32 * spread + slot).collect()
        });
        check_every_type(kernel("ell-thread"), &a, &x);
    }
}

#[test]
fn dense_kernels_take_ragged_edges() {
    let a = matrix(70, 131, |row| (0..131).filter(|col| (row + col) % 9 != 0).collect());
    for kernel in sparse_kernels::kernels().filter(|kernel| kernel.format() == Format::Dense) {
        check::<bf16>(kernel, &a, &vector(131));
    }
    check::<f32>(kernel("dense-grouped"), &a, &vector(131));
    check::<f64>(kernel("dense-general"), &a, &vector(131));
}

#[test]
fn merge_sums_short_and_long_split_rows_together() {
    // The short ones fill more than a block, and the long one has a part for more than a warp.
    let a = with_row_lengths(&[vec![1100; 35], vec![70_000, 5, 64_000]].concat());
    check::<f32>(kernel("csr-merge"), &a, &vector(a.shape().cols()));
}

#[test]
fn merge_sums_a_row_that_spans_thousands_of_tiles() {
    let a = with_row_lengths(&[2, 2_100_000, 1]);
    check::<f64>(kernel("csr-merge"), &a, &vector(a.shape().cols()));
}

#[test]
fn sell_takes_each_encoding_at_each_chunk_boundary() {
    let cols = 100_000;
    let mut x = vector(cols);
    x[0] = f64::NAN;
    for slots in [1, 7, 8, 9, 16, 19] {
        // Slices of diagonals, near columns and far columns, all with holes, then a part slice.
        let a = matrix(100, cols, |row| {
            let first = [row + 1, 1 + row * row % 500, 1 + row % 32 * 3000, row][row / 32];
            let filled = (0..slots).filter(|slot| row % 5 != 0 || *slot != row % slots);
            filled.map(|slot| first + slot * 3).collect()
        });
        check_every_type(kernel("sell-32"), &a, &x);
    }
}

#[test]
fn sell_reads_little_more_than_the_values_of_a_stencil() {
    let (side, rows) = (40, 1600);
    let a = matrix(rows, rows, |row| {
        let (left, right) = (row % side > 0, row % side < side - 1);
        let neighbours =
            [row.checked_sub(side), left.then(|| row - 1), Some(row), right.then_some(row + 1)];
        neighbours.into_iter().flatten().chain((row + side < rows).then_some(row + side)).collect()
    });
    check::<f64>(kernel("sell-32"), &a, &vector(rows));
    let bytes = upload(&Cuda::new(0).unwrap(), &a, kernel("sell-32"))
        .unwrap()
        .bytes(kernel("sell-32"))
        .unwrap();
    assert!((8 * a.nnz()..17 * a.nnz() / 2).contains(&bytes), "{bytes} for {}", a.nnz());
}

/// Checks `Y = 2 A X - 3 Y` on views one element into their buffers, and that nothing else changes.
fn check_views(kernel: Kernel, a: &Csr<f64>, x_layout: DenseLayout, y_layout: DenseLayout) {
    let place = |l: DenseLayout, row, col| 1 + row * l.row_stride() + col * l.col_stride();
    let [x, y] = [x_layout, y_layout].map(|l| vector(place(l, l.rows(), l.cols()) + 1));
    let mut expected = y.clone();
    for col in 0..x_layout.cols() {
        let column: Vec<_> = (0..x_layout.rows()).map(|row| x[place(x_layout, row, col)]).collect();
        for (row, sum) in scalar_product(a, &column).into_iter().enumerate() {
            let target = &mut expected[place(y_layout, row, col)];
            *target = 2.0 * sum - 3.0 * *target;
        }
    }

    let cuda = Cuda::new(0).unwrap();
    let a = upload(&cuda, a, kernel).unwrap();
    let (x_len, y_len) = (x.len(), y.len());
    let (x, mut y) = (cuda.upload(&x).unwrap(), cuda.upload(&y).unwrap());
    let x_rest = DenseRef::new(&x, DenseLayout::vector(x_len)).unwrap().block(1..x_len, 0..1);
    let y_rest = DenseMut::new(&mut y, DenseLayout::vector(y_len)).unwrap().block(1..y_len, 0..1);
    let (x_rest, mut y_rest) = (x_rest.unwrap(), y_rest.unwrap());
    let x_view = DenseRef::new(&x_rest, x_layout).unwrap();
    let mut y_view = DenseMut::new(&mut y_rest, y_layout).unwrap();
    let product = Product::new(&x_view, &mut y_view).with_alpha(2.0).with_beta(-3.0);
    a.multiply(kernel, product, &mut a.scratch(x_layout.cols()).unwrap()).unwrap();
    assert!(cuda.download(&y).unwrap() == expected, "{kernel:?} on {x_layout} and {y_layout}");
}

#[test]
fn wide_and_strided_operands() {
    let a = with_row_lengths(&[4, 0, 2500, 9, 1100]);
    let cols = a.shape().cols();
    for kernel in spmv_kernels() {
        check_views(kernel, &a, DenseLayout::strided(cols, 3, 5, 1), DenseLayout::col_major(5, 3));
        check_views(kernel, &a, DenseLayout::col_major(cols, 2), DenseLayout::strided(5, 2, 9, 3));
        check_views(kernel, &a, DenseLayout::strided(cols, 1, 0, 0), DenseLayout::vector(5));
        check_views(kernel, &a, DenseLayout::row_major(cols, 0), DenseLayout::row_major(5, 0));
    }
}

#[test]
fn batches_of_columns_share_their_scratch() {
    let a = with_row_lengths(&[1030]);
    let x_layout = DenseLayout::strided(a.shape().cols(), 1026, 2, 1);
    check_views(kernel("csr-merge"), &a, x_layout, DenseLayout::row_major(1, 1026));
}

#[test]
fn more_columns_than_a_grid_can_have() {
    let a = matrix(1, 2, |_| vec![0, 1]);
    let (x_layout, y_layout) =
        (DenseLayout::col_major(2, 65_537), DenseLayout::row_major(1, 65_537));
    check_views(kernel("sell-32"), &a, x_layout, y_layout);
    check_views(kernel("csr-wide"), &a, x_layout, y_layout);
}
