//! A user's program, which `cargo xtask check-install` builds outside the checkout.

use sparse_dispatch::{Backend, Csr, Plan, PlanOptions, Result};

fn main() -> Result<()> {
    #[cfg(feature = "cuda")]
    let backend = sparse_dispatch::Cuda::new(0)?;
    #[cfg(not(feature = "cuda"))]
    let backend = sparse_dispatch::Cpu::new();
    println!("{:?}", multiply(&backend)?);
    Ok(())
}

fn multiply(backend: &impl Backend) -> Result<Vec<f32>> {
    let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0_f32, 2.0, 3.0])?;
    let plan = Plan::new(backend, a, PlanOptions::new())?;
    let (x, mut y) = (backend.upload(&[1.0, 2.0])?, backend.zeros::<f32>(2)?);
    plan.spmv(&x, &mut y)?;
    backend.download(&y)
}
