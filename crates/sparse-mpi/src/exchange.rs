//! Messages between neighbouring ranks.

use bytemuck::Pod;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

/// MPI counts a message's bytes in an `i32`.
const MESSAGE_BYTES: usize = 1 << 30;

/// Some ranks, in order, and how many adjacent rows of a buffer belong to each.
pub(crate) struct Neighbours(Vec<(i32, usize)>);

impl Neighbours {
    /// Takes a count for every rank.
    pub fn new(counts: &[usize]) -> Self {
        Self((0..).zip(counts.iter().copied()).filter(|&(_, count)| count > 0).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn rows(&self) -> usize {
        self.0.iter().map(|&(_, rows)| rows).sum()
    }
}

/// Sends and receives rows of so many elements, and does other work meanwhile.
pub(crate) fn exchange<T: Pod, R>(
    ranks: &SimpleCommunicator,
    width: usize,
    (targets, outgoing): (&Neighbours, &[T]),
    (sources, incoming): (&Neighbours, &mut [T]),
    meanwhile: impl FnOnce() -> R,
) -> R {
    let row_bytes = width * size_of::<T>();
    let mut outgoing: &[u8] = bytemuck::cast_slice(outgoing);
    let mut incoming: &mut [u8] = bytemuck::cast_slice_mut(incoming);
    mpi::request::scope(|scope| {
        let mut requests = Vec::with_capacity(sources.count() + targets.count());
        for &(rank, rows) in &sources.0 {
            let own = incoming.split_off_mut(..rows * row_bytes).expect("it holds all their rows");
            requests.extend(
                own.chunks_mut(MESSAGE_BYTES).map(|message| {
                    ranks.process_at_rank(rank).immediate_receive_into(scope, message)
                }),
            );
        }
        for &(rank, rows) in &targets.0 {
            let own = outgoing.split_off(..rows * row_bytes).expect("it holds all their rows");
            requests.extend(
                own.chunks(MESSAGE_BYTES)
                    .map(|message| ranks.process_at_rank(rank).immediate_send(scope, message)),
            );
        }
        let result = meanwhile();
        requests.into_iter().for_each(|request| request.wait_without_status());
        result
    })
}
