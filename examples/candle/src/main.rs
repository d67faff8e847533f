//! A sparse linear layer for candle, on the CPU. Run it with `cargo run` in this folder.

use std::sync::Arc;

use candle_core::{
    CpuStorage, CustomOp1, Device, Error, Layout, Module, Result, Shape, Tensor, Var,
};
use sparse_dispatch::{
    Cpu, DenseLayout, DenseMut, DenseRef, IntoMatrix, Plan, PlanOptions, TwoFour,
};

/// `Y = X Wᵀ` for a fixed sparse W. Gradients pass through it to X.
#[derive(Clone)]
struct SparseLinear {
    forward: Arc<Plan<f32>>,
    backward: Arc<Plan<f32>>,
}

impl SparseLinear {
    fn new(weights: impl IntoMatrix<f32>, batch: usize) -> sparse_dispatch::Result<Self> {
        let weights = weights.into_matrix()?;
        let options = PlanOptions::new().expected_width(batch);
        let plan = |options| Plan::new(&Cpu::new(), weights.clone(), options).map(Arc::new);
        Ok(Self { forward: plan(options.clone())?, backward: plan(options.transpose(true))? })
    }
}

impl CustomOp1 for SparseLinear {
    fn name(&self) -> &'static str {
        "sparse-linear"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let ((batch, inputs), strides) = (layout.shape().dims2()?, layout.stride());
        let elements = &storage.as_slice::<f32>()?[layout.start_offset()..];
        let x_layout = DenseLayout::strided(batch, inputs, strides[0], strides[1]);
        let x = DenseRef::new(elements, x_layout).map_err(Error::wrap)?;

        let outputs = self.forward.shape().rows();
        let mut result = vec![0.0; batch * outputs];
        let y = DenseMut::new(&mut result, DenseLayout::row_major(batch, outputs));
        self.forward.linear(&x, &mut y.map_err(Error::wrap)?).map_err(Error::wrap)?;
        Ok((CpuStorage::F32(result), (batch, outputs).into()))
    }

    fn bwd(&self, _x: &Tensor, _y: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let Self { forward, backward } = self.clone();
        gradient.apply_op1(Self { forward: backward, backward: forward }).map(Some)
    }
}

impl Module for SparseLinear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.apply_op1(self.clone())
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (batch, inputs, outputs) = (8, 64, 48);
    let wave = |len: usize| (0..len).map(|index| (index as f32).sin()).collect::<Vec<_>>();
    let weights = wave(outputs * inputs);
    let weights = DenseRef::new(&weights, DenseLayout::row_major(outputs, inputs))?;
    let weights = TwoFour::prune(&weights)?;
    let dense = Tensor::from_vec(weights.to_dense()?, (outputs, inputs), &Device::Cpu)?;
    let layer = SparseLinear::new(weights, batch)?;

    // A slice of a transpose, which the layer reads where it lies.
    let variable = Var::from_vec(wave(inputs * (batch + 1)), (inputs, batch + 1), &Device::Cpu)?;
    let x = variable.t()?.narrow(0, 1, batch)?;
    let (found, expected) = (layer.forward(&x)?, x.contiguous()?.matmul(&dense.t()?)?);

    let gradient = |y: &Tensor| -> Result<Tensor> {
        Ok(y.sqr()?.sum_all()?.backward()?.remove(&variable).expect("Y depends on it"))
    };
    let gradients = ("X's gradient", gradient(&found)?, gradient(&expected)?);
    for (name, found, expected) in [("Y", found, expected), gradients] {
        let largest = |tensor: &Tensor| tensor.abs()?.max_all()?.to_scalar::<f32>();
        let error = largest(&(found - &expected)?)? / largest(&expected)?;
        println!("{name} differs from the dense layer's by {error:.1e}");
        assert!(error < 1e-5);
    }
    Ok(())
}
