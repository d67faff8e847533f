//! A product of two sparse matrices, planned once for their patterns.

use std::fmt;
use std::sync::Arc;

use sparse_cpu::spgemm::{Census, Numeric};
use sparse_format::assembly::Given;
use sparse_format::backend::check_vector;
use sparse_format::{Csr, CsrPattern, Field};
use tile_layout::{AsDense, AsDenseMut, DenseRef};

use crate::matrix::value_order;
use crate::workspace::Spares;
use crate::{Backend, Cpu, Error, IntoMatrix, Result, Target};

/// The product `A B` of two sparse matrices whose patterns stay while their values change.
///
/// Making it finds the product's pattern, on the CPU. Each product then costs only the arithmetic, on
/// either back end. Like a [`Plan`](crate::Plan), it runs through `&self` and gives the same bits
/// every time.
///
/// ```
/// use sparse_dispatch::{Cpu, Csr, SparsePlan};
///
/// let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
/// let plan = SparsePlan::new(&Cpu::new(), &a, a.view().transposed())?;
/// println!("{}", plan.decision());
///
/// let mut c = plan.zeros()?;
/// plan.multiply(a.values(), &[1.0, 1.0, 1.0], c.values_mut())?;
/// assert_eq!(c.to_dense()?, [3.0, 2.0, 3.0, 3.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct SparsePlan<T: Field, B: Backend = Cpu> {
    backend: B,
    numeric: B::Numeric<T>,
    pattern: Arc<CsrPattern>,
    factors: [Factor<B>; 2],
    decision: SparseDecision,
    spares: Spares<(B::Scratch, Sorted<T, B>)>,
}

/// Room for the factors' sorted values, where they need any.
type Sorted<T, B> = [<B as Backend>::Buffer<T>; 2];

/// How the values of A or of B come.
struct Factor<B: Backend> {
    count: usize,
    /// The way to the sorted order, and the number of entries there, unless they are in it.
    sorting: Option<(B::ValueMap, usize)>,
}

impl<B: Backend> Factor<B> {
    fn new<T: Field>(backend: &B, matrix: impl IntoMatrix<T>) -> Result<(Self, CsrPattern)> {
        let Given { matrix, order } = matrix.into_given(true)?;
        let pattern = matrix.to_csr()?.pattern().try_clone()?;
        let factor = match value_order(matrix.format(), order) {
            Err(format) => return Err(Error::AmbiguousPackedOrder { format }),
            Ok(Some(map)) => {
                Self { count: map.count, sorting: Some((backend.value_map(&map)?, pattern.nnz())) }
            }
            Ok(None) => Self { count: pattern.nnz(), sorting: None },
        };
        Ok((factor, pattern))
    }

    fn sorted<'a, T: Field>(
        &self,
        backend: &B,
        values: DenseRef<'a, T, B::Space>,
        room: &'a mut B::Buffer<T>,
    ) -> Result<DenseRef<'a, T, B::Space>> {
        let Some((map, _)) = &self.sorting else { return Ok(values) };
        backend.gather(values, map, room)?;
        Ok((*room).as_dense())
    }
}

impl<T: Field, B: Backend> SparsePlan<T, B> {
    /// Keeps the patterns of A and B, and none of their values.
    ///
    /// # Errors
    /// As for [`multiply_sparse`](crate::multiply_sparse). Also for a matrix in blocks or packed,
    /// whose values have two likely orders.
    pub fn new(backend: &B, a: impl IntoMatrix<T>, b: impl IntoMatrix<T>) -> Result<Self> {
        Self::with_expected_runs(backend, a, b, usize::MAX)
    }

    /// As [`SparsePlan::new`], for about this many products. A plan for few takes less time and memory.
    ///
    /// # Errors
    /// As for that.
    pub fn with_expected_runs(
        backend: &B,
        a: impl IntoMatrix<T>,
        b: impl IntoMatrix<T>,
        runs: usize,
    ) -> Result<Self> {
        let ((a, a_pattern), (b, b_pattern)) = (Factor::new(backend, a)?, Factor::new(backend, b)?);
        let b_entries = b_pattern.nnz();
        let is_on_gpu = !matches!(backend.target(), Target::Cpu { .. });
        let (patterns, runs_on_cpu) = ([a_pattern, b_pattern], if is_on_gpu { 0 } else { runs });
        let (numeric, census) =
            Numeric::new(&backend.host(), patterns, size_of::<T>(), runs_on_cpu)?;
        Ok(Self {
            backend: backend.clone(),
            pattern: Arc::clone(numeric.patterns().1),
            numeric: backend.numeric(numeric)?,
            factors: [a, b],
            decision: SparseDecision { census, b_entries, is_on_gpu },
            spares: Spares::new(None, |(scratch, _)| B::scratch_footprint(scratch)),
        })
    }

