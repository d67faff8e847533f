//! Cuts a stream into chunks of whole lines.

use std::io::{BufRead, Read};

use super::CHUNK_BYTES;
use crate::Fault;
use crate::limits::reserve;

/// Consecutive chunks, each of which ends with a line feed.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) texts: Vec<Vec<u8>>,
    /// Why nothing follows these chunks, if nothing does.
    pub(super) end: Option<Result<(), Fault>>,
}

pub(super) struct Chunks<'a> {
    text: &'a mut (dyn BufRead + Send),
    unfinished_line: Vec<u8>,
    has_ended: bool,
}

impl<'a> Chunks<'a> {
    pub(super) fn new(text: &'a mut (dyn BufRead + Send)) -> Self {
        Self { text, unfinished_line: Vec::new(), has_ended: false }
    }

    /// Reads the next batch into the buffers of an old one.
    pub(super) fn refill(&mut self, batch: &mut Batch) {
        if self.has_ended {
            return;
        }
        // Several chunks a thread even out the work; the cap bounds the memory.
        batch.texts.resize_with((4 * rayon::current_num_threads()).min(64), Vec::new);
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
