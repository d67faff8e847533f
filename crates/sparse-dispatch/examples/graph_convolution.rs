//! One graph-convolution layer, `H' = relu(Â H W)`, where Â is the normalised adjacency matrix.

use sparse_dispatch::{
    Activation, Coo, Cpu, DenseLayout, DenseMut, DenseRef, Plan, PlanOptions, Product, Result,
};

const NODES: usize = 500;
const INPUTS: usize = 8;
const OUTPUTS: usize = 16;

fn main() -> Result<()> {
    // A tree, with its edges both ways and a loop at each node.
    let edges = (1..NODES).flat_map(|node| [(node, node / 3), (node / 3, node)]);
    let edges: Vec<_> = edges.chain((0..NODES).map(|node| (node, node))).collect();
    let mut degrees = [0.0_f32; NODES];
    edges.iter().for_each(|&(from, _)| degrees[from] += 1.0);
    let normalised = edges.iter().map(|&(i, j)| (i, j, (degrees[i] * degrees[j]).sqrt().recip()));
    let adjacency = Coo::from_triplets((NODES, NODES), normalised)?;
    let options = PlanOptions::new().expected_width(OUTPUTS);
    let plan = Plan::new(&Cpu::new(), adjacency.clone(), options)?;

    // `H W` is dense, so in a real model it is a dense library's job.
    let feature = |node: usize, input: usize| ((node * INPUTS + input) as f32).sin();
    let weight = |input: usize, output: usize| ((input * OUTPUTS + output) as f32).cos();
    let mix = |node, output| (0..INPUTS).map(|k| feature(node, k) * weight(k, output)).sum();
    let mixed: Vec<f32> = (0..NODES * OUTPUTS).map(|i| mix(i / OUTPUTS, i % OUTPUTS)).collect();

    let (mut hidden, layout) = (vec![0.0; mixed.len()], DenseLayout::row_major(NODES, OUTPUTS));
    let (x, mut y) = (DenseRef::new(&mixed, layout)?, DenseMut::new(&mut hidden, layout)?);
    plan.multiply(Product::new(&x, &mut y).with_activation(Activation::Relu))?;
    println!("node 0 becomes {:.3?} on {}", &hidden[..4], plan.decision());

    let mut sums = vec![0.0_f32; hidden.len()];
    for (to, from, share) in adjacency.triplets() {
        (0..OUTPUTS).for_each(|k| sums[to * OUTPUTS + k] += share * mixed[from * OUTPUTS + k]);
    }
    assert!(hidden.iter().zip(&sums).all(|(found, sum)| (found - sum.max(0.0)).abs() < 1e-5));
    Ok(())
}
