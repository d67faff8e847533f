//! Tests that run on a GPU or on the emulator.

mod case;
mod cust;
mod memory;
mod problem;
mod products;
mod two_four;
mod wgmma;
mod wide;
