//! Tests that run on a GPU or on the emulator.

mod hopper;
mod memory;
mod problem;
mod products;
mod wide;
