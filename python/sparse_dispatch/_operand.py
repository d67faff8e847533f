"""Gives a product with any NumPy operand the type and the shape that SciPy's would have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from . import _native
from ._matrix import Array, Pattern

#: float64 holds every integer up to twice this. The rest is room for rounding in the test itself.
EXACT = 2.0**52


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu"


def summed_in(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that the native module holds such values in."""
    return np.promote_types(dtype, np.float64 if is_integer(dtype) else np.float32)


def readable(array: Array, dtype: Any) -> Array:
    """The array itself if the native module can read it, and otherwise a copy."""
    array = np.asarray(array, dtype)
    if array.flags.aligned and all(s >= 0 and s % array.itemsize == 0 for s in array.strides):
        return array
    return array.copy("K")


def contiguous(values: Array, dtype: Any) -> Array:
    return np.require(values, dtype, "CAE")


def times(pattern: Pattern, values: Array, x: Array) -> Array:
    """The product with a `readable` operand of a type that is `summed_in`."""
    y = _native.matmul(*pattern, contiguous(values, x.dtype), x)
    if y is None:
        raise ValueError("the matrix's indptr does not end at its number of entries")
    return y


def reach(pattern: Pattern, values: Array) -> float:
    """The largest sum of the magnitudes in a row."""
    if pattern.storage != "csc":
        # With every entry in one column, the cost does not follow the number of columns.
        shape, columns = (pattern.shape[0], 1), np.zeros(len(pattern.second), np.int32)
        pattern = pattern._replace(shape=shape, second=columns)
    ones = np.ones(pattern.shape[1])
    return float(times(pattern, np.abs(values.astype(float)), ones).max(initial=0))


def multiply(
    product: Callable[[Array], Array],
    dtype: np.dtype[Any],
    reach: Callable[[], float],
    operand: Any,
    mixes: bool = False,
) -> Array:
    """Runs `product`, which takes floats, for a matrix of this type and `reach`.

    Unless it `mixes`, that of a real matrix takes only real ones.
    """
    if scipy.sparse.issparse(operand):
        raise TypeError(
            "a plan multiplies dense operands; for two sparse matrices, see plan_product"
        )
    x = np.asarray(operand)
    if x.dtype.kind not in "biufc" or not np.can_cast(x.dtype, np.complex128):
        raise TypeError(f"cannot multiply by an array of {x.dtype}")
    if x.ndim not in (1, 2):
        raise ValueError(f"the dense operand must have one or two axes, not {x.ndim}")

    result = np.promote_types(dtype, x.dtype)
    if is_integer(dtype) and is_integer(x.dtype):
        x = readable(x, np.float64)
        check_exact(reach() * np.abs(x).max(initial=0))
        return narrowed(product(x), result)
    if result.kind == "c" and dtype.kind != "c" and not mixes:
        # The real and imaginary parts go as neighbouring columns.
        pairs = contiguous(x if x.ndim == 2 else x[:, None], result)
        y = product(pairs.view(pairs.real.dtype)).view(result)
        return y if x.ndim == 2 else y[:, 0]
    return product(readable(x, np.promote_types(result, np.float32)))


def check_exact(bound: float) -> None:
    """Refuses a product of integers whose sums of magnitudes may reach this."""
    if bound > EXACT:
        raise ValueError(
            "a sum of these integers could pass 2**52, and so might not be exact; "
            "convert an operand to float64 to accept rounding"
        )


def narrowed(y: Array, result: np.dtype[Any]) -> Array:
    """The result in SciPy's type. Where SciPy would wrap an integer, it is refused."""
    if result.kind in "iu" and y.size:
        for extreme in (int(y.min()), int(y.max())):
            if not np.iinfo(result).min <= extreme <= np.iinfo(result).max:
                raise ValueError(
                    f"the product holds {extreme}, which does not fit {result}; "
                    "convert an operand to a wider type"
                )
    return y.astype(result, copy=False)
