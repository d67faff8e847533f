//! Prunes one MLP block of a Llama-style model to 2:4, runs it, and compares it with the dense
//! product of the same pruned weights.
//!
//! With the folder of HuggingFaceTB/SmolLM2-135M-Instruct:
//!
//! ```sh
//! cargo run --release -p sparse-cli --example pruned_mlp -- MODEL
//! cargo xtask cuda -- run -p sparse-cli --features cuda --example pruned_mlp -- MODEL --cuda
//! ```

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use sparse_dispatch::{
    Backend, Cpu, DenseLayout, DenseMut, DenseRef, Dtype, Element, Format, Plan, PlanOptions,
    Product, TwoFour, bf16, f16,
};
use sparse_io::Checkpoint;

/// Runs an MLP block pruned to 2:4, and checks it against the dense product.
#[derive(Parser)]
struct Arguments {
    /// A model's folder or .safetensors file, with Llama's tensor names
    model: PathBuf,
    /// Which block to run
    #[arg(long, default_value_t = 0)]
    layer: usize,
    /// How many input vectors to run it on
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    tokens: u16,
    /// Run on the first CUDA device instead of the CPU
    #[arg(long)]
    cuda: bool,
}

const PROJECTIONS: [&str; 3] = ["gate_proj", "up_proj", "down_proj"];

impl Arguments {
    fn weight_name(&self, projection: &str) -> String {
        format!("model.layers.{}.mlp.{projection}.weight", self.layer)
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.cuda {
        false => run_on(&Cpu::new(), &arguments),
        #[cfg(feature = "cuda")]
        true => run_on(&sparse_dispatch::Cuda::new(0)?, &arguments),
        #[cfg(not(feature = "cuda"))]
        true => bail!("--cuda needs a build with `--features cuda`"),
    }
}

fn run_on(backend: &impl Backend, arguments: &Arguments) -> Result<()> {
    let model = Checkpoint::open(&arguments.model)?;
    // The tolerances are a few roundings of each type, which the block's three products compound.
    match model.dtype(&arguments.weight_name(PROJECTIONS[0]))? {
        Dtype::Bf16 => compare::<bf16, _>(backend, &model, arguments, 1e-2),
        Dtype::F16 => compare::<f16, _>(backend, &model, arguments, 2e-3),
        Dtype::F32 => compare::<f32, _>(backend, &model, arguments, 1e-5),
        other => bail!("this example does not take {other} weights"),
    }
}

fn compare<T: Element, B: Backend>(
    backend: &B,
    model: &Checkpoint,
    arguments: &Arguments,
    tolerance: f64,
) -> Result<()> {
    let tokens = usize::from(arguments.tokens);
    let (mut plans, mut pruned, mut original) = (Vec::new(), Vec::new(), Vec::new());
    for name in PROJECTIONS.map(|projection| arguments.weight_name(projection)) {
        let weight = model.read_dense::<T>(&name)?;
        let two_four = TwoFour::prune(&weight)?;
        pruned.push(two_four.to_dense()?);
        original.push(weight.into_values());
        let options = PlanOptions::new().format(Format::TwoFour).expected_width(tokens);
        let plan = Plan::new(backend, two_four, options)?;
        println!("{name}: {}, {}", plan.shape(), T::DTYPE);
        plans.push(plan);
    }

    // Unit variance, like the normalised activations that the block gets in the model.
    let spread = |i: usize| T::from_f64(2_f64.sqrt() * ((i * i) as f64).sin());
    let x: Vec<T> = (0..tokens * plans[0].shape().cols()).map(spread).collect();
    let y = mlp(&x, |projection, x| sparse_linear(backend, &plans[projection], x, tokens))?;
    let dense = |weights: &[Vec<T>]| {
        mlp(&x, |projection, x| Ok(dense_linear(&weights[projection], x, tokens)))
    };

    let error = relative_error(&y, &dense(&pruned)?);
    println!("relative error against the pruned weights, dense:   {error:.2e}");
    let loss = relative_error(&y, &dense(&original)?);
    println!("relative error against the original weights, dense: {loss:.2e}");
    ensure!(error <= tolerance, "the sparse block is off by more than {tolerance:e}");
    Ok(())
}

/// `down(silu(gate(x)) * up(x))`, where `linear` applies one of the [`PROJECTIONS`].
fn mlp<T: Element>(x: &[T], linear: impl Fn(usize, &[T]) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let gated = |(gate, up): (T, T)| {
        T::from_f64(gate.to_f64() / (1.0 + (-gate.to_f64()).exp()) * up.to_f64())
    };
    let hidden: Vec<T> = linear(0, x)?.into_iter().zip(linear(1, x)?).map(gated).collect();
    linear(2, &hidden)
}

/// `X Wᵀ`, with a row of X for each token.
fn sparse_linear<T: Element, B: Backend>(
    backend: &B,
    plan: &Plan<T, B>,
    x: &[T],
    tokens: usize,
) -> Result<Vec<T>> {
    let (inputs, outputs) = (plan.shape().cols(), plan.shape().rows());
    let (x, mut y) = (backend.upload(x)?, backend.zeros(tokens * outputs)?);
    let x_rows = DenseRef::new(&x, DenseLayout::row_major(tokens, inputs))?;
    let mut y_rows = DenseMut::new(&mut y, DenseLayout::row_major(tokens, outputs))?;
    plan.linear(&x_rows, &mut y_rows)?;
    println!("ran {}", plan.decision_for(&Product::linear(&x_rows, &mut y_rows)).kernel());
    Ok(backend.download(&y)?)
}

/// The same, summed in f64.
fn dense_linear<T: Element>(weight: &[T], x: &[T], tokens: usize) -> Vec<T> {
    let inputs = x.len() / tokens;
    let dot = |x: &[T], w: &[T]| x.iter().zip(w).map(|(x, w)| x.to_f64() * w.to_f64()).sum();
    x.chunks(inputs).flat_map(|x| weight.chunks(inputs).map(|w| T::from_f64(dot(x, w)))).collect()
}

fn relative_error<T: Element>(found: &[T], expected: &[T]) -> f64 {
    let errors =
        found.iter().zip(expected).map(|(found, expected)| found.to_f64() - expected.to_f64());
    errors.fold(0.0, f64::hypot) / expected.iter().map(|value| value.to_f64()).fold(0.0, f64::hypot)
}
