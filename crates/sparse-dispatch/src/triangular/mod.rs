//! A triangular matrix, planned once to be solved with many times.

mod decision;
mod side;

use once_cell::race::OnceBox;
use sparse_format::assembly::{Given, ValueMap};
use sparse_format::backend::{Footprint, Solve, check_vector, held, zeroed};
use sparse_format::{Csr, Field, Format, Shape};
use tile_layout::{AsDense, AsDenseMut};

pub use self::decision::{Schedule, TriangularDecision};
use self::side::{Side, Sources};
use crate::matrix::{ValueOrder, value_order};
use crate::workspace::{Spares, lend_bytes};
use crate::{Backend, Cpu, Error, IntoMatrix, Result};

/// Which part of a matrix is solved with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct TriangularOptions {
    is_lower: bool,
    is_unit: bool,
    ignores_other: bool,
}

impl TriangularOptions {
    /// The diagonal, and what lies below it.
    pub fn lower() -> Self {
        Self { is_lower: true, is_unit: false, ignores_other: false }
    }

    /// The diagonal, and what lies above it.
    pub fn upper() -> Self {
        Self { is_lower: false, ..Self::lower() }
    }

    /// Whether the diagonal is all ones, whatever the matrix has there.
    pub fn unit_diagonal(self, is_unit: bool) -> Self {
        Self { is_unit, ..self }
    }

    /// Whether to leave out the entries on the diagonal's other side, as a Gauss-Seidel sweep does.
    /// Otherwise any but a zero is an error.
    pub fn ignore_other_triangle(self, ignores_other: bool) -> Self {
        Self { ignores_other, ..self }
    }
}

/// Solves `A X = B` for a triangular A, on either back end.
///
/// Like a [`Plan`](crate::Plan), it runs through `&self` and gives the same bits every time. B and X
/// are vectors, or views of any width and strides.
///
/// ```
/// use sparse_dispatch::{Cpu, Csr, TriangularOptions, TriangularPlan};
///
/// let l = Csr::new((2, 2), vec![0, 1, 3], vec![0, 0, 1], vec![2.0, 1.0, 4.0])?;
/// let plan = TriangularPlan::new(&Cpu::new(), l, TriangularOptions::lower())?;
/// println!("{}", plan.decision());
///
/// let mut x = [0.0; 2];
/// plan.solve(&[2.0, 9.0], &mut x)?;
/// assert_eq!(x, [1.0, 2.0]);
/// plan.solve_transposed(&[4.0, 8.0], &mut x)?;
/// assert_eq!(x, [1.0, 2.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct TriangularPlan<T: Field, B: Backend = Cpu> {
    backend: B,
    options: TriangularOptions,
    main: Side<T, B>,
    /// It is made on first use, and takes its values from the main side's slots.
    transpose: OnceBox<Side<T, B>>,
    /// Those slots.
    sources: Sources,
    new_values: NewValues<T, B>,
    spares: Spares<B::Scratch>,
}

enum NewValues<T: Field, B: Backend> {
    Refused(Format),
    Taken {
        count: usize,
        /// It picks the diagonal, unless that is unit, and then the zeros of the other triangle.
        checked: B::ValueMap,
        room: B::Buffer<T>,
        zeros: Vec<[u32; 2]>,
    },
}

impl<T: Field, B: Backend> TriangularPlan<T, B> {
    /// Finds which rows wait for which, and lays the matrix out in an order that follows that.
    ///
    /// # Errors
    /// If the matrix is not square, has an entry in the other triangle, or has a zero or no entry on
    /// its diagonal. Also if memory runs out.
    pub fn new(
        backend: &B,
        matrix: impl IntoMatrix<T>,
        options: TriangularOptions,
    ) -> Result<Self> {
        let (csr, order) = sorted(matrix)?;
        let (mut sources, zeros) = Sources::of(&csr, options)?;
        let map = order.as_ref().ok().and_then(Option::as_ref);
        let picks = |entries| picking(map, csr.nnz(), entries);
        let new_values = match order {
            Err(format) => NewValues::Refused(format),
            Ok(_) => {
                let entries =
                    [&sources.diagonal[..], &Vec::from_iter(zeros.iter().map(|own| own.0))]
                        .concat();
                let (room, checked) = (backend.zeros(entries.len())?, picks(entries)?);
                let zeros = zeros.into_iter().map(|own| own.1).collect();
                NewValues::Taken {
                    count: checked.count,
                    checked: backend.value_map(&checked)?,
                    room,
                    zeros,
                }
            }
        };
        let main = Side::new(backend, &mut sources, options, |entries| {
            let mut values = zeroed(entries.len())?;
            values
                .iter_mut()
                .zip(&entries)
                .for_each(|(own, &entry)| *own = csr.values()[entry as usize]);
            Ok((backend.value_map(&picks(entries)?)?, backend.upload(&values)?))
        })?;
        let (transpose, spares) = (OnceBox::new(), Spares::new(None, B::scratch_footprint));
        Ok(Self { backend: backend.clone(), options, main, transpose, sources, new_values, spares })
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.sources.strict.shape()
    }

