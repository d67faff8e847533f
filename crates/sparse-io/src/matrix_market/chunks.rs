//! Cuts a stream into chunks of whole lines, and parses them in parallel.

use std::io::Read;

use rayon::prelude::*;

use super::CHUNK_BYTES;
use crate::Fault;
use crate::compression::Stream;
use crate::limits::reserve;
use crate::threads::{in_pool, thread_count};

/// Parses one batch of chunks while the next is read. `accept` gets each chunk and its result in
/// file order, and adds to `line` the lines read, up to the one at fault.
pub(crate) fn parse_chunks<R: Send>(
    text: &mut Stream<'_>,
    line: &mut u64,
    parse: impl Fn(&[u8]) -> R + Sync,
    mut accept: impl FnMut(&[u8], R, &mut u64) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut chunks = Chunks::new(text);
    let (mut batch, mut next) = (Batch::default(), Batch::default());
    chunks.refill(&mut batch);
    loop {
        let ((), parsed): (_, Vec<_>) = in_pool(|| {
            rayon::join(
                || chunks.refill(&mut next),
                || batch.texts.par_iter().map(|text| parse(text)).collect(),
            )
        });
        for (text, result) in batch.texts.iter().zip(parsed) {
            accept(text, result, line)?;
        }
        match batch.end.take() {
            None => std::mem::swap(&mut batch, &mut next),
            Some(end) => return end.inspect_err(|_| *line += 1),
        }
    }
}

/// Consecutive chunks, each of which ends with a line feed.
#[derive(Default)]
struct Batch {
    texts: Vec<Vec<u8>>,
    /// Why nothing follows these chunks, if nothing does.
    end: Option<Result<(), Fault>>,
}

struct Chunks<'a> {
    text: &'a mut Stream<'a>,
    unfinished_line: Vec<u8>,
    has_ended: bool,
}

impl<'a> Chunks<'a> {
    fn new(text: &'a mut Stream<'a>) -> Self {
        Self { text, unfinished_line: Vec::new(), has_ended: false }
    }

    /// Reads the next batch into the buffers of an old one.
    fn refill(&mut self, batch: &mut Batch) {
        if self.has_ended {
            return;
        }
        // Several chunks a thread even out the work; the cap bounds the memory.
        batch.texts.resize_with((4 * thread_count()).min(64), Vec::new);
        for index in 0..batch.texts.len() {
            batch.end = match self.read_chunk(&mut batch.texts[index]) {
                Ok(true) => continue,
                Ok(false) => Some(Ok(())),
                Err(fault) => Some(Err(fault)),
            };
            batch.texts.truncate(index + 1);
            self.has_ended = true;
            return;
        }
    }

    /// Says whether more may follow. Even on failure, `chunk` holds the whole lines before it.
    fn read_chunk(&mut self, chunk: &mut Vec<u8>) -> Result<bool, Fault> {
        chunk.clear();
        reserve(chunk, CHUNK_BYTES)?;
        chunk.append(&mut self.unfinished_line);
        let outcome = self.text.take((CHUNK_BYTES - chunk.len()) as u64).read_to_end(chunk);
        if outcome.is_ok() && chunk.len() < CHUNK_BYTES {
            if chunk.last().is_some_and(|&last| last != b'\n') {
                chunk.push(b'\n');
            }
            return Ok(false);
        }
        let whole = memchr::memrchr(b'\n', chunk).map_or(0, |last| last + 1);
        self.unfinished_line.extend(chunk.drain(whole..));
        outcome?;
        if whole == 0 { Err(Fault::LineTooLong { limit: CHUNK_BYTES }) } else { Ok(true) }
    }
}
