//! Multiplies a sparse matrix whose rows are divided among MPI ranks. It needs the `mpi` feature.
//!
//! ```
//! use sparse_dispatch::{Cpu, PlanOptions};
//! use sparse_mpi::{DistributedPlan, agree, mpi, read_rows};
//!
//! let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
//! let world = universe.world();
//! let source = agree(&world, sparse_io::Source::new("poisson2d:100"))?;
//! let own = read_rows::<f64>(&world, &source)?;
//! let mut plan = DistributedPlan::new(&world, &Cpu::new(), own.view(), PlanOptions::new())?;
//!
//! let (x, mut y) = (vec![1.0; plan.columns().len()], vec![0.0; plan.rows().len()]);
//! plan.spmv(&x, &mut y)?;
//! # assert_eq!(y.iter().sum::<f64>(), 400.0);
//! # Ok::<(), sparse_mpi::Error>(())
//! ```
//!
//! Every call that takes a communicator, or a plan by `&mut`, is collective: all ranks make it, in the
//! same order. If it fails on one rank, it returns the same [`Error`] on all of them.

#![cfg(feature = "mpi")]
#![forbid(unsafe_code)]

mod error;
mod exchange;
mod host;
mod plan;
mod read;
mod split;
mod staging;

pub use error::{Error, agree};
pub use host::rank_on_host;
pub use mpi;
pub use plan::{DistributedPlan, Traffic};
pub use read::read_rows;
pub use staging::Staging;
