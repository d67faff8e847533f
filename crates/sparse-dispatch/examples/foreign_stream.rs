//! Runs a plan on device buffers and a stream that other code owns: first as cust's own types, and
//! then as the raw handles that a framework such as PyTorch or cudarc would give.
//!
//! ```sh
//! cargo xtask cuda -- run -p sparse-dispatch --features cuda --example foreign_stream
//! ```

use sparse_dispatch::cust::prelude::{DeviceBuffer, Stream, StreamFlags};
use sparse_dispatch::{
    Csr, Cuda, DenseLayout, DenseMut, DenseRef, Plan, PlanOptions, Product, cust,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let input = DeviceBuffer::from_slice(&[1.0_f32, 2.0])?;
    let mut output = DeviceBuffer::from_slice(&[f32::NAN; 2])?;

    let cuda = Cuda::new(0)?;
    let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0_f32, 2.0, 3.0])?;
    let plan = Plan::new(&cuda, a, PlanOptions::new())?;

    cuda.with_cust(&stream, |scope| {
        plan.spmv(&scope.view(&input)?, &mut scope.view_mut(&mut output)?)
    })?;
    assert_eq!(output.as_host_vec()?, [5.0, 6.0]);

    let (mut workspace, layout) = (plan.workspace(1)?, DenseLayout::vector(2));
    // Planning queues work on the library's own stream, which the other does not wait for.
    cuda.synchronize()?;
    // SAFETY: the buffers are distinct, lie on this GPU, and hold two elements each. The stream is
    // of its primary context. The plan's own work has finished, and nothing is touched again until
    // the stream has been waited for.
    unsafe {
        let x = DenseRef::from_raw_parts(output.as_device_ptr().as_ptr(), layout, cuda.space());
        let mut y =
            DenseMut::from_raw_parts(input.as_device_ptr().as_mut_ptr(), layout, cuda.space());
        plan.multiply_on(stream.as_inner().cast(), Product::new(&x, &mut y), &mut workspace)?;
    }
    stream.synchronize()?;
    let y = input.as_host_vec()?;
    println!("{y:?} from {}", plan.decision());
    assert_eq!(y, [17.0, 18.0]);
    Ok(())
}
