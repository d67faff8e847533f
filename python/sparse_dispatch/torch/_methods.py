"""The ways to prune one weight, given what its inputs were like."""

from __future__ import annotations

import dataclasses
import numbers
import re

import torch
from torch import Tensor

#: SparseGPT chooses its zeros, and passes on its errors, this many columns at a time.
_BLOCK = 128
#: The share of the mean that SparseGPT adds to the diagonal, so that it can be inverted.
_DAMPING = 0.01


@dataclasses.dataclass(frozen=True)
class Sparsity:
    """A share of zeros, which holds in each group of neighbouring inputs if there are groups."""

    share: float
    group: int | None = None

    @staticmethod
    def parse(pattern: str | float) -> Sparsity:
        if isinstance(pattern, str):
            match = re.fullmatch(r"\s*([0-9]{1,3}):([0-9]{1,3})\s*", pattern)
            if match and 0 < int(match[1]) < int(match[2]):
                return Sparsity(1 - int(match[1]) / int(match[2]), int(match[2]))
        elif isinstance(pattern, numbers.Real) and 0 <= pattern < 1:
            return Sparsity(float(pattern))
        raise ValueError(
            'the pattern must be like "2:4", or a share of zeros from 0 to below 1, '
            f"not {pattern!r}"
        )

    def dropped(self, scores: Tensor, rivals: int) -> Tensor:
        """Marks the lowest scores of each group, or else of each `rivals` in row-major order."""
        sets = scores.reshape(-1, self.group or rivals)
        return _lowest(sets, round(self.share * sets.shape[1])).view(scores.shape)


def _lowest(scores: Tensor, count: int) -> Tensor:
    places = scores.topk(count, dim=1, largest=False, sorted=False).indices
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, places, True)


def magnitude(weight: Tensor, sparsity: Sparsity) -> Tensor:
    return weight.masked_fill(sparsity.dropped(weight.abs(), weight.numel()), 0)


def wanda(weight: Tensor, squares: Tensor, sparsity: Sparsity) -> Tensor:
    """Ranks each output's weights by their size times the norm of their input.

    After Sun, Liu, Bair and Kolter, "A Simple and Effective Pruning Approach for Large Language
    Models" (2023). `squares` has each input's sum of squares.
    """
    scores = weight.abs() * squares.sqrt()
    return weight.masked_fill(sparsity.dropped(scores, weight.shape[1]), 0)


def sparsegpt(weight: Tensor, gram: Tensor, sparsity: Sparsity) -> Tensor:
    """Prunes from left to right, and moves the later weights to make up for each that is dropped.

    After Frantar and Alistarh, "SparseGPT: Massive Language Models Can Be Accurately Pruned in
    One-Shot" (2023). `gram` is ``X.T @ X`` over the layer's inputs.
    """
    steps = _update_steps(gram).to(weight.dtype)
    # Dropping a weight costs its square over that of its pivot. What is left of it then spreads
    # along the pivot's row.
    pivots = steps.diagonal().clone()[:, None]
    steps /= pivots
    # Each input's weights are contiguous here.
    columns = weight.T.clone(memory_format=torch.contiguous_format)
    (inputs, outputs), group = columns.shape, sparsity.group
    size = _BLOCK if group is None else group * max(_BLOCK // group, 1)
    for start in range(0, inputs, size):
        end = min(start + size, inputs)
        block, own_steps = columns[start:end], steps[start:end, start:end]
        removed = torch.zeros_like(block)
        if group is None:
            costs = (block / pivots[start:end]).abs()
            before, after = (round(sparsity.share * outputs * edge) for edge in (start, end))
            dropped = _lowest(costs.view(1, -1), after - before).view(block.shape)
        for place in range(end - start):
            if group is not None and place % group == 0:
                costs = block[place : place + group] / pivots[start + place :][:group]
                dropped = sparsity.dropped(costs.abs().T, group).T
            is_dropped = dropped[place if group is None else place % group]
            torch.mul(block[place], is_dropped, out=removed[place])
            block[place].masked_fill_(is_dropped, 0)
            block[place + 1 :].addr_(own_steps[place, place + 1 :], removed[place], alpha=-1)
        columns[end:].addmm_(steps[start:end, end:].T, removed, alpha=-1)
    return columns.T


def _update_steps(gram: Tensor) -> Tensor:
    """The upper Cholesky factor of the damped inverse."""
    damped = gram.to(torch.float64, copy=True)
    damped /= damped.diagonal().mean().clamp(min=torch.finfo(torch.float32).tiny)
    damped.diagonal().add_(_DAMPING)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(damped))
    return torch.linalg.cholesky(inverse, upper=True)
