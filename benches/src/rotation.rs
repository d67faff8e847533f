//! Copies of a layer's weights that take turns, as a model's layers do, so that none stays cached.

use std::cell::Cell;
use std::rc::Rc;

use sparse_dispatch::{Cpu, Element, Matrix, Plan, PlanOptions, Result};

use crate::inputs::Operands;
use crate::machine::Machine;

/// Products this narrow are bound by reading the weights.
pub const NARROW: usize = 16;

/// How many copies of so many bytes have to take turns at this width.
pub fn copies(machine: &Machine, bytes: usize, width: usize) -> usize {
    match machine.last_level_cache_bytes {
        Some(cache) if width <= NARROW => (4 * cache).div_ceil(bytes),
        _ => 1,
    }
}

/// Hands out each of `copies` in turn. Its clones share the turn, so that none is handed what
/// another has just read.
pub fn rotate<'a, C>(copies: &'a [C]) -> impl Fn() -> &'a C + Clone {
    let next = Rc::new(Cell::new(0));
    move || &copies[next.replace((next.get() + 1) % copies.len())]
}

/// `first`, which was made from `a` and `options`, and as many more as have to take turns with it.
pub fn plans<T: Element>(
    machine: &Machine,
    first: Plan<T>,
    a: &Matrix<T>,
    options: &PlanOptions,
    operands: &Operands<T>,
) -> Result<Vec<Plan<T>>> {
    let count = copies(machine, operands.matrix_bytes(&first), operands.width());
    // A plan may read the matrix where it lies, so each gets its own.
    let another = |_| Plan::new(&Cpu::new(), a.with_values(a.values().to_vec())?, options.clone());
    [Ok(first)].into_iter().chain((1..count).map(another)).collect()
}
