//! A rank's share of a matrix, planned once.

mod run;

use std::ops::Range;

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use sparse_dispatch::sparse_format::backend::{Compressed, zeroed};
use sparse_dispatch::{Cpu, CsrRef, Decision, Field, Plan, PlanOptions, Shape};

use self::run::Buffers;
use crate::error::agree_on;
use crate::exchange::{Neighbours, exchange};
use crate::host::share_of_cores;
use crate::split::Split;
use crate::{Error, Staging, agree};

/// One rank's rows of a matrix, and what it must exchange with the others to multiply.
///
/// A product gives the same bits on every run, for the same division of rows and the same back ends.
/// The plan must be dropped before MPI's `Universe` is.
pub struct DistributedPlan<T: Field, B: Staging = Cpu> {
    /// A duplicate, so that the caller's messages cannot meet ours.
    ranks: SimpleCommunicator,
    backend: B,
    shape: Shape,
    rows: Range<usize>,
    columns: Range<usize>,
    /// The entries in this rank's own columns.
    local: Plan<T, B>,
    /// The others, from the halo to the rows of `boundary`.
    remote: Plan<T, B>,
    boundary: B::Selection<T>,
    /// The rows of X that other ranks need, in the order of `borrowers`.
    lent: B::Selection<T>,
    borrowers: Neighbours,
    /// The ranks whose rows of X make the halo.
    lenders: Neighbours,
    /// For each of the caller's values, whether `remote` has it. It is kept if they may change.
    is_remote: Option<Vec<bool>>,
    all_on_hosts: bool,
    buffers: Option<Buffers<T, B>>,
}

/// What one rank exchanges for `y = A x`. It grows with the width, and a transposed product reverses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Traffic {
    pub sent_bytes: usize,
    pub sent_messages: usize,
    pub received_bytes: usize,
    pub received_messages: usize,
}

impl<T: Field, B: Staging> DistributedPlan<T, B> {
    /// Takes each rank's rows, with global column numbers. Rank 0 has the first rows, and any may have none.
    ///
    /// The rows of X are divided as those of a square matrix are, and otherwise evenly. A `Cpu` uses no
    /// more threads than this rank's share of the cores. A format, a kernel, tuning or a decision in
    /// `options` applies to the entries in the rank's own columns.
    ///
    /// # Errors
    /// If on any rank a column is out of range, [`Plan::new`] fails, or `options` transposes the matrix.
    /// Also if the ranks disagree on the number of columns or the element type.
    pub fn new(
        ranks: &impl Communicator,
        backend: &B,
        rows: CsrRef<'_, T>,
        options: PlanOptions,
    ) -> Result<Self, Error> {
        let (row_edges, cols) = (edges(ranks, rows.shape().rows()), rows.shape().cols());
        let (rank, count) = (ranks.rank() as usize, ranks.size() as usize);
        let own_columns = match row_edges[count] == cols {
            true => rows.shape().rows(),
            false => cols * (rank + 1) / count - cols * rank / count,
        };
        Self::with_columns(ranks, backend, rows, own_columns, options)
    }

