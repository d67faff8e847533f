//! Tests that run on a GPU or on the emulator.

mod aggregate;
mod bitmap;
mod case;
mod controls;
mod cust;
mod footprint;
mod memory;
mod problem;
mod products;
mod two_four;
mod values;
mod wgmma;
mod wide;
