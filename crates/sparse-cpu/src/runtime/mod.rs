//! What the families of kernels share: threads, memory, staging of operands, and the epilogue.

pub(crate) mod by_column;
pub(crate) mod columns;
pub(crate) mod entries;
pub(crate) mod epilogue;
pub(crate) mod finite;
pub(crate) mod memory;
pub(crate) mod partition;
pub(crate) mod pool;
pub(crate) mod runs;
pub(crate) mod scatter;
pub(crate) mod scratch;
pub(crate) mod slots;
pub(crate) mod strips;
pub(crate) mod vector_output;
pub(crate) mod widen;
