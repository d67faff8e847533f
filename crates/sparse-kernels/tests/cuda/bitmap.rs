//! What is particular to `bitmap-narrow`: the edges of its patches, any share of zeros, and its size.

use sparse_format::{Activation, Matrix, bf16, f16};
use sparse_kernels::{Cuda, CudaMatrix};

use crate::case::{COLS, Case, Lie, ROWS, case, cast, check, check_on, integers};
use crate::problem::{kernel, matrix};

fn layer<T: sparse_format::Element>(rows: usize, cols: usize, share: f64) -> Matrix<T> {
    let mut random = fastrand::Rng::with_seed(1);
    let a = matrix(rows, cols, |_| (0..cols).filter(|_| random.f64() < share).collect());
    a.cast::<T>().unwrap().into()
}

#[test]
fn bitmaps_are_right_at_every_edge_and_share_of_zeros() {
    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel("bitmap-narrow"));
    for (rows, cols, share, width) in [
        (3, 0, 1.0, 2),
        (128, 128, 1.0, 16),
        (127, 129, 0.5, 1),
        (129, 63, 0.9, 17),
        (33, 321, 0.05, 9),
    ] {
        check::<f16, f16>(&cuda, kernel, &layer(rows, cols, share), case(width, COLS, ROWS));
        check::<bf16, f32>(&cuda, kernel, &layer(rows, cols, share), case(width, ROWS, COLS));
    }
}

#[test]
fn bitmap_tiles_that_are_cut_add_up_before_the_epilogue() {
    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel("bitmap-narrow"));
    let odd = Lie { multiple: 1, offset: 1, ..ROWS };
    let adding = Case { activation: Some(Activation::Relu), adds: true, ..case(3, odd, COLS) };
    check::<f16, f32>(&cuda, kernel, &layer(130, 9 * 128 + 5, 0.5), adding);
}

#[test]
fn a_bitmap_multiplies_an_x_that_is_not_finite_by_its_entries_alone() {
    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel("bitmap-narrow"));
    let poisoned = |lie| Case { is_poisoned: true, ..case(19, lie, lie) };
    check::<f16, f16>(&cuda, kernel, &layer(40, 140, 0.5), poisoned(COLS));
    check::<bf16, f32>(&cuda, kernel, &layer(40, 140, 0.5), poisoned(ROWS));
}

#[test]
fn a_half_empty_bitmap_takes_nine_sixteenths_of_the_room_and_new_values_in_place() {
    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel("bitmap-narrow"));
    let a = layer::<f16>(256, 256, 0.5);
    let mut there = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
    let share = there.bytes(kernel).unwrap() as f64 / (2.0 * 256.0 * 256.0);
    assert!((0.555..0.575).contains(&share), "{share}");
    let new = cast::<f16>(&integers(1, a.nnz()));
    there.set_values(&cuda.upload(&new).unwrap()).unwrap();
    check_on::<f16, f16>(&cuda, kernel, &there, &a.refilled(new).unwrap(), case(2, COLS, COLS));
}
