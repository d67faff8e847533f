"""A sparse matrix times a dense one, with gradients and a choice of reductions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._plan import Plan
from .._planned import Planned
from . import _matrices, _tensors

_REDUCTIONS = ("sum", "mean", "max", "min")


def spmm(a: Tensor | Plan, x: Tensor, values: Tensor | None = None, reduce: str = "sum") -> Tensor:
    """Reduces the terms ``a[i, k] * x[k, j]`` over the entries of each row of `a`.

    Args:
        a: A CSR tensor, or a plan.
        x: A dense vector or matrix.
        values: One value for each entry, in the matrix's own order, to use in place of its own.
        reduce: "sum", "mean", "max" or "min". A row without entries gives 0.
    """
    _tensors.refuse_forward_mode()
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce must be sum, mean, max or min, not {reduce!r}")
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        raise TypeError("x must be a dense tensor")
    if x.dtype not in _tensors.FLOATS:
        raise TypeError(f"x must hold floats of 16 bits or more, not {x.dtype}")

    if isinstance(a, Plan):
        matrix, is_transposed = [torch.from_numpy(a._planned.handle)], a._is_transposed
        shape = a._planned.shape
        if not torch.compiler.is_compiling():
            # The backward pass must keep the plan alive.
            matrix[0].planned = a._planned
    elif isinstance(a, Tensor) and a.layout == torch.sparse_csr:
        if a.dim() != 2 or a.dense_dim():
            raise ValueError(f"the matrix must have two axes, not {a.dim()}")
        if a.device != x.device:
            raise ValueError(f"the matrix is on {a.device}, but x is on {x.device}")
        matrix, is_transposed = [a.crow_indices(), a.col_indices()], False
        shape, values = (a.shape[0], a.shape[1]), a.values() if values is None else values
    else:
        raise TypeError("the matrix must be a plan or a CSR tensor; see to_sparse_csr()")
    if x.dim() not in (1, 2) or x.shape[0] != a.shape[1]:
        raise ValueError(
            f"cannot multiply a matrix of shape {tuple(a.shape)} by x of {tuple(x.shape)}"
        )
    if values is not None:
        if not isinstance(values, Tensor):
            raise TypeError(f"the values must be a tensor, not {type(values).__name__}")
        if values.dim() != 1:
            raise ValueError(f"the values must be a vector, not of {tuple(values.shape)}")
        if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
            x = x.to(values.dtype)
        if values.dtype != x.dtype:
            raise TypeError(f"the values are {values.dtype}, but x is {x.dtype}")

    columns = x if x.dim() == 2 else x[:, None]
    y, _ = _aggregate(matrix, shape, is_transposed, values, columns, reduce)
    return y if x.dim() == 2 else y[:, 0]


def _multiply_planned(planned: Planned, is_transposed: bool, x: Tensor) -> Tensor:
    wide = x if x.dtype == torch.float64 else x.float()
    dtype = np.dtype(np.float64 if x.dtype == torch.float64 else np.float32)
    native, transposes = planned.native(dtype, is_transposed)
    y = wide.new_empty(planned.shape[is_transposed], x.shape[1])
    _tensors.call(lambda x, y: native.multiply(x, y, transposes), wide, y)
    return y.to(x.dtype)


@torch.library.custom_op("sparse_dispatch::aggregate", mutates_args=())
def _aggregate(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    values: Tensor | None,
    x: Tensor,
    reduce: str,
) -> tuple[Tensor, Tensor]:
    """Gives Y, and for a maximum or a minimum the columns that won."""
    if len(matrix) == 1 and _matrices.planned(matrix).gpu != _tensors.gpu_of(x):
        raise ValueError(f"x is on {x.device}, but the plan is not")
    if values is None and reduce == "sum":
        y, winners = _multiply_planned(_matrices.planned(matrix), is_transposed, x), None
    else:
        graph = _matrices.graph(matrix, shape, is_transposed)
        y, winners = graph.aggregate(_matrices.values(matrix, values, x), x, reduce)
    return y, x.new_empty(0, dtype=torch.int32) if winners is None else winners


@_aggregate.register_fake
def _(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    values: Tensor | None,
    x: Tensor,
    reduce: str,
) -> tuple[Tensor, Tensor]:
    y = x.new_empty(shape[is_transposed], x.shape[1])
    return y, x.new_empty(y.shape if reduce in ("max", "min") else 0, dtype=torch.int32)


@torch.library.custom_op("sparse_dispatch::row_lengths", mutates_args=())
def _row_lengths(
    matrix: list[Tensor], shape: list[int], is_transposed: bool, like: Tensor
) -> Tensor:
    return _matrices.graph(matrix, shape, is_transposed).row_lengths().to(like.device, torch.int64)


@_row_lengths.register_fake
def _(matrix: list[Tensor], shape: list[int], is_transposed: bool, like: Tensor) -> Tensor:
    return like.new_empty(shape[is_transposed], dtype=torch.int64)


@torch.library.custom_op("sparse_dispatch::sample", mutates_args=())
def _sample(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    nnz: int,
    left: Tensor,
    right: Tensor,
) -> Tensor:
    return _matrices.graph(matrix, shape, is_transposed).sample(left, right)


@_sample.register_fake
def _(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    nnz: int,
    left: Tensor,
    right: Tensor,
) -> Tensor:
    return left.new_empty(nnz)


@torch.library.custom_op("sparse_dispatch::route", mutates_args=())
def _route(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    values: Tensor | None,
    x: Tensor,
    winners: Tensor,
    y_gradient: Tensor,
) -> tuple[Tensor, Tensor]:
    graph = _matrices.graph(matrix, shape, is_transposed)
    gradient, x_gradient = graph.route(_matrices.values(matrix, values, x), x, winners, y_gradient)
    return x.new_empty(0) if values is None else gradient, x_gradient


@_route.register_fake
def _(
    matrix: list[Tensor],
    shape: list[int],
    is_transposed: bool,
    values: Tensor | None,
    x: Tensor,
    winners: Tensor,
    y_gradient: Tensor,
) -> tuple[Tensor, Tensor]:
    return x.new_empty(0 if values is None else values.shape), x.new_empty(x.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    matrix, ctx.shape, ctx.is_transposed, values, x, ctx.reduce = inputs
    # X is needed only for the values' gradient, or to follow the terms that won.
    is_needed = ctx.reduce in ("max", "min") or values is not None and values.requires_grad
    ctx.save_for_backward(values, x if is_needed else None, output[1], *matrix)
    ctx.planned = getattr(matrix[0], "planned", None)


def _differentiate(ctx: Any, y_gradient: Tensor, _: Tensor) -> tuple[Any, ...]:
    values, x, winners, *matrix = ctx.saved_tensors
    shape, is_transposed = ctx.shape, ctx.is_transposed
    wants_values, wants_x = ctx.needs_input_grad[3:5]
    to_values = to_x = None
    if ctx.reduce in ("max", "min"):
        to_values, to_x = _route(matrix, shape, is_transposed, values, x, winners, y_gradient)
    else:
        if ctx.reduce == "mean":
            lengths = _row_lengths(matrix, shape, is_transposed, winners).clamp(min=1)
            wide = torch.promote_types(y_gradient.dtype, torch.float32)
            y_gradient = (y_gradient / lengths[:, None].to(wide)).to(y_gradient.dtype)
        if wants_values:
            to_values = _sample(matrix, shape, is_transposed, len(values), y_gradient, x)
        if wants_x:
            to_x = _aggregate(matrix, shape, not is_transposed, values, y_gradient, "sum")[0]
    nothing = [None] * len(matrix)
    return nothing, None, None, to_values if wants_values else None, to_x, None


_aggregate.register_autograd(_differentiate, setup_context=_save)
