"""Swaps a pruned model's linear layers for sparse ones."""

from __future__ import annotations

import torch
from torch import nn

from . import _layers
from ._layers import Report
from ._linear import SparseLinear

#: From this share of weights, the planner converts to nothing but dense.
_FULL = 0.9


def sparsify(model: nn.Module, *, width: int = 1, include: str | None = None) -> Report:
    """Replaces, in place, each linear layer for which the planner finds a faster format than dense.

    Args:
        width: How many inputs a layer will usually get at once. That is 1 when generating text.
        include: A regular expression that a layer's name must contain.
    """
    report = Report()
    places: dict[nn.Module, list[tuple[nn.Module, str]]] = {}
    for parent in model.modules():
        for key, child in parent._modules.items():
            places.setdefault(child, []).append((parent, key))

    layers = _layers.find(model, include, report)
    for name in list(layers):
        # Each dense layer is let go as it is replaced, so that the model is never held twice.
        layer = layers.pop(name)
        why_not = _why_not(layer) if layer in places else "it is the whole model"
        if why_not is None:
            sparse = SparseLinear.from_dense(layer, width)
            decision = sparse.decision
            if decision.format != "dense":
                for parent, key in places.pop(layer):
                    setattr(parent, key, sparse)
                report.changed[name] = str(decision)
                continue
            why_not = f"a dense product is fastest: {decision.reason}"
        report.skipped[name] = why_not
    return report


def _why_not(layer: nn.Module) -> str | None:
    if type(layer) is not nn.Linear and not _layers.is_conv1d(layer):
        return f"it is a {type(layer).__name__}, which may do more than multiply"
    hooks = ["_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"]
    if "forward" in vars(layer) or any(getattr(layer, kind) for kind in hooks):
        return "it has hooks, which a new layer would lose"
    if layer.weight.device.type not in ("cpu", "cuda"):
        return f"it is on {layer.weight.device}"
    kept, count = int(torch.count_nonzero(layer.weight)), layer.weight.numel()
    if kept >= _FULL * count:
        return f"only {1 - kept / max(count, 1):.0%} of its weights are zero"
    return None
