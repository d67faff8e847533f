"""A pruned layer's product, as an operator of its values and its bitmask.

The operators are pure. Their plans are a cache that lasts as long as the bitmask's memory.
"""

from __future__ import annotations

import dataclasses
import hashlib
import math
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.dlpack import to_dlpack

from .. import _native
from .._matrix import Array, Pattern
from .._planned import Options
from . import _tensors
from ._graph import Graph

#: A backward pass stands for a whole training run.
_MANY = 1 << 20


def pack(mask: Tensor) -> Tensor:
    """Column c goes to bit ``c % 8`` of byte ``c // 8``. One more byte makes each row sum to 0."""
    bits = np.packbits(mask.cpu().numpy(), axis=1, bitorder="little")
    checked = np.hstack([bits, -bits.sum(1, np.uint8, keepdims=True)])
    return torch.from_numpy(np.ascontiguousarray(checked)).to(mask.device)


def check(bitmask: Tensor) -> None:
    if bitmask.sum(1, dtype=torch.uint8).any():
        raise RuntimeError(
            "a sparse layer's bitmask has been damaged, as by averaging a model's buffers; "
            "give AveragedModel use_buffers=False, or load a state dict"
        )


def unpack(bitmask: Tensor, inputs: int) -> Tensor:
    places = 1 << torch.arange(8, dtype=torch.uint8, device=bitmask.device)
    return (bitmask[:, :, None] & places).flatten(1)[:, :inputs] != 0


def writes(tensor: Tensor) -> int | None:
    """How often it has been written. An inference tensor does not count that."""
    try:
        return None if tensor.is_inference() else tensor._version
    except RuntimeError:  # It was one, until its data was replaced.
        return None


def _stamp(values: Tensor) -> tuple[Any, ...]:
    """What any write changes. It is empty if something could write them without counting.

    That is NumPy or another process, either of which fixes the memory's size, or a flat vector of
    parameters, of which they are a part.
    """
    memory, count, given = values.untyped_storage(), writes(values), getattr(values, "given", None)
    if count is None or not memory.resizable() or memory.nbytes() > values.nbytes:
        return ()
    given_count = 0 if given is None else writes(given)
    return () if given_count is None else (values.data_ptr(), count, given_count)


class Weights:
    def __init__(self, key: tuple[Any, ...], inputs: int, width: int) -> None:
        self.key, self.inputs = key, inputs
        self.options = Options(width=width, by_columns=True)
        #: Sharded training writes without counting, so trained values are read for each product.
        self.is_trained = False
        self._plan: _native.Plan | None = None
        self._graph: Graph | None = None
        self._stamp: tuple[Any, ...] = ()
        self._bitmask_stamp: tuple[Any, ...] = ()
        #: Holding the values keeps any others from taking their address.
        self._values = torch.empty(0)

    @staticmethod
    def of(bitmask: Tensor, inputs: int, width: int) -> Weights:
        memory, stamp = bitmask.untyped_storage(), (bitmask.data_ptr(), writes(bitmask))
        found = _cache.get(memory)
        if found is None or found._bitmask_stamp != stamp or found.inputs != inputs:
            # Distributed training rewrites each buffer at every step, with the same bits.
            digest = hashlib.sha256(bitmask.cpu().contiguous().numpy()).digest()
            key = (digest, bitmask.shape, inputs)
            if found is None or found.key != key:
                check(bitmask)
                found = _cache[memory] = Weights(key, inputs, width)
            found._bitmask_stamp = stamp
        return found

    @staticmethod
    def end_training(bitmask: Tensor) -> None:
        found = _cache.get(bitmask.untyped_storage())
        if found is not None and (found.is_trained or found.options.transposed_runs):
            del _cache[bitmask.untyped_storage()]

    def _pattern(self, bitmask: Tensor) -> Pattern:
        mask: Array = unpack(bitmask.cpu(), self.inputs).numpy()
        return Pattern.of_mask(mask)

    def plan(
        self, values: Tensor, bitmask: Tensor, backward_width: int | None = None
    ) -> _native.Plan:
        plan, options = self._plan, self.options
        stamp = _stamp(values)
        is_current = bool(stamp) and stamp == self._stamp and not self.is_trained
        if plan is not None and is_current and backward_width is None:
            return plan

        if backward_width is not None and not options.transposed_runs:
            width = max(backward_width, 1)
            options = dataclasses.replace(options, width=width, transposed_runs=_MANY)
        if plan is not None and not is_current and not options.changing_values:
            options = dataclasses.replace(options, changing_values=True)
        if plan is None or options is not self.options or values.dtype != self._values.dtype:
            gpu, pattern = _tensors.gpu_of(bitmask), self._pattern(bitmask)
            plan = _native.Plan(gpu, pattern, _tensors.on_host(values), options, True)
        elif not is_current:
            _tensors.call(lambda new: plan.set_values(new, True), values.contiguous())
        self._plan, self.options = plan, options
        self._stamp, self._values = stamp, values.detach()
        return plan

    def sample(self, bitmask: Tensor, left: Tensor, right: Tensor) -> Tensor:
        self.is_trained = True
        self._graph = self._graph or Graph(self._pattern(bitmask))
        return self._graph.sample(left, right)


