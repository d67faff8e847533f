//! Errors, and how every rank learns of one rank's.

use std::fmt::Display;

use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

/// Why a collective call failed. Every rank gets the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// Some ranks failed. This is the first of them.
    #[error("on rank {rank}: {message}")]
    #[non_exhaustive]
    Rank { rank: usize, message: String },
    /// The ranks made different calls.
    #[error("the ranks disagree on {what}")]
    #[non_exhaustive]
    Mismatch { what: String },
}

/// Returns each rank's own value if all succeeded, and otherwise the first rank's error on all.
///
/// Pass it the result of any step of your own that could fail on some ranks only. A rank that left alone
/// would keep the others waiting for ever.
///
/// # Errors
/// If `result` is an error on any rank.
pub fn agree<R, E: Display>(ranks: &impl Communicator, result: Result<R, E>) -> Result<R, Error> {
    agree_on(ranks, result, [])
}

/// The same, and checks that all ranks give the same numbers, each of which has a name.
pub(crate) fn agree_on<R, E: Display, const N: usize>(
    ranks: &impl Communicator,
    result: Result<R, E>,
    shared: [(&str, usize); N],
) -> Result<R, Error> {
    // One reduction finds the first rank that failed, and each number's least and greatest.
    let (mut own, mut least) = ([u64::MAX; 8], [0; 8]);
    own[0] = if result.is_err() { ranks.rank() as u64 } else { u64::MAX };
    for (pair, (_, number)) in own[1..].chunks_exact_mut(2).zip(shared) {
        pair.copy_from_slice(&[number as u64, !number as u64]);
    }
    // Some libraries compare unsigned numbers as if they had signs.
    let own = own.map(|word| (word ^ 1 << 63) as i64);
    ranks.all_reduce_into(&own[..=2 * N], &mut least[..=2 * N], SystemOperation::min());
    let least = least.map(|word: i64| word as u64 ^ 1 << 63);

    if least[0] != u64::MAX {
        let mut message = result.err().map_or(Vec::new(), |error| error.to_string().into_bytes());
        let (root, mut len) = (ranks.process_at_rank(least[0] as i32), message.len());
        root.broadcast_into(&mut len);
        message.resize(len, 0);
        // Open MPI takes the address of an empty vector for `MPI_IN_PLACE`.
        if len > 0 {
            root.broadcast_into(&mut message[..]);
        }
        let message = String::from_utf8_lossy(&message).into_owned();
        return Err(Error::Rank { rank: least[0] as usize, message });
    }
    match least[1..].chunks_exact(2).zip(shared).find(|(pair, _)| pair[0] != !pair[1]) {
        Some((_, (what, _))) => Err(Error::Mismatch { what: what.into() }),
        None => Ok(result.ok().expect("no rank failed")),
    }
}
