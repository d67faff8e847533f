//! The sizes that are reported, against what the emulator's allocator sees.

use sparse_format::backend::Executor;
use sparse_format::{Dtype, Format, Matrix, f16};
use sparse_kernels::cost::share_layout;
use sparse_kernels::{Cuda, CudaMatrix, Kernel};
use tile_layout::DenseLayout;

use crate::controls::Controls;
use crate::problem::{kernel, with_row_lengths};
use crate::{case, values};

fn kernels_of(cuda: &Cuda, dtype: Dtype) -> impl Iterator<Item = Kernel> + Clone {
    let runs =
        move |kernel: &Kernel| cuda.info().runs(*kernel) && kernel.supports(kernel.format(), dtype);
    sparse_kernels::kernels().filter(runs)
}

fn matrix_for(kernel: Kernel) -> Matrix<f16> {
    if kernel.format().is_structured() {
        return case::matrix(kernel, 256, 512);
    }
    with_row_lengths(&[[40; 90].as_slice(), &[1500]].concat()).cast::<f16>().unwrap().into()
}

#[test]
fn every_layout_reports_what_it_allocated() {
    let cuda = Cuda::new(0).unwrap();
    let Some(Controls { live_bytes, .. }) = Controls::of(&cuda) else { return };
    let seen = || live_bytes() as usize;
    for kernel in kernels_of(&cuda, Dtype::F16) {
        let a = matrix_for(kernel);
        let packed = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
        assert_eq!(packed.footprint().device, seen(), "{kernel:?}");
        let masked = packed.masked_by(&a).unwrap();
        let scratch = masked.scratch(9).unwrap();
        assert_eq!(
            (masked.footprint() + Cuda::scratch_footprint(&scratch)).device,
            seen(),
            "{kernel:?}"
        );
    }
    for kernel in kernels_of(&cuda, Dtype::F16).filter(|kernel| !kernel.format().is_structured()) {
        let csr = matrix_for(kernel).to_csr().unwrap();
        let changing = values::changing::<f16, f16>(&cuda, &csr, kernel, true);
        assert_eq!(changing.footprint().device, seen(), "{kernel:?}");
    }
}

#[test]
fn plain_csr_needs_no_map_of_its_slots() {
    let (cuda, merge) = (Cuda::new(0).unwrap(), kernel("csr-merge"));
    let a = with_row_lengths(&[5, 0, 1500]);
    let fixed = CudaMatrix::new(&cuda, &a.clone().into(), &[merge]).unwrap();
    assert_eq!(
        values::changing::<f64, f64>(&cuda, &a, merge, false).footprint().device,
        fixed.footprint().device
    );
}

#[test]
fn kernels_that_share_a_layout_hold_the_values_once() {
    let cuda = Cuda::new(0).unwrap();
    let all = kernels_of(&cuda, Dtype::F16);
    let is_tried = |kernel: &Kernel| {
        matches!(
            kernel.format(),
            Format::Csr | Format::Dense | Format::TwoFour | Format::Bsr(4 | 64)
        )
    };
    for first in all.clone().filter(is_tried) {
        let (a, format) = (matrix_for(first), first.format());
        let bytes =
            |kernels: &[Kernel]| CudaMatrix::new(&cuda, &a, kernels).unwrap().footprint().device;
        let later = all.clone().skip_while(|&other| other != first).skip(1);
        for second in later.filter(|other| other.supports(format, Dtype::F16)) {
            let saved = bytes(&[first]) + bytes(&[second]) - bytes(&[first, second]);
            let is_shared = share_layout([first, second]);
            assert!(
                if is_shared { saved >= size_of_val(a.values()) } else { saved == 0 },
                "{first:?} and {second:?} save {saved} bytes"
            );
        }
    }
    assert!(!share_layout(["sell-32", "ell-thread"].map(kernel)));
}

#[test]
fn every_layout_has_a_kernel_for_any_x_in_each_of_its_types() {
    let odd = DenseLayout::strided(4, 3, 7, 2);
    for (kernel, &dtype) in
        sparse_kernels::kernels().flat_map(|own| Dtype::ALL.iter().map(move |dtype| (own, dtype)))
    {
        let stands_in = |other: Kernel| {
            share_layout([kernel, other])
                && other.supports(kernel.format(), dtype)
                && other.takes(dtype, odd, 1)
        };
        let is_unused = !kernel.supports(kernel.format(), dtype);
        assert!(is_unused || sparse_kernels::kernels().any(stands_in), "{kernel:?} in {dtype}");
    }
}
