//! Incomplete factorisations, as preconditioners.

mod problem;

use sparse_cpu::triangular::Factorisation;
use sparse_format::backend::{Solve, check_vector, held};
use sparse_format::{Coo, Csr, Field, Shape};
use tile_layout::{AsDense, AsDenseMut};

use self::problem::Problem;
use crate::triangular::{operands, sorted};
use crate::{
    Backend, Cpu, Error, IntoMatrix, Result, TriangularDecision, TriangularOptions, TriangularPlan,
};

/// What is added to a matrix's diagonal before it is factorised, to keep its pivots from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Shift {
    /// Nothing.
    #[default]
    None,
    /// This, to every row: `A + shift I`. A row that had no diagonal entry gets one.
    Absolute(f64),
    /// This multiple of itself: `A + shift diag(A)`. That suits rows of very different sizes.
    Relative(f64),
}

/// An approximate inverse of a matrix, from factors that have its own pattern.
///
/// The factors are found on the CPU, and applied on either back end. With the `faer` feature, faer's
/// solvers take it.
///
/// ```
/// use sparse_dispatch::{Cpu, Csr, Preconditioner, Shift};
///
/// let a = Csr::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], vec![4.0, 2.0, 2.0, 5.0])?;
/// let mut m = Preconditioner::ic0(&Cpu::new(), a, Shift::None)?;
/// let mut x = [0.0; 2];
/// m.solve(&[8.0, 12.0], &mut x)?;
/// assert_eq!(x, [1.0, 2.0]);
///
/// m.refactor(&[16.0, 8.0, 8.0, 20.0], Shift::None)?;
/// assert_eq!(m.factors()?[0].values(), [4.0, 2.0, 4.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct Preconditioner<T: Field, B: Backend = Cpu> {
    backend: B,
    problem: Problem,
    /// In the order of the problem's pattern.
    factors: Vec<T>,
    lower: TriangularPlan<T, B>,
    /// Cholesky's is the adjoint of the lower.
    upper: Option<TriangularPlan<T, B>>,
}

impl<T: Field, B: Backend> Preconditioner<T, B> {
    /// ILU(0): `L U` equals the matrix wherever that has an entry. There is no pivoting.
    ///
    /// # Errors
    /// If the matrix is not square, or memory runs out. A pivot that is missing, zero or not finite
    /// is [an error](Error::Pivot) that names its row, and a shift with which there is none.
    pub fn ilu0(backend: &B, matrix: impl IntoMatrix<T>, shift: Shift) -> Result<Self> {
        let (csr, order) = sorted(matrix)?;
        Self::new(
            backend,
            Problem::new(Factorisation::Lu, csr.pattern(), order)?,
            csr.values(),
            shift,
        )
    }

    /// IC(0): the same with `L Lᴴ`, for a matrix that is Hermitian and positive definite. Give the
    /// whole of it, or either triangle.
    ///
    /// # Errors
    /// As for [`ilu0`](Self::ilu0). Also for a negative pivot, or triangles that differ by more than
    /// rounding.
    pub fn ic0(backend: &B, matrix: impl IntoMatrix<T>, shift: Shift) -> Result<Self> {
        let (csr, order) = sorted(matrix)?;
        Self::new(
            backend,
            Problem::new(Factorisation::Cholesky, csr.pattern(), order)?,
            csr.values(),
            shift,
        )
    }

    fn new(backend: &B, problem: Problem, values: &[T], shift: Shift) -> Result<Self> {
        let both =
            Csr::from_pattern(problem.pattern.try_clone()?, problem.factorise(values, shift)?)?;
        let (both, is_lu) = (std::sync::Arc::new(both), problem.kind == Factorisation::Lu);
        let plan = |options: TriangularOptions| {
            TriangularPlan::new(backend, &both, options.ignore_other_triangle(true))
        };
        let lower = plan(TriangularOptions::lower().unit_diagonal(is_lu))?;
        let upper = is_lu.then(|| plan(TriangularOptions::upper())).transpose()?;
        lower.side(!is_lu)?;
        let factors = std::sync::Arc::unwrap_or_clone(both).into_parts().2;
        Ok(Self { backend: backend.clone(), problem, factors, lower, upper })
    }

