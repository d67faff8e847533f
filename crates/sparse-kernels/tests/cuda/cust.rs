//! cust's streams and device slices as operands.

use sparse_format::Product;
use sparse_kernels::cust::context::legacy::{Context, ContextFlags, CurrentContext};
use sparse_kernels::cust::prelude::{CopyDestination, Device, DeviceBuffer, Stream, StreamFlags};
use sparse_kernels::{Cuda, CudaError};

use crate::problem::{kernel, scalar_product, upload, vector, with_row_lengths};

fn stream() -> Stream {
    Stream::new(StreamFlags::DEFAULT, None).unwrap()
}

#[test]
fn a_product_follows_the_streams_work_and_ends_with_the_scope() {
    let (cuda, a, merge) =
        (Cuda::new(0).unwrap(), with_row_lengths(&[5, 1500]), kernel("csr-merge"));
    let (matrix, values) = (upload(&cuda, &a, merge).unwrap(), vector(a.shape().cols()));
    let (staged, stream) = (DeviceBuffer::from_slice(&values).unwrap(), stream());
    let mut x = DeviceBuffer::from_slice(&vec![f64::NAN; values.len()]).unwrap();
    let (mut y, mut scratch) = (DeviceBuffer::zeroed(2).unwrap(), matrix.scratch(1).unwrap());
    // A copy within the device is only queued.
    x.copy_from(&staged).unwrap();
    cuda.with_cust(&stream, |scope| {
        let (x, mut y) = (scope.view(&x)?, scope.view_mut(&mut y)?);
        matrix.multiply(merge, Product::new(&x, &mut y), &mut scratch)
    })
    .unwrap();
    assert_eq!(y.as_host_vec().unwrap(), scalar_product(&a, &values));
}

#[test]
fn the_streams_later_work_follows_a_product_on_our_own_buffers() {
    let (cuda, a, merge) =
        (Cuda::new(0).unwrap(), with_row_lengths(&[5, 1500]), kernel("csr-merge"));
    let (matrix, values) = (upload(&cuda, &a, merge).unwrap(), vector(a.shape().cols()));
    let (x, mut y) = (cuda.upload(&values).unwrap(), cuda.upload(&[f64::NAN; 2]).unwrap());
    let (mut scratch, stream) = (matrix.scratch(1).unwrap(), stream());
    cuda.with_cust(&stream, |_| matrix.multiply(merge, Product::new(&x, &mut y), &mut scratch))
        .unwrap();
    // SAFETY: the stream outlives the handle, and the scope ordered it after the product.
    let theirs = unsafe { cuda.with_stream(stream.as_inner().cast()) };
    assert_eq!(theirs.download(&y).unwrap(), scalar_product(&a, &values));
}

#[test]
fn slices_that_overlap_and_things_of_another_context_are_refused() {
    let (cuda, ours) = (Cuda::new(0).unwrap(), stream());
    let buffer = DeviceBuffer::from_slice(&[0.0_f32; 4]).unwrap();
    let [first, mut middle, mut last] = [0..2, 1..3, 2..4].map(|range| buffer.index(range));
    let other =
        Context::create_and_push(ContextFlags::empty(), Device::get_device(0).unwrap()).unwrap();
    let (foreign, theirs) = (DeviceBuffer::from_slice(&[0.0_f32]).unwrap(), stream());
    let refusals = cuda.with_cust(&ours, |scope| {
        _ = (scope.view(&first)?, scope.view(&first)?, scope.view_mut(&mut last)?);
        Ok::<_, CudaError>([scope.view_mut(&mut middle).err(), scope.view(&foreign).err()])
    });
    for refusal in refusals.unwrap() {
        assert!(matches!(refusal, Some(CudaError::UnusableSlice { .. })), "{refusal:?}");
    }
    assert!(matches!(cuda.with_cust(&theirs, |_| Ok(())), Err(CudaError::Driver { .. })));
    // cust frees a buffer in the current context.
    CurrentContext::set_current(&other).unwrap();
}

#[test]
fn a_slice_that_another_open_scope_views_is_refused() {
    let (cuda, stream) = (Cuda::new(0).unwrap(), stream());
    let buffer = DeviceBuffer::from_slice(&[0.0_f32; 4]).unwrap();
    let mut alias = buffer.index(1..3);
    let mut write_alias = || cuda.with_cust(&stream, |inner| inner.view_mut(&mut alias).map(drop));
    let refusal = cuda.with_cust(&stream, |outer| outer.view(&buffer).and_then(|_| write_alias()));
    assert!(matches!(refusal, Err(CudaError::UnusableSlice { .. })), "{refusal:?}");
    write_alias().unwrap();
}

#[test]
fn a_stream_ordered_allocation_is_accepted() {
    let (cuda, stream) = (Cuda::new(0).unwrap(), stream());
    // SAFETY: nothing reads the buffer, and the scope waits for its allocation.
    let mut buffer = unsafe { DeviceBuffer::<f32>::uninitialized_async(4, &stream) }.unwrap();
    cuda.with_cust(&stream, |scope| scope.view_mut(&mut buffer).map(drop)).unwrap();
}