    /// How the rows are shared out, and why.
    pub fn decision(&self) -> &TriangularDecision {
        &self.main.decision
    }

    /// The bytes that it now holds, on the host and on a GPU.
    pub fn bytes(&self) -> usize {
        let checks = match &self.new_values {
            NewValues::Refused(_) => Footprint::default(),
            NewValues::Taken { checked, room, zeros, .. } => {
                B::gather_footprint(checked, room.as_dense().layout().rows() * size_of::<T>())
                    + Footprint::on_host(held(zeros))
            }
        };
        let sides = [&self.main].into_iter().chain(self.transpose.get()).map(Side::footprint);
        let Footprint { host, device } =
            sides.sum::<Footprint>() + checks + self.spares.footprint();
        host + device + self.sources.strict.held_bytes() + held(&self.sources.diagonal)
    }

    /// Replaces the values in place. They lie on the back end, in the order of the array that made the
    /// matrix, and duplicates add up. A GPU sends only the diagonal to the host, to be checked.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length, or has a zero on the diagonal or
    /// anything else in the other triangle. The plan is then unchanged. Also for a matrix that came in
    /// blocks or packed, whose values have two likely orders.
    pub fn set_values(&mut self, values: &(impl AsDense<T, B::Space> + ?Sized)) -> Result<()> {
        let (backend, values) = (&self.backend, values.as_dense());
        let (count, checked, room, zeros) = match &mut self.new_values {
            &mut NewValues::Refused(format) => return Err(Error::AmbiguousPackedOrder { format }),
            NewValues::Taken { count, checked, room, zeros } => (count, checked, room, zeros),
        };
        check_vector("values", *count, values.layout())?;
        backend.gather(values, checked, room)?;
        let picked = backend.download(room)?;
        let (diagonal, others) = picked.split_at(picked.len() - zeros.len());
        if let Some(row) = diagonal.iter().position(T::is_zero) {
            return Err(Error::Singular { row, is_missing: false });
        }
        if let Some((_, &[row, col])) =
            others.iter().zip(&*zeros).find(|(value, _)| !value.is_zero())
        {
            return Err(Error::NotTriangular { row: row as usize, col: col as usize });
        }
        self.main.refill(backend, values)?;
        self.transpose
            .get()
            .map_or(Ok(()), |own| own.refill(backend, self.main.values().as_dense()))
    }

    /// `X = A⁻¹ B`. On CUDA it returns once the work is queued.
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

    /// The same, where X holds B at first.
    ///
    /// # Errors
    /// As [`solve`](Self::solve).
    pub fn solve_in_place(&self, x: &mut (impl AsDenseMut<T, B::Space> + ?Sized)) -> Result<()> {
        self.run(false, Solve { b: None, x: x.as_dense_mut(), is_conjugated: false })
    }

    /// `X = A⁻ᵀ B`. The first such call plans the transpose, which the plan then holds too.
    ///
    /// # Errors
    /// As [`solve`](Self::solve).
    pub fn solve_transposed(
        &self,
        b: &(impl AsDense<T, B::Space> + ?Sized),
        x: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.run(true, operands(b, x, false))
    }

    /// `X = A⁻ᴴ B`: the same, with the complex conjugate of each entry.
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

