"""Notices a write to a dense copy of a layer's weight, which a dense layer would have taken."""

from __future__ import annotations

import weakref

import torch
from torch import Tensor, nn

from ._weights import writes

#: For each layer, an empty tensor that counts the writes to its last copy, and their number then.
_watched: weakref.WeakKeyDictionary[nn.Module, tuple[Tensor, int | None]] = (
    weakref.WeakKeyDictionary()
)


def watch(layer: nn.Module, copy: Tensor) -> None:
    counter = copy.detach()
    counter.data = counter.new_empty(0)
    _watched[layer] = counter, writes(counter)


def forget(layer: nn.Module) -> None:
    _watched.pop(layer, None)


def check(layer: nn.Module) -> None:
    """Raises once for a write, so that the layer can still be saved."""
    found = None if torch.compiler.is_compiling() else _watched.get(layer)
    if found is not None and writes(found[0]) != found[1]:
        forget(layer)
        raise RuntimeError(
            "a copy of a sparse layer's weight, from state_dict() or .weight, was written in "
            "place, which left the layer as it was; write to .values, or call load_state_dict"
        )
