//! A product can be captured in a graph. A capture takes over the device's one stream, so this is
//! the only test of its process.

#![cfg(feature = "cuda")]

#[allow(dead_code)]
#[path = "../src/worker/driver.rs"]
mod driver;

use sparse_dispatch::{
    Backend, Complex, Coo, Cuda, Dtype, E4m3, Element, Plan, PlanOptions, Product, f16,
};
use sparse_kernels::sys;

use crate::driver::Graph;

#[test]
fn every_kernel_replays_from_a_graph() {
    let cuda = Cuda::new(0).unwrap();
    for kernel in cuda.target().kernels() {
        let options = PlanOptions::new().kernel(kernel.name()).format(kernel.format());
        if kernel.supports(kernel.format(), Dtype::F32) {
            check::<f32>(&cuda, options);
        } else if kernel.supports(kernel.format(), Dtype::F16) {
            check::<f16>(&cuda, options);
        } else if kernel.supports(kernel.format(), Dtype::Cf32) {
            check::<Complex<f32>>(&cuda, options);
        } else {
            check::<E4m3>(&cuda, options);
        }
    }
    // SAFETY: the work uses no memory.
    let waiting = unsafe { Graph::capture(&cuda, || Ok(cuda.synchronize()?)) };
    assert!(waiting.is_err(), "a capture that waits must be refused");
    cuda.synchronize().unwrap();
    check_drop_in_capture(&cuda);
}

fn check_drop_in_capture(cuda: &Cuda) {
    const RANGE_SIZE: u32 = 12;
    let [first, second] = [(); 2].map(|()| cuda.zeros::<f32>(1 << 20).unwrap());
    let (address, mut size) = (driver::address(&first) as u64, 0_usize);
    let mut is_allocated = || {
        // SAFETY: the driver writes only `size`, and takes any address.
        unsafe { sys::cuPointerGetAttribute((&raw mut size).cast(), RANGE_SIZE, address) }
            .eq(&sys::Status::SUCCESS)
    };
    let dropping = || {
        drop(first);
        Ok(())
    };
    // SAFETY: there is no work.
    assert!(unsafe { Graph::capture(cuda, dropping) }.is_err(), "a drop waits for the device");
    assert!(is_allocated());
    drop(second);
    assert!(!is_allocated());
}

fn check<T: Element>(cuda: &Cuda, options: PlanOptions) {
    // So deep that blocks share the tile, and a replay needs the last to have reset its counter.
    const DEPTH: usize = 4096;
    let entries = [(0, 0, 1.0), (0, 5, 2.0), (1, 7, 3.0)]
        .map(|(row, col, value)| (row, col, T::from_f64(value)));
    let plan = Plan::new(cuda, Coo::from_triplets((2, DEPTH), entries).unwrap(), options).unwrap();
    let x = cuda.upload(&[T::from_f64(1.0); DEPTH]).unwrap();
    let (mut y, mut workspace) = (cuda.zeros::<T>(2).unwrap(), plan.workspace(1).unwrap());
    let product = Product::new(&x, &mut y).with_beta(Element::from_f64(1.0));
    // SAFETY: the plan, the operands and the workspace outlive the graph.
    let graph =
        unsafe { Graph::capture(cuda, || Ok(plan.multiply_with(product, &mut workspace)?)) };
    let graph = graph.unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [T::default(); 2], "capturing ran {plan:?}");
    graph.seconds().unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [T::from_f64(6.0); 2], "two replays of {plan:?}");
}
