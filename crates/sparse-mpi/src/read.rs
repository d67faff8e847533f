//! Divides a file's rows among the ranks.

use mpi::traits::{Communicator, Root};
use sparse_dispatch::{Csr, Element};
use sparse_io::Source;

use crate::{Error, agree};

/// This rank's rows of a file or a generator, with global column numbers. The ranks get adjacent rows in
/// their own order, and nearly equal numbers of entries.
///
/// Each rank reads through the file and keeps only its own entries, so all must be able to open it.
///
/// # Errors
/// If [`Source::read_rows`] fails on any rank.
pub fn read_rows<T: Element>(ranks: &impl Communicator, source: &Source) -> Result<Csr<T>, Error> {
    let (rank, count) = (ranks.rank() as usize, ranks.size() as usize);
    let parts = if rank == 0 { source.divide_rows(count) } else { Ok(Vec::new()) };
    let mut edges = vec![0; count + 1];
    for (edge, rows) in edges[1..].iter_mut().zip(agree(ranks, parts)?) {
        *edge = rows.end;
    }
    ranks.process_at_rank(0).broadcast_into(&mut edges[..]);
    agree(ranks, source.read_rows(edges[rank]..edges[rank + 1]))
}
