"""Triangular solves and incomplete factorisations, as operators that stand for an inverse."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from . import _gpu, _matrix, _native, _operand
from ._matrix import Array, Matrix, Pattern

Kind = TypeVar("Kind", bound="Inverse")


@dataclasses.dataclass(frozen=True)
class Method:
    """Pickles hold these names."""

    #: "lower", "upper", "ilu0" or "ic0".
    kind: str
    unit_diagonal: bool = False
    ignore_other_triangle: bool = False
    shift: float = 0.0
    relative_shift: float = 0.0

    def __post_init__(self) -> None:
        if np.iscomplexobj([self.shift, self.relative_shift]):
            raise TypeError("a shift must be real; add a complex one to the matrix itself")


class Solver:
    """A matrix's native solvers: its own, and one for any wider type that it has met."""

    def __init__(self, matrix: Matrix, gpu: int | None, method: Method) -> None:
        self.dtype, self.gpu, self.method = _operand.summed_in(matrix.data.dtype), gpu, method
        self.pattern, self.order = matrix.pattern.copy(), matrix.order
        values = np.array(matrix.values, self.dtype)
        self.main = _native.Solver(gpu, self.pattern, values, method)
        self.values: Array | None = values
        self.natives = {self.dtype: self.main}

    def on_host(self) -> Array:
        if self.values is None:
            raise ValueError("the values were last set from the GPU; set them from NumPy first")
        return self.values

    def native(self, dtype: np.dtype[Any]) -> _native.Solver:
        natives = self.natives  # If new values come meanwhile, what is made here is dropped.
        native = natives.get(dtype)
        if native is None:
            native = _native.Solver(None, self.pattern, self.on_host().astype(dtype), self.method)
        return natives.setdefault(dtype, native)

    def set_values(self, given: Any, method: Method) -> None:
        if scipy.sparse.issparse(given):
            matrix = _matrix.of_sparse(given)
            if not all(map(np.array_equal, matrix.pattern, self.pattern)):
                raise ValueError("the matrix must have the format and the entries of the first")
            given = matrix.data
        if self.gpu is not None and _gpu.holds(given):
            if method.kind in ("ilu0", "ic0"):
                raise ValueError("factors are found on the CPU, so the values must be there")
            with _gpu.borrowed(self.gpu, self.order.from_gpu(given)) as [capsule]:
                self.main.set_values(capsule, method)
            self.values = None
        else:
            values = np.array(self.order.from_host(given, self.dtype), self.dtype)
            self.main.set_values(values, method)
            self.values = values
        self.method, self.natives = method, {self.dtype: self.main}

    def __reduce__(self) -> tuple[Any, ...]:
        method = dataclasses.asdict(self.method)
        return restore, (tuple(self.pattern), tuple(self.order), self.on_host(), self.gpu, method)


def restore(pattern: Any, order: Any, values: Array, gpu: int | None, method: Any) -> Solver:
    """Stored pickles name this function, so it must go on taking these arguments."""
    shape, picks = order
    data = np.zeros(shape, values.dtype)
    data.reshape(-1)[picks] = values
    return Solver(Matrix(Pattern(*pattern), data, picks), gpu, Method(**method))