    /// [`new`](Self::new), where each rank says how many rows of X it holds.
    ///
    /// # Errors
    /// As for `new`, and if those do not add up to the matrix's columns.
    pub fn with_columns(
        ranks: &impl Communicator,
        backend: &B,
        rows: CsrRef<'_, T>,
        own_columns: usize,
        options: PlanOptions,
    ) -> Result<Self, Error> {
        let (ranks, cols) = (ranks.duplicate(), rows.shape().cols());
        let usage = options.only_usage().ok_or(
            "a distributed plan cannot take the option `transpose`; call `multiply_transposed`",
        );
        let shared = [("the number of columns", cols), ("the element type", T::DTYPE as usize)];
        let usage = agree_on(&ranks, usage, shared)?;
        let [row_edges, column_edges] =
            [rows.shape().rows(), own_columns].map(|own| edges(&ranks, own));
        let (rank, count) = (ranks.rank() as usize, ranks.size() as usize);
        if column_edges[count] != cols {
            let held = column_edges[count];
            let what =
                format!("X: they hold {held} rows in all, but the matrix has {cols} columns");
            return Err(Error::Mismatch { what });
        }

        let columns = column_edges[rank]..column_edges[rank + 1];
        let Split { local, remote, boundary, halo, is_remote } =
            agree(&ranks, Split::new(Compressed::from(rows), columns.clone()))?;
        let before = |edge: usize| halo.partition_point(|&col| (col as usize) < edge);
        let borrowed =
            Vec::from_iter(column_edges.windows(2).map(|own| before(own[1]) - before(own[0])));
        let mut lent = vec![0; count];
        ranks.all_to_all_into(&borrowed[..], &mut lent[..]);
        let (lenders, borrowers) = (Neighbours::new(&borrowed), Neighbours::new(&lent));
        let mut lent = agree(&ranks, zeroed::<u32>(borrowers.rows()))?;
        exchange(&ranks, 1, (&lenders, &halo), (&borrowers, &mut lent), || ());
        lent.iter_mut().for_each(|col| *col -= columns.start as u32);

        let all_on_hosts = edges(&ranks, usize::from(B::IS_HOST))[count] == count;
        let (cores, changes) = (share_of_cores(&ranks), options.has_changing_values());
        let make = || -> sparse_dispatch::Result<_> {
            let backend = backend.on_cores(cores)?;
            Ok((
                Plan::new(&backend, local.view()?, options)?,
                Plan::new(&backend, remote.view()?, usage.clone().changing_values(changes))?,
                backend.select::<T>(boundary, rows.shape().rows(), &usage)?,
                backend.select::<T>(lent, own_columns, &usage)?,
                backend,
            ))
        };
        let (local, remote, boundary, lent, backend) = agree(&ranks, make())?;
        Ok(Self {
            ranks,
            backend,
            shape: Shape::new(row_edges[count], cols),
            rows: row_edges[rank]..row_edges[rank + 1],
            columns,
            local,
            remote,
            boundary,
            lent,
            borrowers,
            lenders,
            is_remote: changes.then_some(is_remote),
            all_on_hosts,
            buffers: None,
        })
    }

    /// The shape of the whole matrix.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The rows of the matrix, and so of Y, that this rank holds.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// The columns of the matrix whose rows of X this rank holds.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// The back end that it runs on. A `Cpu` has this rank's share of the threads.
    pub fn backend(&self) -> &B {
        &self.backend
    }

    /// What was chosen for the entries in this rank's own columns, and why.
    pub fn decision(&self) -> &Decision {
        self.local.decision()
    }

    /// What this rank sends and receives.
    pub fn traffic(&self) -> Traffic {
        Traffic {
            sent_bytes: self.borrowers.rows() * size_of::<T>(),
            sent_messages: self.borrowers.count(),
            received_bytes: self.lenders.rows() * size_of::<T>(),
            received_messages: self.lenders.count(),
        }
    }

    /// Takes new values from the host, in the order of the array that this rank made the plan from.
    ///
    /// # Errors
    /// If on any rank the plan was made without [`changing_values`](PlanOptions::changing_values), the
    /// length is wrong or memory runs out. No rank's plan is then changed.
    pub fn set_values(&mut self, values: &[T]) -> Result<(), Error> {
        let divide = || -> Result<_, Box<dyn std::error::Error>> {
            let flags = (self.is_remote.as_ref())
                .ok_or("a distributed plan takes new values only if made with `changing_values`")?;
            let (needed, given) = (flags.len(), values.len());
            if needed != given {
                return Err(format!("it has {needed} entries, but got {given} values").into());
            }
            let part = |is_remote: bool| {
                let own = values.iter().zip(flags).filter(|own| *own.1 == is_remote);
                let mut part = zeroed(own.clone().count())?;
                part.iter_mut().zip(own).for_each(|(slot, own)| *slot = *own.0);
                self.backend.upload(&part)
            };
            Ok((part(false)?, part(true)?))
        };
        let (local, remote) = agree_on(&self.ranks, divide(), run::call(run::NEW_VALUES, 0))?;
        let result = self.local.set_values(&local).and_then(|()| self.remote.set_values(&remote));
        agree(&self.ranks, result)
    }
}

impl<T: Field, B: Staging> std::fmt::Debug for DistributedPlan<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("DistributedPlan").field("shape", &self.shape).field("rows", &self.rows))
            .finish_non_exhaustive()
    }
}

/// Where each rank's items start, and then where the last one's end.
fn edges(ranks: &impl Communicator, own: usize) -> Vec<usize> {
    let mut edges = vec![0; ranks.size() as usize + 1];
    ranks.all_gather_into(&own, &mut edges[1..]);
    edges.iter_mut().fold(0_usize, |start, count| {
        *count = start.saturating_add(*count);
        *count
    });
    edges
}
