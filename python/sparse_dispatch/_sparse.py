"""Products and sums of two sparse matrices."""

from __future__ import annotations

import numbers
import operator
import sys
from typing import Any

import numpy as np

from . import _matrix, _native, _operand
from ._matrix import Array, Matrix, Pattern


def types(*matrices: Matrix) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """SciPy's type for a result of these, and the type that it is computed in."""
    result = np.result_type(*(each.data.dtype for each in matrices))
    dtype = _operand.summed_in(result)
    return result if _operand.is_integer(result) else dtype, dtype


def native(matrix: Matrix, dtype: np.dtype[Any]) -> tuple[Pattern, Array]:
    return matrix.pattern, _operand.contiguous(matrix.values, dtype)


def check_exact(a: Matrix, b: Matrix) -> None:
    """Refuses a product of integers that might be rounded."""
    if _operand.is_integer(a.data.dtype) and _operand.is_integer(b.data.dtype):
        reaches = [_operand.reach(each.pattern, each.values) for each in (a, b)]
        if reaches[0] * reaches[1] > _operand.EXACT:
            # B's largest entry is a tighter bound than its rows' sums, and slower to find.
            places = np.unique(b.pattern.positions(), return_inverse=True)[1]
            largest = np.bincount(places, np.abs(b.values.astype(float))).max()
            _operand.check_exact(reaches[0] * largest)


def _finished(arrays: tuple[tuple[int, int], Array, Array, Array], result: np.dtype[Any]) -> Any:
    shape, offsets, columns, values = arrays
    return _matrix.sorted_csr(shape, offsets, columns, _operand.narrowed(values, result))


def multiply(a: Any, b: Any, top: int | None, threshold: float | None) -> Any:
    left, right = _matrix.of_sparse(a), _matrix.of_sparse(b)
    result, dtype = types(left, right)
    if top is not None and operator.index(top) < 0:
        raise ValueError(f"top must not be negative, but is {top}")
    if top is not None or threshold is not None:
        if dtype.kind == "c":
            raise TypeError("complex numbers have no order, for top or threshold")
        top = min(sys.maxsize if top is None else top, sys.maxsize)
    check_exact(left, right)
    arrays = _native.multiply_sparse(native(left, dtype), native(right, dtype), top, threshold)
    return _finished(arrays, result)


def gram(a: Any, /, *, dense: bool = False) -> Any:
    """Returns ``a.T @ a``, as a sorted ``csr_array`` or a NumPy array. It sums only one triangle."""
    matrix = _matrix.of_sparse(a)
    result, dtype = types(matrix)
    if dtype.kind == "c":
        raise TypeError("gram takes a real matrix; use matmul(a.T, a) or matmul(a.T.conj(), a)")
    check_exact(matrix._replace(pattern=matrix.pattern.transposed()), matrix)
    if not dense:
        return _finished(_native.gram(native(matrix, dtype)), result)
    values = _native.gram_dense(native(matrix, dtype))
    return _operand.narrowed(values, result).reshape(a.shape[1], a.shape[1])


def add(a: Any, b: Any, /, alpha: complex = 1, beta: complex = 1) -> Any:
    """Returns ``alpha * a + beta * b`` as a sorted ``csr_array``. Entries that cancel stay, as zeros."""
    left, right = _matrix.of_sparse(a), _matrix.of_sparse(b)
    if not all(isinstance(factor, numbers.Complex) for factor in (alpha, beta)):
        raise TypeError(f"alpha and beta must be numbers, not {alpha!r} and {beta!r}")
    result, dtype = types(left, right)
    if not all(isinstance(factor, numbers.Real) for factor in (alpha, beta)):
        result = dtype = np.promote_types(dtype, np.complex64)
    elif _operand.is_integer(left.data.dtype) and _operand.is_integer(right.data.dtype):
        if all(isinstance(factor, numbers.Integral) for factor in (alpha, beta)):
            reaches = [_operand.reach(each.pattern, each.values) for each in (left, right)]
            _operand.check_exact(abs(complex(alpha)) * reaches[0] + abs(complex(beta)) * reaches[1])
            result = np.dtype(int) if result.kind == "b" and (alpha, beta) != (1, 1) else result
        else:
            result = dtype
    first, second = ((each.real, each.imag) for each in map(complex, (alpha, beta)))
    return _finished(_native.add(first, native(left, dtype), second, native(right, dtype)), result)