class Inverse(LinearOperator):
    def __init__(self, solver: Solver, is_transposed: bool, is_conjugated: bool) -> None:
        super().__init__(solver.dtype, solver.pattern.shape)
        self._solver, self._orientation = solver, (is_transposed, is_conjugated)

    @property
    def decision(self) -> str:
        """How the rows are shared out, and why."""
        return self._solver.main.describe()[0]

    @property
    def nbytes(self) -> int:
        """All the memory that it holds."""
        solver = self._solver
        kept = [*solver.pattern, *solver.order, solver.values]
        arrays: int = sum(each.nbytes for each in kept if isinstance(each, np.ndarray))
        return arrays + sum(each.describe()[1] for each in list(solver.natives.values()))

    def solve(self, b: Any) -> Any:
        """The same as ``self @ b``, for a vector or a matrix."""
        solver = self._solver
        if solver.gpu is not None:
            if not _gpu.holds(b):
                raise ValueError(f"the matrix is on cuda:{solver.gpu}, so b must be too")
            x = _gpu.empty(b, tuple(b.shape))
            with _gpu.borrowed(solver.gpu, b, x) as [b_capsule, x_capsule]:
                solver.main.solve(b_capsule, x_capsule, self._orientation)
            return x
        if _gpu.holds(b):
            raise ValueError('the matrix is on the CPU; plan it with device="cuda"')
        if scipy.sparse.issparse(b):
            raise TypeError("b must be dense; see its toarray()")

        def run(b: Array) -> Array:
            x: Array = np.empty_like(b, order="A")
            solver.native(b.dtype).solve(b, x, self._orientation)
            return x

        return _operand.multiply(run, solver.dtype, float, b)

    def __matmul__(self, b: Any) -> Any:
        return super().__matmul__(b) if isinstance(b, LinearOperator) else self.solve(b)

    def _rmatmat(self, b: Any) -> Any:
        return self._adjoint().solve(b)

    _matvec = _matmat = solve
    _rmatvec = _rmatmat

    def _transpose(self: Kind) -> Kind:
        return type(self)(self._solver, not self._orientation[0], self._orientation[1])

    def _adjoint(self: Kind) -> Kind:
        return type(self)(self._solver, not self._orientation[0], not self._orientation[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._solver, *self._orientation)


class Triangular(Inverse):
    """The inverse of a triangular matrix. `triangular` makes one."""

    def set_values(self, values: Any) -> None:
        """Replaces the values by those of an array like the planned matrix's ``data``."""
        self._solver.set_values(values, self._solver.method)


class Preconditioner(Inverse):
    """The inverse of ``L @ U``, for a solver's ``M``. `ilu0` and `ic0` make one."""

    def refactor(
        self, values: Any, *, shift: float | None = None, relative_shift: float | None = None
    ) -> None:
        """Factorises a matrix with the same pattern, or its ``data``. By default the shift stays."""
        method = self._solver.method
        if shift is not None or relative_shift is not None:
            method = Method(method.kind, shift=shift or 0, relative_shift=relative_shift or 0)
        self._solver.set_values(values, method)

    def _factor(self, is_upper: bool) -> Any:
        is_transposed, is_conjugated = self._orientation
        factor = _matrix.sorted_csr(*self._solver.main.factors()[is_upper != is_transposed])
        factor = factor.T.tocsr() if is_transposed else factor
        return factor.conj() if is_conjugated else factor

    @property
    def L(self) -> Any:
        """A copy of the lower factor, with its diagonal."""
        return self._factor(False)

    @property
    def U(self) -> Any:
        """A copy of the upper factor."""
        return self._factor(True)


def _solver(a: Any, device: Any, method: Method) -> Solver:
    matrix = _matrix.of_sparse(a) if scipy.sparse.issparse(a) else _matrix.of_dense(a, False)
    return Solver(matrix, _gpu.ordinal(device), method)


def triangular(
    a: Any,
    /,
    *,
    lower: bool = True,
    unit_diagonal: bool = False,
    ignore_other_triangle: bool = False,
    device: Any = "cpu",
) -> Triangular:
    """Plans solves with a triangular matrix: ``triangular(a) @ b`` is the x of ``a @ x == b``.

    Args:
        lower: Whether it lies on and below the diagonal, and not on and above it.
        unit_diagonal: Whether the diagonal is all ones, whatever `a` has there.
        ignore_other_triangle: Whether to leave out entries on the diagonal's other side, as a
            Gauss-Seidel sweep does. Otherwise any but a zero is an error.
    """
    method = Method("lower" if lower else "upper", bool(unit_diagonal), bool(ignore_other_triangle))
    return Triangular(_solver(a, device, method), False, False)


def ilu0(
    a: Any, /, *, shift: float = 0, relative_shift: float = 0, device: Any = "cpu"
) -> Preconditioner:
    """Finds factors of `a` that have its own pattern, without pivoting.

    A missing or zero pivot is a ``ValueError``, which names its row and a shift that works.

    Args:
        shift: Factorises ``a + shift * I``.
        relative_shift: Factorises ``a + relative_shift * diag(a)``.
    """
    method = Method("ilu0", shift=shift, relative_shift=relative_shift)
    return Preconditioner(_solver(a, device, method), False, False)


def ic0(
    a: Any, /, *, shift: float = 0, relative_shift: float = 0, device: Any = "cpu"
) -> Preconditioner:
    """Like `ilu0`, with ``L @ L.conj().T``, for a Hermitian and positive definite matrix.

    Give the whole matrix, or either triangle. A negative pivot is an error too.
    """
    method = Method("ic0", shift=shift, relative_shift=relative_shift)
    return Preconditioner(_solver(a, device, method), False, False)
