//! Ends the command with an error, not an abort, when memory runs out.
//!
//! The library asks for large blocks in a way that may fail, and reports or works round a refusal.
//! Small blocks are asked for everywhere, and Rust aborts if one is refused.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

/// Above any buffer that does not grow with the job.
const SMALL_BYTES: usize = 16 << 20;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn granted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() && bytes <= SMALL_BYTES {
        // Neither call allocates. An unfinished output has no name yet, so it vanishes.
        _ = io::stderr().write_all(b"error: the process ran out of memory\n");
        std::process::exit(1);
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller vouches for the layout.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: our caller vouches for the new size, and that we gave this block for this layout.
        granted(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: our caller vouches that we gave this block for this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
