//! What can go wrong on the CPU.

use sparse_format::{FormatError, KernelError, OperandError};

/// Why work on the CPU was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CpuError {
    /// Never a lack of memory, which is [`OutOfMemory`](Self::OutOfMemory).
    #[error(transparent)]
    Format(FormatError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Operand(#[from] OperandError),
    #[error("could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("the number of threads must be from 1 to {limit}, not {threads}")]
    #[non_exhaustive]
    Threads { threads: usize, limit: usize },
    #[error("unknown instruction set {name:?}; the choices are {}", choices.join(", "))]
    #[non_exhaustive]
    InstructionSet { name: String, choices: Vec<&'static str> },
}

impl From<FormatError> for CpuError {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::OutOfMemory { bytes, .. } => Self::OutOfMemory { bytes },
            other => Self::Format(other),
        }
    }
}
