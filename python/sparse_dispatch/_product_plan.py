"""A product of two sparse matrices whose patterns stay while their values change."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _gpu, _matrix, _native, _operand, _sparse
from ._matrix import Matrix, Pattern


class ProductPlan:
    """The pattern of ``a @ b``, and the means to compute its values. `plan_product` makes one."""

    def __init__(self, a: Matrix, b: Matrix, gpu: int | None) -> None:
        # New values could be floats, so integers are planned as those.
        self.dtype = _sparse.types(a, b)[1]
        self.shape = a.pattern.shape[0], b.pattern.shape[1]
        self._gpu, self._orders = gpu, (a.order, b.order)
        self._patterns = a.pattern.copy(), b.pattern.copy()
        self._native = _native.SparsePlan(
            gpu, *(_sparse.native(each, self.dtype) for each in (a, b))
        )
        #: The product's pattern, as in a sorted ``csr_array``. These two are read-only.
        self.indptr, self.indices = self._native.pattern()
        self.indptr.flags.writeable = self.indices.flags.writeable = False

    @property
    def decision(self) -> str:
        """How the rows were gathered, and why."""
        return self._native.decision

    def values(self, a_values: Any, b_values: Any, out: Any = None) -> Any:
        """The product's ``data``, from arrays like the ``data`` of the planned matrices.

        On a GPU, those are arrays on that GPU, and so is the result. It goes to `out` if that is
        given, which saves allocating it.
        """
        given = zip(self._orders, (a_values, b_values), strict=True)
        if self._gpu is not None:
            factors = [order.from_gpu(each) for order, each in given]
            out = _gpu.empty(factors[0], self.indices.shape) if out is None else out
            with _gpu.borrowed(self._gpu, *factors, out) as capsules:
                self._native.multiply(*capsules)
            return out
        if out is None:
            out = np.empty(len(self.indices), self.dtype)
        elif not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise ValueError("out must be a NumPy array that can be written")
        picked = (order.from_host(each, self.dtype) for order, each in given)
        a, b = (_operand.contiguous(each, self.dtype) for each in picked)
        self._native.multiply(a, b, out)
        return out

    def multiply(self, a_values: Any, b_values: Any) -> Any:
        """The product as a new ``csr_array``, on the CPU. `values` saves copying its pattern."""
        if self._gpu is not None:
            raise ValueError("SciPy's matrices cannot be on a GPU; use values()")
        values = self.values(a_values, b_values)
        return _matrix.sorted_csr(self.shape, self.indptr.copy(), self.indices.copy(), values)

    def __reduce__(self) -> tuple[Any, ...]:
        both = zip(self._patterns, self._orders, strict=True)
        factors = [(tuple(pattern), tuple(order)) for pattern, order in both]
        return restore, (factors, self.dtype, self._gpu)


def restore(factors: Any, dtype: np.dtype[Any], gpu: int | None) -> ProductPlan:
    """Stored pickles name this function, so it must go on taking these arguments."""
    a, b = (Matrix(Pattern(*own), np.zeros(shape, dtype), picks) for own, (shape, picks) in factors)
    return ProductPlan(a, b, gpu)


def plan_product(a: Any, b: Any, /, *, device: Any = "cpu") -> ProductPlan:
    """Finds the pattern of ``a @ b`` for two SciPy sparse matrices, so that values cost less."""
    return ProductPlan(_matrix.of_sparse(a), _matrix.of_sparse(b), _gpu.ordinal(device))