_cache: weakref.WeakKeyDictionary[torch.UntypedStorage, Weights] = weakref.WeakKeyDictionary()


def _after_step(optimiser: torch.optim.Optimizer, *_: object) -> None:
    """A fused optimiser does not count its writes."""
    if _cache:
        groups = (group["params"] for group in optimiser.param_groups)
        written = {
            each.data_ptr() for group in groups for each in group if each.layout == torch.strided
        }
        for weights in list(_cache.values()):
            if weights._values.data_ptr() in written:
                weights._stamp = ()


register_optimizer_step_post_hook(_after_step)


def multiply(
    x: Tensor,
    values: Tensor,
    bitmask: Tensor,
    bias: Tensor | None,
    inputs: int,
    width: int,
    is_backward: bool,
) -> Tensor:
    """``x @ W.T + bias``, or backward ``x @ W``, for an `x` of any leading dimensions."""
    leading = x.shape[:-1]
    y = x.new_empty(*leading, inputs if is_backward else bitmask.shape[0])
    x = x.contiguous() if len(leading) > 1 else x
    weights = Weights.of(bitmask, inputs, width)
    if is_backward:
        plan = weights.plan(values, bitmask, math.prod(leading))
        _tensors.call(plan.linear_backward, x, y, bias)
    elif x.is_cpu:
        run = weights.plan(values, bitmask).linear
        run(to_dlpack(x), to_dlpack(y), None if bias is None else to_dlpack(bias))
    else:
        _tensors.call(weights.plan(values, bitmask).linear, x, y, bias)
    return y


linear = torch.library.custom_op("sparse_dispatch::linear", multiply, mutates_args=())


@linear.register_fake
def _(
    x: Tensor,
    values: Tensor,
    bitmask: Tensor,
    bias: Tensor | None,
    inputs: int,
    width: int,
    is_backward: bool,
) -> Tensor:
    return x.new_empty(*x.shape[:-1], inputs if is_backward else bitmask.shape[0])


@torch.library.custom_op("sparse_dispatch::linear_sample", mutates_args=())
def _sample(at_outputs: Tensor, at_inputs: Tensor, bitmask: Tensor, nnz: int, width: int) -> Tensor:
    """``at_outputs.T @ at_inputs`` at the weights that are kept."""
    weights = Weights.of(bitmask, at_inputs.shape[1], width)
    return weights.sample(bitmask, at_outputs.T, at_inputs.T)


@_sample.register_fake
def _(at_outputs: Tensor, at_inputs: Tensor, bitmask: Tensor, nnz: int, width: int) -> Tensor:
    return at_inputs.new_empty(nnz)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, values, bitmask, _, ctx.inputs, ctx.width, ctx.is_backward = inputs
    ctx.save_for_backward(x if values.requires_grad else None, values, bitmask)


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor[None].flatten(0, -2)


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, values, bitmask = ctx.saved_tensors
    wants_x, wants_values, _, wants_bias = ctx.needs_input_grad[:4]
    to_x = to_values = to_bias = None
    if wants_x:
        to_x = linear(gradient, values, bitmask, None, ctx.inputs, ctx.width, not ctx.is_backward)
    if wants_values:
        left, right = map(_as_rows, (x, gradient) if ctx.is_backward else (gradient, x))
        to_values = _sample(left, right, bitmask, len(values), ctx.width)
    if wants_bias:
        to_bias = _as_rows(gradient).sum(0)
    return to_x, to_values, None, to_bias, None, None, None


linear.register_autograd(_differentiate, setup_context=_save)
