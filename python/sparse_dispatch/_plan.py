"""A matrix that is planned once and multiplied often."""

from __future__ import annotations

import json
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from . import _gpu, _matrix, _operand
from ._matrix import Array
from ._planned import Options, Planned

#: About how many transposed products repay reading a plan back and planning its transpose
#: (`cargo xtask bench jobs/transposed`).
_RUNS_TO_COPY = 32


class Decision(NamedTuple):
    """What the planner chose, and why."""

    format: str
    kernel: str
    reason: str

    @staticmethod
    def _of(text: str) -> Decision:
        fields = json.loads(text)
        return Decision(fields["format"], fields["kernel"], fields["reason"])

    def __str__(self) -> str:
        return f"{self.format} ({self.kernel}): {self.reason}"


class Plan(LinearOperator):
    """A sparse matrix in the format that multiplies fastest. `plan` makes one."""

    def __init__(self, planned: Planned, is_transposed: bool, is_conjugated: bool = False) -> None:
        rows, cols = planned.shape
        super().__init__(planned.dtype, (cols, rows) if is_transposed else (rows, cols))
        self._planned, self._is_transposed = planned, is_transposed
        self._is_conjugated = is_conjugated

    @property
    def decision(self) -> Decision:
        """The format and the kernel, with the reason."""
        native, _ = self._planned.native(self._planned.float_type, self._is_transposed)
        return Decision._of(native.decision)

    @property
    def nbytes(self) -> int:
        """All the memory that the plan holds, with its transpose."""
        return self._planned.nbytes

    @property
    def device(self) -> str:
        return "cpu" if self._planned.gpu is None else f"cuda:{self._planned.gpu}"

    def set_values(self, values: Any) -> None:
        """Replaces the values by those of an array like the planned matrix's ``data``."""
        self._planned.set_values(values)

    def __matmul__(self, x: Any) -> Any:
        if not self._is_transposed:
            y = self._planned.main.matmul(x, False, self._is_conjugated)
            if y is not None:
                return y
        if isinstance(x, LinearOperator):
            return super().__matmul__(x)
        return self._multiply(x, self._is_transposed)

    def __rmatmul__(self, x: Any) -> Any:
        if isinstance(x, LinearOperator):
            return super().__rmatmul__(x)
        x = x if hasattr(x, "shape") else np.asarray(x)
        if len(x.shape) in (1, 2) and x.shape[-1] != self.shape[0]:
            raise ValueError(
                f"cannot multiply an array of shape {tuple(x.shape)} by a matrix of {self.shape}"
            )
        if len(x.shape) != 2:
            return self._multiply(x, not self._is_transposed)
        return self._multiply(x.T, not self._is_transposed).T

    def _multiply(self, x: Any, is_transposed: bool) -> Any:
        planned = self._planned
        if planned.gpu is not None:
            return self._multiply_on_gpu(planned.gpu, x, is_transposed)
        if _gpu.holds(x):
            raise ValueError('the matrix is on the CPU; plan it with device="cuda"')

        def product(x: Array) -> Array:
            native, transposes = planned.native(x.dtype, is_transposed)
            y = native.matmul(x, transposes, self._is_conjugated)
            assert y is not None
            return y

        # A format that was forced may have no complex kernel, and gets the two parts as columns.
        mixes = planned.options.format is None and planned.options.kernel is None
        return _operand.multiply(
            product, planned.dtype, lambda: planned.reach[is_transposed], x, mixes
        )

    def _multiply_on_gpu(self, gpu: int, x: Any, is_transposed: bool) -> Any:
        if not _gpu.holds(x):
            raise ValueError(f"the matrix is on cuda:{gpu}, so its operands must be too")
        if len(x.shape) not in (1, 2):
            raise ValueError(f"the dense operand must have one or two axes, not {len(x.shape)}")
        # An operand of another type is refused, since its library would have to convert it.
        dtype = self._planned.float_type
        dtype = np.promote_types(dtype, np.complex64) if "complex" in str(x.dtype) else dtype
        native, _ = self._planned.native(dtype, is_transposed)
        y = _gpu.empty(x, (self._planned.shape[is_transposed], *x.shape[1:]))
        with _gpu.borrowed(gpu, x, y) as [x_capsule, y_capsule]:
            native.multiply(x_capsule, y_capsule, False, self._is_conjugated)
        return y

    def _matmat(self, x: Any) -> Any:
        return self @ x

    def _rmatmat(self, x: Any) -> Any:
        return self.conj()._multiply(x, not self._is_transposed)

    _matvec, _rmatvec = _matmat, _rmatmat

    def _turned(self, transposes: bool, conjugates: bool) -> Plan:
        # `torch.compile` cannot follow SciPy's constructor.
        other = object.__new__(Plan)
        for name, value in self.__dict__.items():
            setattr(other, name, value)
        other.shape = self.shape[::-1] if transposes else self.shape
        other._is_transposed = self._is_transposed != transposes
        other._is_conjugated = self._is_conjugated != conjugates
        return other

    def conj(self) -> Plan:
        """The complex conjugate, which shares this plan's memory."""
        return self._turned(False, True) if self.dtype.kind == "c" else self

    def _transpose(self) -> Plan:
        return self._turned(True, False)

    def _adjoint(self) -> Plan:
        return self._turned(True, True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self._planned, self._is_transposed, self._is_conjugated)


def plan(
    a: Any,
    /,
    *,
    runs: int | None = None,
    width: int = 1,
    device: Any = "cpu",
    format: str | None = None,
    kernel: str | None = None,
    tune: bool = False,
    changing_values: bool = False,
    copy_transpose: bool | None = None,
) -> Plan:
    """Copies a SciPy sparse matrix, or a dense array, into the format that multiplies fastest.

    Args:
        runs: How many products to expect. The default is many.
        width: How many columns the dense operand will usually have. Any other works too.
        device: "cpu", "cuda" or "cuda:N".
        format: A format to force, such as "csr", "sell" or "bsr:4".
        kernel: A kernel to force, by all or part of its name.
        tune: Whether to time the best candidates, and not only predict them.
        changing_values: Whether `Plan.set_values` will be called.
        copy_transpose: Whether the first product with the transpose plans a copy of it, which is
            faster and doubles the memory. By default it does, unless there are few runs.
    """
    gpu = _gpu.ordinal(device)
    for name, count in [("runs", 1 if runs is None else runs), ("width", width)]:
        if not 0 < operator.index(count) < 2**63:
            raise ValueError(f"{name} must be a positive 64-bit number, not {count}")
    if copy_transpose is None:
        copy_transpose = gpu is not None or runs is None or runs >= _RUNS_TO_COPY
    elif gpu is not None and not copy_transpose:
        raise ValueError("a GPU multiplies by the transpose only through a copy")

    is_sparse = scipy.sparse.issparse(a)
    matrix = _matrix.of_sparse(a) if is_sparse else _matrix.of_dense(a, changing_values)
    options = Options(
        runs=runs,
        width=width,
        format=format,
        kernel=kernel,
        tune=bool(tune),
        changing_values=bool(changing_values),
    )
    planned = Planned(matrix, matrix.data.dtype, gpu, options, bool(copy_transpose))
    # SciPy's test trusts the indices, so it comes after ours.
    if not is_sparse or a.format == "csr" and a.has_canonical_format:
        planned.has_given_order = True
    return Plan(planned, False)
