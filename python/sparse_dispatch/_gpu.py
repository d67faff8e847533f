"""Other libraries' arrays on a GPU, and the order of their work and ours."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _native

#: DLPack's numbers for a GPU's own memory, and for managed memory.
_ON_CUDA = (2, 13)


def ordinal(device: object) -> int | None:
    """The GPU that a device's name stands for, or `None` for the CPU."""
    if str(device) == "cpu":
        return None
    match = re.fullmatch(r"cuda(?::([0-9]{1,9}))?", str(device))
    if not match:
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    return int(match[1] or 0)


def holds(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _ON_CUDA


def empty(like: Any, shape: tuple[int, ...]) -> Any:
    """A new array of the same library, type and device."""
    if _is_from("torch", "Tensor", like):
        return like.new_empty(shape)
    if _is_from("cupy", "ndarray", like):
        with like.device:
            return sys.modules["cupy"].empty(shape, like.dtype)
    return like.__array_namespace__().empty(shape, dtype=like.dtype, device=like.device)


@contextmanager
def borrowed(gpu: int, *arrays: Any) -> Iterator[list[Any]]:
    """Gives the arrays' capsules, for work that follows theirs. Their later work follows ours."""
    if not all(holds(array) and array.__dlpack_device__()[1] == gpu for array in arrays):
        raise ValueError(f"the matrix is on cuda:{gpu}, so its operands must be too")
    theirs = _current_stream(gpu, arrays[0])
    if theirs is not None:
        _native.take_over(gpu, theirs)
    capsules = [array.__dlpack__(stream=_native.stream(gpu)) for array in arrays]
    try:
        yield capsules
    finally:
        _native.hand_over(gpu, theirs)


def _current_stream(gpu: int, array: Any) -> int | None:
    """DLPack cannot name it. Where we cannot either, the caller waits for the result."""
    if _is_from("torch", "Tensor", array):
        return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)
    if _is_from("cupy", "ndarray", array):
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)
    return None


def _is_from(library: str, kind: str, array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get(library), kind, ()))
