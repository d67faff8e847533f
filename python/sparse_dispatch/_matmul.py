"""One product, with no plan."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from . import _matrix, _native, _operand
from ._matrix import Array


def matmul(a: Any, x: Any, /) -> Array:
    """Returns ``a @ x`` for a SciPy sparse matrix and a dense vector or matrix, on all cores.

    CSR, CSC and COO matrices are read where they lie. For many products, `plan` is faster.
    """
    storage = getattr(a, "format", None)
    y = None
    if storage in ("csr", "csc") and len(shape := a.shape) == 2:
        y = _native.matmul(storage, shape, a.indptr, a.indices, a.data, x)
    elif storage == "coo" and len(shape := a.shape) == 2:
        y = _native.matmul(storage, shape, a.row, a.col, a.data, x)
    return _converting(a, x) if y is None else y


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