    /// Factorises other values on the same pattern, which saves planning the solves again. They are on
    /// the host, in the order of the array that made the matrix, and duplicates add up.
    ///
    /// # Errors
    /// As when it was made, and if there are not as many values as then. It is then unchanged. Also for
    /// a matrix that came in blocks or packed, whose values have two likely orders.
    pub fn refactor(&mut self, values: &[T], shift: Shift) -> Result<()> {
        let map = self
            .problem
            .order
            .as_ref()
            .map_err(|&format| Error::AmbiguousPackedOrder { format })?;
        let count = map.as_ref().map_or(self.problem.nnz, |map| map.count);
        check_vector("values", count, values.as_dense().layout())?;
        let sorted = map.as_ref().map(|map| map.apply(values)).transpose()?;
        let factors = self.problem.factorise(sorted.as_deref().unwrap_or(values), shift)?;
        let uploaded = self.backend.upload(&factors)?;
        self.upper
            .iter_mut()
            .chain([&mut self.lower])
            .try_for_each(|plan| plan.set_values(&uploaded))?;
        self.factors = factors;
        Ok(())
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.lower.shape()
    }

    /// How the solve with the lower factor shares out its rows, and why.
    pub fn decision(&self) -> &TriangularDecision {
        self.lower.decision()
    }

    /// The bytes that it now holds, on the host and on a GPU.
    pub fn bytes(&self) -> usize {
        let Problem { order, pattern, sources, .. } = &self.problem;
        let map = order.iter().flatten().map(|map| held(&map.firsts) + held(&map.duplicates));
        let plans = self.upper.iter().chain([&self.lower]).map(TriangularPlan::bytes);
        pattern.held_bytes() + held(sources) + held(&self.factors) + map.chain(plans).sum::<usize>()
    }

    /// Copies of the lower and the upper factor, each with its diagonal.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn factors(&self) -> Result<[Csr<T>; 2]> {
        let (pattern, is_lu) = (&self.problem.pattern, self.upper.is_some());
        let entries = (0..self.shape().rows()).flat_map(|row| {
            pattern
                .row_range(row)
                .map(move |at| (row, pattern.columns()[at] as usize, self.factors[at]))
        });
        let lower =
            (entries.clone().filter(|&(row, col, _)| col <= row)).map(|(row, col, value)| {
                (row, col, if is_lu && row == col { T::one() } else { value })
            });
        let upper =
            (entries.filter(|&(row, col, _)| !is_lu || col >= row)).map(|(row, col, value)| {
                if is_lu { (row, col, value) } else { (col, row, value.conjugate()) }
            });
        let shape = self.shape();
        Ok([
            Coo::from_triplets(shape, lower)?.to_csr()?,
            Coo::from_triplets(shape, upper)?.to_csr()?,
        ])
    }

    /// `X = (L U)⁻¹ B`, for vectors or views of any width. On CUDA it returns once the work is queued.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, memory runs out, or the device fails.
    pub fn solve(
        &self,
        b: &(impl AsDense<T, B::Space> + ?Sized),
        x: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.run(false, operands(b, x, false))
    }

    /// `X = (L U)⁻ᴴ B`, which for a real matrix is the transpose. For ILU(0), the first such call plans
    /// the factors' transposes.
    ///
    /// # Errors
    /// As [`solve`](Self::solve).
    pub fn solve_adjoint(
        &self,
        b: &(impl AsDense<T, B::Space> + ?Sized),
        x: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.run(true, operands(b, x, true))
    }

    /// Either of those, in any orientation. It is not API.
    #[doc(hidden)]
    pub fn run(&self, is_transposed: bool, operands: Solve<'_, T, B::Space>) -> Result<()> {
        let is_conjugated = operands.is_conjugated;
        // Each factor, whether it is transposed, and whether it is conjugated.
        let [first, second] = match (&self.upper, is_transposed) {
            (Some(upper), false) => [&self.lower, upper].map(|plan| (plan, false, is_conjugated)),
            (Some(upper), true) => [upper, &self.lower].map(|plan| (plan, true, is_conjugated)),
            (None, _) => {
                [false, true].map(|own| (&self.lower, own, own ^ is_transposed ^ is_conjugated))
            }
        };
        let sides = [(first.0.side(first.1)?, first.2), (second.0.side(second.1)?, second.2)];
        self.lower.run_each(&sides, operands)
    }
}

impl<T: Field, B: Backend> std::fmt::Debug for Preconditioner<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Preconditioner").field("kind", &self.problem.kind))
            .field("shape", &self.shape())
            .finish_non_exhaustive()
    }
}
