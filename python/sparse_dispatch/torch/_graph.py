"""A pattern whose values come with each call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._matrix import Array, Pattern
from . import _tensors


class Graph:
    """It makes each native object when that is first needed, and keeps it."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self._natives: dict[tuple[Any, ...], Any] = {}

    def _made(self, kind: Any, like: Tensor, pattern: Pattern) -> Any:
        key = (kind, like.dtype, like.device)
        if key not in self._natives:
            example = _tensors.on_host(torch.empty(0, dtype=like.dtype, device="cpu"))
            self._natives[key] = kind(_tensors.gpu_of(like), pattern, example)
        return self._natives[key]

    def aggregate(self, values: Tensor, x: Tensor, reduce: str) -> tuple[Tensor, Tensor | None]:
        """Gives Y, and for a maximum or a minimum the column that won."""
        pattern = self.pattern
        values, y = values.contiguous(), x.new_empty(pattern.shape[0], x.shape[1])
        if x.is_cpu and reduce == "sum":
            _tensors.call(functools.partial(_native.multiply, pattern), values, x, y)
            return y, None
        has_winners = reduce in ("max", "min")
        winners = torch.empty_like(y, dtype=torch.int32) if has_winners else None
        native = self._made(_native.Aggregator, x, pattern)
        _tensors.call(functools.partial(native.run, reduce), values, x, y, winners)
        return y, winners

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """``left @ right.T`` at each entry."""
        pattern, _, ranks = self._sorted
        values = left.new_empty(len(pattern.second))
        native = self._made(_native.Sampler, left, pattern)
        _tensors.call(native.run, left, right, values)
        return values if ranks is None else values[torch.from_numpy(ranks).to(left.device)]

    def row_lengths(self) -> Tensor:
        return torch.from_numpy(np.diff(self._sorted[0].first))

    def route(
        self, values: Tensor, x: Tensor, winners: Tensor, y_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradients of the values and of X, where each element of Y is one term."""
        (rows, cols), (_, positions, ranks) = self.pattern.shape, self._sorted
        wide = torch.promote_types(x.dtype, torch.float32)
        values_gradient = x.new_zeros(len(positions), dtype=wide)
        x_gradient = x.new_zeros(x.shape, dtype=wide)
        if ranks is not None:
            order = torch.from_numpy(ranks).to(x.device)
            values = values_gradient.index_add(0, order, values.to(wide))
        if len(positions):
            has_term, columns = winners >= 0, winners.long().clamp_(min=0)
            starts = torch.arange(rows, device=x.device)[:, None] * cols
            entries = torch.searchsorted(
                torch.from_numpy(positions).to(x.device), starts + columns
            ).clamp_(max=len(positions) - 1)
            y_gradient = y_gradient.to(wide)
            to_x = torch.where(has_term, y_gradient * values[entries], 0)
            to_values = torch.where(has_term, y_gradient * x.gather(0, columns), 0)
            x_gradient.scatter_add_(0, columns, to_x)
            values_gradient.index_add_(0, entries.flatten(), to_values.flatten())
        if ranks is not None:
            values_gradient = values_gradient[order]
        return values_gradient.to(x.dtype), x_gradient.to(x.dtype)

    @functools.cached_property
    def _sorted(self) -> tuple[Pattern, Array, Array | None]:
        """The pattern as sorted CSR, its positions, and if that moves any entry, where each goes.

        A product has checked the pattern by now.
        """
        positions = self.pattern.positions()
        if self.pattern.storage == "csr" and (positions[1:] > positions[:-1]).all():
            return self.pattern, positions, None
        positions, ranks = np.unique(positions, return_inverse=True)
        rows, cols = self.pattern.shape
        offsets = np.searchsorted(positions, np.arange(rows + 1) * cols)
        return Pattern("csr", (rows, cols), offsets, positions % cols), positions, ranks
