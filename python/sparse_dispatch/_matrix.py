"""SciPy's matrices, as the arrays that the native module reads.

SciPy's own conversions trust a matrix's indices, so none is used here.
"""

from __future__ import annotations

import itertools
import math
import os
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from . import _gpu, _native

Array: TypeAlias = NDArray[Any]
_TRANSPOSED = {"csr": "csc", "csc": "csr"}


class Pattern(NamedTuple):
    """Where the entries are: offsets and indices, or for "coo" rows and columns."""

    storage: str
    shape: tuple[int, int]
    first: Array
    second: Array

    def transposed(self) -> Pattern:
        storage, (rows, cols), first, second = self
        if storage == "coo":
            return Pattern(storage, (cols, rows), second, first)
        return Pattern(_TRANSPOSED[storage], (cols, rows), first, second)

    def copy(self) -> Pattern:
        return self._replace(first=self.first.copy(), second=self.second.copy())

    def positions(self) -> Array:
        """Each entry's place in the flattened matrix. The pattern must be valid."""
        if self.storage == "csc":
            rows, cols = self.second, _expanded(self.first)
        else:
            rows = self.first if self.storage == "coo" else _expanded(self.first)
            cols = self.second
        positions: Array = rows.astype(np.int64) * self.shape[1] + cols
        return positions

    @staticmethod
    def of_mask(mask: Array) -> Pattern:
        offsets = np.concatenate([[0], np.count_nonzero(mask, axis=1).cumsum()])
        columns = np.broadcast_to(np.arange(mask.shape[1], dtype=np.int32), mask.shape)
        return Pattern("csr", mask.shape, offsets.astype(np.int64), columns[mask])


class Order(NamedTuple):
    """How a caller's array of values gives those of a pattern."""

    shape: tuple[int, ...]
    #: Which elements of the flattened array are the entries, in the pattern's order.
    picks: slice | Array

    def from_host(self, given: Any, dtype: np.dtype[Any]) -> Array:
        """The entries of an array for a matrix of this type."""
        if _gpu.holds(given):
            raise ValueError("the plan is on the CPU, so the values must be too")
        if scipy.sparse.issparse(given):
            raise TypeError("expected the values alone, such as the matrix's data")
        data = np.asarray(given)
        if data.dtype == object and all(isinstance(row, list) for row in data.flat):
            data = np.array([*itertools.chain.from_iterable(data.flat)] or np.zeros(0, bool))
        self._check(data.shape)
        if not np.can_cast(data.dtype, dtype, "same_kind"):
            raise TypeError(f"a matrix of {dtype} cannot take values of {data.dtype}")
        return data.reshape(-1)[self.picks]

    def from_gpu(self, given: Any) -> Any:
        if not _gpu.holds(given):
            raise ValueError("the plan is on a GPU, so the values must be too")
        if not isinstance(self.picks, slice):
            raise ValueError("a DIA matrix takes no values from a GPU; plan its tocsr()")
        self._check(tuple(given.shape))
        return (given if len(given.shape) == 1 else given.reshape(-1))[self.picks]

    def _check(self, shape: tuple[int, ...]) -> None:
        if shape not in (self.shape, (math.prod(self.shape),)):
            raise ValueError(f"expected values of shape {self.shape}, but got {shape}")


class Matrix(NamedTuple):
    pattern: Pattern
    #: The caller's array of values, in its own shape and type.
    data: Array
    picks: slice | Array

    @property
    def order(self) -> Order:
        return Order(self.data.shape, self.picks)

    @property
    def values(self) -> Array:
        return self.data.reshape(-1)[self.picks]


def of_sparse(a: Any) -> Matrix:
    if not scipy.sparse.issparse(a):
        raise TypeError(f"expected a SciPy sparse matrix, not {type(a).__name__}")
    _check(a)
    if a.format in ("csr", "csc", "bsr"):
        return _of_compressed(a)
    if a.format == "dia":
        return _of_diagonals(a)
    if a.format == "lil":
        rows = np.repeat(np.arange(len(a.rows)), [len(row) for row in a.rows])
        cols, data = _flattened(a.rows, np.int64), _flattened(a.data, a.dtype)
    else:
        a = a.tocoo(copy=False)
        rows, cols, data = _indices(a.row), _indices(a.col), np.asarray(a.data)
    return Matrix(Pattern("coo", a.shape, rows, cols), data, slice(None))


