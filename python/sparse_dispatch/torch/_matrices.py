"""Finds the matrix that an operator was given.

Operators take only tensors, so a matrix is a list of them: its offsets and its columns, or the
handle of a plan.
"""

from __future__ import annotations

import weakref

import torch
from torch import Tensor

from .._matrix import Array, Pattern
from .._planned import BY_NUMBER, Planned
from ._graph import Graph

#: Each plan's pattern and its transpose, for the products that the plan itself does not do.
_graphs: weakref.WeakKeyDictionary[Planned, list[Graph]] = weakref.WeakKeyDictionary()
#: Its own values, and the handle that it had when they were read.
_values: weakref.WeakKeyDictionary[Planned, tuple[Array, Tensor]] = weakref.WeakKeyDictionary()


def planned(matrix: list[Tensor]) -> Planned:
    number, changes = matrix[0].tolist()
    found = BY_NUMBER.get(number)
    if found is None or found.handle[1] != changes:
        raise ValueError("the plan was changed or dropped before its backward pass")
    if found.dtype.kind == "c":
        raise TypeError("spmm takes a real matrix")
    return found


def graph(matrix: list[Tensor], shape: list[int], is_transposed: bool) -> Graph:
    """The pattern as it multiplies. A tensor's is read afresh, since its owner may write it."""
    if len(matrix) == 2:
        offsets, columns = (each.cpu().contiguous().numpy() for each in matrix)
        pattern = Pattern("csr", (shape[0], shape[1]), offsets, columns)
        return Graph(pattern.transposed() if is_transposed else pattern)
    found = planned(matrix)
    if found not in _graphs:
        pattern = found.pattern()
        _graphs[found] = [Graph(pattern), Graph(pattern.transposed())]
    return _graphs[found][is_transposed]


def values(matrix: list[Tensor], given: Tensor | None, like: Tensor) -> Tensor:
    """Those that were given, or else the plan's own."""
    if given is not None:
        if len(matrix) == 1 and not planned(matrix).has_given_order:
            raise ValueError(
                "this plan sorted its entries, so it does not know the order of your values; "
                "plan a sorted CSR matrix, or plan with changing_values=True"
            )
        return given
    found = planned(matrix)
    if found not in _values or _values[found][0] is not found.handle:
        _values[found] = found.handle, torch.from_numpy(found.source()[1]).to(like.device)
    return _values[found][1].to(like.dtype)