    /// Where the product has entries.
    pub fn pattern(&self) -> &CsrPattern {
        &self.pattern
    }

    /// A matrix of that pattern, on the host, to take the product's values.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn zeros(&self) -> Result<Csr<T>> {
        let values = self.backend.host().zeros(self.pattern.nnz())?;
        Ok(Csr::from_pattern(self.pattern.try_clone()?, values)?)
    }

    /// The matrix with these values, for a plan that is needed no longer. Its pattern is not copied.
    ///
    /// # Errors
    /// If there is not one value for each entry.
    pub fn into_csr(self, values: Vec<T>) -> Result<Csr<T>> {
        drop(self.numeric);
        Ok(Csr::from_pattern(Arc::unwrap_or_clone(self.pattern), values)?)
    }

    /// What was chosen, and why.
    pub fn decision(&self) -> &SparseDecision {
        &self.decision
    }

    /// Writes the product's values, by row and then by column. Those of A and B are each in the order
    /// of the array that made the matrix, and duplicates add up.
    ///
    /// After the first call it allocates nothing. On CUDA it returns once the work is queued.
    ///
    /// # Errors
    /// If a vector does not have one value for each entry, memory runs out, or the device fails.
    pub fn multiply(
        &self,
        a: &(impl AsDense<T, B::Space> + ?Sized),
        b: &(impl AsDense<T, B::Space> + ?Sized),
        product: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        let (a, b, product) = (a.as_dense(), b.as_dense(), product.as_dense_mut());
        let (backend, [a_factor, b_factor]) = (&self.backend, &self.factors);
        check_vector("values of A", a_factor.count, a.layout())?;
        check_vector("values of B", b_factor.count, b.layout())?;
        check_vector("values of the product", self.pattern.nnz(), product.layout())?;
        let room =
            |factor: &Factor<B>| backend.zeros(factor.sorting.as_ref().map_or(0, |(_, nnz)| *nnz));
        let make = |_: &_| {
            Ok((backend.numeric_scratch(&self.numeric)?, [room(a_factor)?, room(b_factor)?]))
        };
        self.spares.lend(
            |_| true,
            (product, [0; 2]),
            make,
            |product, (scratch, [a_room, b_room])| {
                let factors =
                    [a_factor.sorted(backend, a, a_room)?, b_factor.sorted(backend, b, b_room)?];
                backend.refill(&self.numeric, factors, product, scratch)
            },
        )
    }
}

impl<T: Field, B: Backend> fmt::Debug for SparsePlan<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("SparsePlan").field("shape", &self.pattern.shape()))
            .field("decision", &self.decision)
            .finish_non_exhaustive()
    }
}

/// How a sparse product's rows are gathered, and why. Its `Display` says that in a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparseDecision {
    census: Census,
    b_entries: usize,
    is_on_gpu: bool,
}

impl SparseDecision {
    /// The number of terms in one product.
    pub fn multiplications(&self) -> u64 {
        self.census.multiplications
    }
}

impl fmt::Display for SparseDecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Census { ranked_rows: short, bitmap_rows: long, repeated_rows, words, .. } =
            self.census;
        let (list, bitmap) =
            ("a list, which is sorted by comparing", "a bitmap, which comes out sorted");
        match (words, short, long) {
            (_, 0, 0) => return f.write_str("no entry of A meets one of B"),
            (Some(words), ..) => write!(
                f,
                "B's columns lie close together, {:.1} to a word of 64, so every row's are marked by the word in {bitmap}",
                self.b_entries as f64 / words as f64
            ),
            (None, _, 0) => write!(f, "every row is short, so its columns go in {list}"),
            (None, 0, _) => write!(f, "every row is long, so its columns go in {bitmap}"),
            _ => write!(
                f,
                "the columns of short rows ({short}) go in {list}, and those of long rows ({long}) in {bitmap}"
            ),
        }?;
        if repeated_rows > 0 {
            write!(
                f,
                "; rows that repeat the columns of the row above ({repeated_rows}) copy them"
            )?;
        }
        f.write_str(match self.is_on_gpu {
            true => "; the GPU then sums each stretch of a row in shared memory",
            false if self.census.has_slots => "; the plan keeps the entry that each term goes to",
            false => "; the terms are summed in a dense row",
        })
    }
}
