//! What is said of a triangular solve.

use std::fmt;

/// How a back end shares out the rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// `gain` is what threads were predicted to give, if there was work for two.
    Cpu { threads: usize, offered: usize, gain: Option<f64> },
    #[cfg(feature = "cuda")]
    Cuda { launches: usize },
}

/// How a triangular solve shares out its rows, and why. Its `Display` says that in a sentence.
#[derive(Clone, Debug, PartialEq)]
pub struct TriangularDecision {
    pub(super) rows: usize,
    pub(super) levels: usize,
    pub(super) schedule: Schedule,
}

impl TriangularDecision {
    /// The number of rows in the longest chain of which each waits for the one before.
    pub fn levels(&self) -> usize {
        self.levels
    }

    /// How many of the CPU's threads share a solve. A GPU gives none.
    pub fn threads(&self) -> Option<usize> {
        match self.schedule {
            Schedule::Cpu { threads, .. } => Some(threads),
            #[cfg(feature = "cuda")]
            Schedule::Cuda { .. } => None,
        }
    }
}

impl fmt::Display for TriangularDecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, levels, schedule } = *self;
        let graph = match levels {
            0 | 1 => "no row waits for another".to_owned(),
            _ => format!(
                "the rows form {levels} levels, of {:.1} on average",
                rows as f64 / levels as f64
            ),
        };
        match schedule {
            Schedule::Cpu { offered: 1, .. } => {
                write!(f, "serial: {graph}, and one thread was offered")
            }
            Schedule::Cpu { gain: None, .. } => {
                write!(f, "serial: {graph}, and there is too little work for two threads")
            }
            Schedule::Cpu { threads: 1, gain: Some(gain), .. } => write!(
                f,
                "serial: {graph}, so threads would mostly wait, and give {gain:.2} times the speed"
            ),
            Schedule::Cpu { threads, gain: Some(gain), .. } => write!(
                f,
                "by levels on {threads} threads: {graph}, which should give {gain:.2} times the speed of one"
            ),
            #[cfg(feature = "cuda")]
            Schedule::Cuda { launches } => write!(
                f,
                "by levels: {graph}; each wide one has a launch, and narrow ones share a block, for {launches} in all"
            ),
        }
    }
}
