//! Triangular solves, and the incomplete factorisations that give them their matrices.
//!
//! Layout   blocks of adjacent rows. A block's rows are sorted by level and then by length, into
//!          runs, so that neighbours do not wait for each other.
//! Threads  take blocks in turn, and each follows the block before it level by level.
//! Numerics a row takes its terms from the farthest to the nearest, and then divides by its diagonal.

mod factor;
mod schedule;
mod solve;

use sparse_format::backend::{PerType, Signature, Solve, Triangle};
use sparse_format::{CsrPattern, Element, Field, KernelError};
use tile_layout::Host;

pub use self::factor::{BadPivot, Factorisation};
use self::schedule::{Block, Schedule};
use crate::runtime::memory::{held, zeroed};
use crate::runtime::pool;
use crate::{Cpu, CpuError, Scratch};

type Result<T> = std::result::Result<T, CpuError>;

/// Threads must promise this gain, since their waits cost more on a busy machine.
const GAIN_FOR_THREADS: f64 = 1.2;

/// A triangle's pattern, in the order that its rows are solved.
pub struct Solver {
    cpu: Cpu,
    size: usize,
    nnz: usize,
    is_unit: bool,
    threads: usize,
    blocks: Vec<Block>,
    /// How many times faster threads were predicted to be, if it was worth asking.
    pub gain: Option<f64>,
}

impl Solver {
    /// Also says what each of its slots takes. Those of the diagonal come last.
    pub fn new(cpu: &Cpu, triangle: &Triangle<'_>, is_unit: bool) -> Result<(Self, Vec<u32>)> {
        let (size, nnz) = (triangle.pattern().shape().rows(), triangle.pattern().nnz());
        let serial = Schedule::serial(cpu, triangle)?;
        let shared = Schedule::shared(cpu, triangle)?;
        let gain = shared.as_ref().map(|shared| serial.nanoseconds() / shared.nanoseconds());
        let Schedule { threads, mut blocks } =
            shared.filter(|_| gain >= Some(GAIN_FOR_THREADS)).unwrap_or(serial);

        let mut slots = zeroed::<u32>(nnz + if is_unit { 0 } else { size })?;
        let (mut entries, mut diagonal) = slots.split_at_mut(nnz);
        let mut rising: Vec<_> = blocks.iter_mut().collect();
        rising.sort_by_key(|block| block.first_row);
        let mut parts = Vec::new();
        for block in rising {
            block.columns = zeroed(block.entries.len())?;
            let own =
                entries.split_off_mut(..block.entries.len()).expect("blocks share out the entries");
            parts.push((
                diagonal.split_off_mut(..block.rows.len()).unwrap_or_default(),
                own,
                block,
            ));
        }
        let packers = pool::threads_for(nnz + size, cpu.threads());
        pool::for_each(packers, parts.into_iter(), |(diagonal, own, block)| {
            block.pack(triangle, own, diagonal)
        });
        Ok((Self { cpu: cpu.clone(), size, nnz, is_unit, threads, blocks, gain }, slots))
    }

    /// How many threads share a solve.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// All that it has allocated.
    pub fn held_bytes(&self) -> usize {
        held(&self.blocks) + self.blocks.iter().map(Block::held_bytes).sum::<usize>()
    }

    /// Solves with the values of its slots.
    ///
    /// # Panics
    /// If there is not a value for each slot, or the scratch is too small.
    pub fn solve<T: Field>(
        &self,
        values: &[T],
        operands: Solve<'_, T, Host>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        operands.check(self.size)?;
        assert_eq!(values.len(), self.nnz + if self.is_unit { 0 } else { self.size });
        Operations::get().map(|own| (own.solve)(self, values, operands, scratch))
    }
}

/// The operations for one element type, which are thus compiled here and not in each program.
#[derive(Clone, Copy)]
#[allow(clippy::type_complexity)]
pub struct Operations<T> {
    solve: fn(&Solver, &[T], Solve<'_, T, Host>, &mut Scratch),
    /// Factorises in place. Each row of the pattern has its diagonal, and for Cholesky ends there.
    pub factorise: fn(Factorisation, &CsrPattern, &mut [T]) -> Result<Option<BadPivot>>,
}

impl<T: Field> Operations<T> {
    const ALL: Self = Self { solve: solve::solve, factorise: factor::factorise };

    /// Those of `T`, if they were compiled.
    pub fn get() -> Result<Self> {
        struct Table;
        impl Signature for Table {
            type For<T: Element, X: Element> = Operations<T>;
        }
        static TABLE: PerType<Table> = super::per_field!(Operations::ALL);
        Ok(TABLE.get::<T>().ok_or(KernelError::no_complex())?)
    }
}
