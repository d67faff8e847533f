//! Tests that run on a GPU or on the emulator.

mod case;
mod hopper;
mod memory;
mod problem;
mod products;
mod two_four;
mod wide;