def of_dense(a: Any, keeps_zeros: bool) -> Matrix:
    a = np.asarray(a)
    _check(a)
    mask = np.ones(a.shape, bool) if keeps_zeros else a != 0
    return Matrix(Pattern.of_mask(mask), a, slice(None) if keeps_zeros else mask.ravel())


def _flattened(lists: Array, dtype: Any) -> Array:
    return np.fromiter(itertools.chain.from_iterable(lists), dtype)


def _check(a: Any) -> None:
    if a.dtype.kind not in "biufc" or not np.can_cast(a.dtype, np.complex128):
        raise TypeError(f"the matrix must hold numbers of up to double precision, not {a.dtype}")
    if a.ndim != 2:
        raise ValueError(f"the matrix must have two axes, not {a.ndim}")


def _indices(given: Any) -> Array:
    array = np.asarray(given)
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise TypeError("a matrix's indices must be vectors of integers")
    return np.require(array, np.int32 if array.dtype == np.int32 else np.int64, "CA")


def _expanded(offsets: Array) -> Array:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _of_compressed(a: Any) -> Matrix:
    offsets, indices, data = _indices(a.indptr), _indices(a.indices), np.asarray(a.data)
    # SciPy allows spare room after the last entry.
    count = int(offsets[-1]) if len(offsets) and offsets[-1] >= 0 else len(indices)
    if a.format != "bsr":
        pattern = Pattern(a.format, a.shape, offsets, indices[:count])
        return Matrix(pattern, data, slice(count))

    _, height, width = data.shape
    if (
        (len(offsets) - 1) * height != a.shape[0]
        or offsets[0] != 0
        or count > min(len(indices), len(data))
        or (offsets[1:] < offsets[:-1]).any()
    ):
        raise ValueError("the matrix's indptr does not fit its shape and its blocks")
    # Clipping keeps a wild index from overflowing into a valid one.
    lefts = indices[:count].astype(np.int64).clip(-1, a.shape[1])[:, None, None] * width
    tops = _expanded(offsets)[:, None, None] * height
    rows, cols = np.broadcast_arrays(tops + np.arange(height)[:, None], lefts + np.arange(width))
    pattern = Pattern("coo", a.shape, rows.flatten(), cols.flatten())
    return Matrix(pattern, data, slice(rows.size))


def _of_diagonals(a: Any) -> Matrix:
    data, offsets = np.asarray(a.data), _indices(a.offsets)
    if data.ndim != 2 or len(data) != len(offsets):
        raise ValueError("the matrix must have one row of data for each offset")
    rows, cols = np.broadcast_arrays(
        np.arange(data.shape[1]) - offsets[:, None], np.arange(data.shape[1])
    )
    inside = (rows >= 0) & (rows < a.shape[0]) & (cols < a.shape[1])
    pattern = Pattern("coo", a.shape, rows[inside], cols[inside])
    return Matrix(pattern, data, inside.ravel())


def read(path: str | os.PathLike[str], tensor: str | None = None) -> scipy.sparse.csr_array:
    """Reads any matrix file that the ``sparse`` command does, as a ``csr_array``.

    ``tensor`` names a weight, if the path is a model's file or folder. The values are float64 or
    complex128, unless the file stores a narrower type, which gives float32 or complex64.
    """
    os.stat(path)  # Raises the OSError that Python's users expect.
    return sorted_csr(*_native.read(path, tensor))


def sorted_csr(shape: tuple[int, int], offsets: Array, columns: Array, values: Array) -> Any:
    matrix = scipy.sparse.csr_array((values, columns, offsets), shape=shape)
    matrix.has_canonical_format = True
    return matrix
