"""One product, with no plan."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from . import _matrix, _native, _operand, _sparse
from ._matrix import Array


def matmul(a: Any, x: Any, /, *, top: int | None = None, threshold: float | None = None) -> Any:
    """Returns ``a @ x`` for a SciPy sparse matrix, on all cores.

    CSR, CSC and COO matrices are read where they lie. For many products, `plan` is faster.

    Args:
        x: A dense vector or matrix. Or a sparse matrix, which gives a sorted ``csr_array``.
        top: For a sparse `x`, how many of the largest entries of each row to keep.
        threshold: For a sparse `x`, the least value to keep.
    """
    if top is not None or threshold is not None:
        return _sparse.multiply(a, x, top, threshold)
    storage = getattr(a, "format", None)
    y = None
    if storage in ("csr", "csc") and len(shape := a.shape) == 2:
        y = _native.matmul(storage, shape, a.indptr, a.indices, a.data, x)
    elif storage == "coo" and len(shape := a.shape) == 2:
        y = _native.matmul(storage, shape, a.row, a.col, a.data, x)
    if y is not None:
        return y
    return _sparse.multiply(a, x, None, None) if scipy.sparse.issparse(x) else _converting(a, x)


def _converting(a: Any, x: Any) -> Array:
    matrix = _matrix.of_sparse(a)
    pattern, values = matrix.pattern, matrix.values
    y = _operand.multiply(
        lambda x: _operand.times(pattern, values, x),
        values.dtype,
        lambda: _operand.reach(pattern, values),
        x,
    )
    is_matrix = isinstance(x, np.matrix) and scipy.sparse.isspmatrix(a)
    return y.view(np.matrix) if is_matrix else y
