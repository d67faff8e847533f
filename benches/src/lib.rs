//! What the benchmarks share: their inputs, their clocks, the hardware's limits and the chart.

pub mod chart;
pub mod escape;
pub mod inputs;
pub mod layers;
pub mod limit;
pub mod machine;
pub mod pages;
mod probes;
pub mod rotation;
pub mod timing;
