//! Buffers, scratch, streams, and what is refused.

use std::thread;

use sparse_format::{FormatError, Product};
use sparse_kernels::{Cuda, CudaError, CudaMatrix, DeviceBuffer, Scratch};

use crate::controls::Controls;
use crate::problem::{kernel, scalar_product, spmv_kernels, upload, vector, with_row_lengths};

const _: () = {
    const fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Cuda, CudaError, DeviceBuffer<f32>, CudaMatrix<f32>, Scratch)>();
};

#[test]
fn buffers_round_trip_and_outlive_their_handle() {
    let cuda = Cuda::new(0).unwrap();
    let (bytes, zeros) = (cuda.upload(&[1i8, 2, 3]).unwrap(), cuda.zeros::<i32>(2).unwrap());
    let empty = cuda.upload::<f32>(&[]).unwrap();
    drop(cuda);
    let cuda = Cuda::new(0).unwrap();
    assert_eq!(cuda.download(&bytes).unwrap(), [1, 2, 3]);
    assert_eq!(cuda.download(&zeros).unwrap(), [0, 0]);
    assert!(empty.is_empty() && cuda.download(&empty).unwrap().is_empty());
}

#[test]
fn handles_and_threads_keep_their_work_in_order() {
    let a = with_row_lengths(&[5, 1500]);
    let x = vector(a.shape().cols());
    let cuda = Cuda::new(0).unwrap();
    let mut y = cuda.zeros(2).unwrap();
    let (matrix, input) =
        (upload(&cuda, &a, kernel("csr-merge")).unwrap(), cuda.upload(&x).unwrap());
    let mut scratch = matrix.scratch(1).unwrap();
    // The thread has no current context, and drops all but y with the product in flight.
    let y = thread::spawn(move || {
        matrix.multiply(kernel("csr-merge"), Product::new(&input, &mut y), &mut scratch).unwrap();
        y
    });
    let (y, other) = (y.join().unwrap(), Cuda::new(0).unwrap());
    assert_eq!(other.raw_stream(), cuda.raw_stream());
    assert_eq!(other.download(&y).unwrap(), scalar_product(&a, &x));
}

#[test]
fn work_can_go_to_the_callers_stream() {
    let own = Cuda::new(0).unwrap();
    // SAFETY: the default stream always exists, and all work on these buffers goes to it.
    let cuda = unsafe { own.with_stream(std::ptr::null_mut()) };
    assert_ne!(cuda.raw_stream(), own.raw_stream());
    let a = with_row_lengths(&[5, 1500]);
    let x = vector(a.shape().cols());
    let matrix = upload(&own, &a, kernel("csr-merge")).unwrap();
    let (input, mut y) = (cuda.upload(&x).unwrap(), cuda.zeros(2).unwrap());
    let mut scratch = matrix.scratch(1).unwrap();
    // SAFETY: as above.
    unsafe {
        matrix.multiply_on(
            cuda.raw_stream(),
            kernel("csr-merge"),
            Product::new(&input, &mut y),
            &mut scratch,
        )
    }
    .unwrap();
    assert_eq!(cuda.download(&y).unwrap(), scalar_product(&a, &x));
}

#[test]
fn bad_operands_are_refused_before_any_launch() {
    let cuda = Cuda::new(0).unwrap();
    let a = upload(&cuda, &with_row_lengths(&[5, 1500]), kernel("csr-merge")).unwrap();
    let (x, mut y) = (cuda.zeros(1513).unwrap(), cuda.upload(&[7.0, 7.0]).unwrap());
    let (mut small, mut enough) = (a.scratch(0).unwrap(), a.scratch(2).unwrap());
    assert!(!a.fits(&small, 1) && a.fits(&enough, 1) && !a.fits(&enough, 3));

    let error = a.multiply(kernel("csr-merge"), Product::new(&x, &mut y), &mut small).unwrap_err();
    assert_eq!(error.to_string(), "operands of width 1 need 16 bytes of scratch, but were given 0");
    let error = a
        .multiply(kernel("csr-merge"), Product::new(&cuda.zeros(4).unwrap(), &mut y), &mut enough)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "A is 2 x 1513 and X is 4 x 1, but A X needs an X with 1513 rows"
    );
    assert_eq!(cuda.download(&y).unwrap(), [7.0, 7.0]);
}

#[test]
fn a_missing_device_is_named() {
    let count = Cuda::device_count().unwrap();
    let error = Cuda::new(count).unwrap_err();
    assert!(matches!(error, CudaError::NoDevice { ordinal, .. } if ordinal == count), "{error}");
}

#[test]
fn sell_refuses_a_matrix_that_would_be_mostly_padding() {
    let a = with_row_lengths(&[800_000]);
    let error = upload(&Cuda::new(0).unwrap(), &a, kernel("sell-32")).unwrap_err();
    assert!(matches!(error, CudaError::Format(FormatError::TooMuchPadding { .. })), "{error}");
}

#[test]
fn a_failed_allocation_is_an_error_and_leaks_nothing() {
    let cuda = Cuda::new(0).unwrap();
    for len in [1 << 45, usize::MAX] {
        assert!(matches!(cuda.zeros::<f64>(len), Err(CudaError::OutOfMemory { .. })));
    }
    let Some(Controls { fail_allocation, live_allocations, .. }) = Controls::of(&cuda) else {
        return;
    };
    let a = with_row_lengths(&[5, 1500]);
    for kernel in spmv_kernels() {
        let failures = (1..20).map_while(|nth| {
            fail_allocation(nth);
            let error = upload(&cuda, &a, kernel).and_then(|a| a.scratch(1)).err();
            fail_allocation(0);
            assert_eq!(live_allocations(), 0, "{kernel:?} after allocation {nth} failed");
            error
        });
        let failures: Vec<_> = failures.collect();
        assert!(failures.len() >= 2, "{kernel:?}");
        assert!(failures.iter().all(|error| matches!(error, CudaError::OutOfMemory { .. })));
    }
}
