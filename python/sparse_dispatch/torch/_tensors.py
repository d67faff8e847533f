"""Hands PyTorch's tensors, and its threads, to the native module."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from .. import _gpu, _native

Result = TypeVar("Result")

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)

# PyTorch's threads spin between its operators, and would take the cores from ours. So our
# products run on its threads, wherever those are OpenMP's.
with suppress(AttributeError):
    _parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    _native.lend_openmp(ctypes.cast(_parallel, ctypes.c_void_p).value or 0)


_is_jit_tracing = getattr(torch.jit, "is_tracing", bool)


def is_unobserved(x: Tensor) -> bool:
    """Whether nothing would see an operator on `x`, so that the 25 µs of its dispatch can be saved."""
    return not (
        torch.compiler.is_compiling()
        or torch.is_grad_enabled()
        or type(x) is not Tensor
        or torch.overrides.has_torch_function_unary(x)
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_any_autocast_enabled()
        or _is_jit_tracing()
        or forward_ad._current_level >= 0
        or x.is_meta
        or x.is_neg()
    )


def is_real(tensor: Tensor) -> bool:
    """Whether it has elements to look at, and is not standing in for one in a trace."""
    return not (
        torch.compiler.is_compiling()
        or _is_jit_tracing()
        or torch._C._are_functorch_transforms_active()
        or type(tensor.detach()) is not Tensor
        or tensor.is_meta
    )


def refuse_forward_mode() -> None:
    """PyTorch would give a custom operator a tangent of zero."""
    if forward_ad._current_level >= 0:
        raise NotImplementedError("sparse products have no forward-mode derivatives")


def gpu_of(tensor: Tensor) -> int | None:
    return None if tensor.is_cpu else _gpu.ordinal(tensor.device)


def on_host(tensor: Tensor) -> Any:
    """The capsule of a contiguous tensor with the same elements."""
    return to_dlpack(tensor.detach().cpu().contiguous())


def call(native: Callable[..., Result], first: Tensor, *others: Tensor | None) -> Result:
    """Calls `native` with the tensors' capsules, in the order of the current stream."""
    capsules = [None if each is None else to_dlpack(each) for each in (first, *others)]
    gpu = gpu_of(first)
    if gpu is None:
        return native(*capsules)
    theirs = torch.cuda.current_stream(gpu).cuda_stream
    _native.take_over(gpu, theirs)
    try:
        return native(*capsules)
    finally:
        _native.hand_over(gpu, theirs)
