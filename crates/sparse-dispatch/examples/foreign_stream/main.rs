//! Runs a plan on device buffers and a stream that other code owns.
//!
//! ```sh
//! cargo xtask cuda -- run -p sparse-dispatch --features cuda --example foreign_stream
//! ```

mod framework;

use sparse_dispatch::{
    Csr, Cuda, DenseLayout, DenseMut, DenseRef, Plan, PlanOptions, Product, Result,
};

fn main() -> Result<()> {
    let stream = framework::Stream::create();
    let (input, output) = (stream.upload(&[1.0, 2.0, 3.0, 4.0]), stream.upload(&[f32::NAN; 4]));

    let cuda = Cuda::new(0)?;
    let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0_f32, 2.0, 3.0])?;
    let plan = Plan::new(&cuda, a, PlanOptions::new().expected_width(2))?;
    let mut workspace = plan.workspace(2)?;
    // Planning queues work on the library's own stream, which the other does not wait for.
    cuda.synchronize()?;

    let layout = DenseLayout::row_major(2, 2);
    // SAFETY: the buffers are distinct, lie on this GPU, and hold four elements each. The stream is
    // of its primary context, and fills them before the product. The plan's own work has finished,
    // and nothing is touched again until `download` has waited for the stream.
    unsafe {
        let x = DenseRef::from_raw_parts(input.pointer(), layout, cuda.space());
        let mut y = DenseMut::from_raw_parts(output.pointer(), layout, cuda.space());
        plan.multiply_on(stream.raw(), Product::new(&x, &mut y), &mut workspace)?;
    }
    let y = stream.download(&output);
    println!("{y:?} from {}", plan.decision());
    assert_eq!(y, [7.0, 10.0, 9.0, 12.0]);
    Ok(())
}