    /// Any of those. It is not API.
    #[doc(hidden)]
    pub fn run(&self, is_transposed: bool, operands: Solve<'_, T, B::Space>) -> Result<()> {
        let side = (self.side(is_transposed)?, operands.is_conjugated);
        self.run_each(&[side], operands)
    }

    /// Solves with each of some sides in turn, conjugated or not. Nothing is allocated after the first.
    pub(crate) fn run_each(
        &self,
        sides: &[(&Side<T, B>, bool)],
        operands: Solve<'_, T, B::Space>,
    ) -> Result<()> {
        operands.check(self.shape().rows())?;
        let (backend, width) = (&self.backend, operands.x.layout().cols());
        let each = sides.iter().map(|(side, _)| B::solver_scratch_bytes::<T>(&side.solver, width));
        let bytes = each.max().unwrap_or(0);
        lend_bytes(
            &self.spares,
            (backend, bytes),
            operands,
            |Solve { mut b, mut x, .. }, scratch| {
                sides.iter().try_for_each(|&(side, is_conjugated)| {
                    let operands = Solve { b: b.take(), x: x.as_dense_mut(), is_conjugated };
                    backend.substitute(&side.solver, side.values().as_dense(), operands, scratch)
                })
            },
        )
    }

    pub(crate) fn side(&self, is_transposed: bool) -> Result<&Side<T, B>> {
        if !is_transposed {
            return Ok(&self.main);
        }
        self.transpose.get_or_try_init(|| {
            let (backend, values) = (&self.backend, self.main.values());
            let values = values.as_dense();
            let options = TriangularOptions { is_lower: !self.options.is_lower, ..self.options };
            let side = Side::new(backend, &mut self.sources.transposed()?, options, |firsts| {
                let mut own = backend.zeros(firsts.len())?;
                let map = backend.value_map(&picking(None, values.layout().rows(), firsts)?)?;
                backend.gather(values, &map, &mut own).map(|()| (map, own))
            });
            side.map(Box::new)
        })
    }
}

impl<T: Field, B: Backend> std::fmt::Debug for TriangularPlan<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("TriangularPlan").field("shape", &self.shape()))
            .field("decision", self.decision())
            .finish_non_exhaustive()
    }
}

pub(crate) fn operands<'a, T, S: tile_layout::Space>(
    b: &'a (impl AsDense<T, S> + ?Sized),
    x: &'a mut (impl AsDenseMut<T, S> + ?Sized),
    is_conjugated: bool,
) -> Solve<'a, T, S> {
    Solve { b: Some(b.as_dense()), x: x.as_dense_mut(), is_conjugated }
}

/// A square matrix as CSR.
pub(crate) fn sorted<T: Field>(
    matrix: impl IntoMatrix<T>,
) -> Result<(std::sync::Arc<Csr<T>>, ValueOrder)> {
    let Given { matrix, order } = matrix.into_given(true)?;
    if matrix.shape().rows() != matrix.shape().cols() {
        return Err(Error::NotSquare { shape: matrix.shape() });
    }
    Ok((matrix.to_csr()?, value_order(matrix.format(), order)))
}

/// A map that picks these distinct ones of `nnz` sorted entries, from values that `sorting` sorts.
fn picking(sorting: Option<&ValueMap>, nnz: usize, mut entries: Vec<u32>) -> Result<ValueMap> {
    let Some(sorting) = sorting else {
        return Ok(ValueMap { count: nnz, firsts: entries, duplicates: Vec::new() });
    };
    let mut duplicates = zeroed::<[u32; 2]>(sorting.duplicates.len())?;
    let mut starts = zeroed::<u32>(if duplicates.is_empty() { 0 } else { nnz })?;
    sorting
        .duplicates
        .iter()
        .enumerate()
        .rev()
        .for_each(|(at, &[to, _])| starts[to as usize] = at as u32);
    let mut len = 0;
    for (entry, place) in entries.iter_mut().zip(0..) {
        let rest = &sorting.duplicates[starts.get(*entry as usize).map_or(0, |&at| at as usize)..];
        for &[_, from] in rest.iter().take_while(|[to, _]| to == entry) {
            duplicates[len] = [place, from];
            len += 1;
        }
        *entry = sorting.firsts[*entry as usize];
    }
    duplicates.truncate(len);
    Ok(ValueMap { count: sorting.count, firsts: entries, duplicates })
}
