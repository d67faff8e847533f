//! The exported driver functions. Each has the contract that `cuda.h` gives it, safety included.

pub mod contexts;
pub mod device;
pub mod graphs;
pub mod memory;
pub mod modules;
pub mod streams;
pub mod tensor_maps;

use std::mem::MaybeUninit;

use crate::failure::{Result, Status};

/// Where a call writes its answer.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

fn answer<T>(out: Out<T>, value: T) -> Result {
    out.ok_or_else(|| Status::InvalidValue.because("the result pointer is null"))?.write(value);
    Ok(())
}
