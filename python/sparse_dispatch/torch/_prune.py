"""Prunes a model's linear layers, a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from . import _layers, _methods
from ._calibration import Calibration, evaluating
from ._layers import Report
from ._methods import Sparsity

_CALIBRATED = {"sparsegpt": _methods.sparsegpt, "wanda": _methods.wanda}
#: What transformers calls the small layers that choose among experts, and that give the result.
_ROUTERS = ("gate", "router", "shared_expert_gate")
_HEADS = ("lm_head", "classifier", "score", "qa_outputs")


def prune(
    model: nn.Module,
    pattern: str | float,
    calibration: Iterable[Any] | None = None,
    *,
    method: str = "sparsegpt",
    include: str | None = None,
    progress: bool = True,
) -> Report:
    """Sets some of the weights of the model's linear layers to zero, in place.

    Args:
        pattern: "2:4" keeps two of every four weights along a layer's inputs, and any "N:M" works
            likewise. A number is a share of zeros, in no pattern.
        calibration: Batches like the model's real inputs. Each is a tensor, a tuple of arguments
            or a dict of keywords.
        method: "sparsegpt" loses least. "wanda" is quicker. "magnitude" needs no batches, and
            ruins a model that is not trained again.
        include: A regular expression that a layer's name must contain.
        progress: Whether to show a progress bar.
    """
    sparsity = Sparsity.parse(pattern)
    if method != "magnitude" and method not in _CALIBRATED:
        raise ValueError(f"method must be sparsegpt, wanda or magnitude, not {method!r}")
    is_one_batch = isinstance(calibration, Tensor | Mapping)
    batches = [calibration] if is_one_batch else [*(() if calibration is None else calibration)]
    if method != "magnitude" and not batches:
        raise ValueError(
            f'{method} needs calibration batches; only method="magnitude" prunes without them'
        )

    report = Report()
    with torch.no_grad(), evaluating(model):
        layers = _choose(model, sparsity, include, report)
        if method == "magnitude":
            inputs: Iterable[tuple[str, Tensor | None]] = dict.fromkeys(layers).items()
        else:
            calibrated = Calibration(model, layers, batches)
            for name in [name for name in layers if name not in calibrated.reached]:
                report.skipped[name] = "no batch calls it"
                del layers[name]
            inputs = _statistics(calibrated, is_diagonal=method == "wanda")
        bar = tqdm(inputs, "Pruning", len(layers), unit="layer", disable=not progress)
        for name, statistic in bar:
            weight = _layers.weight_of(layers[name])
            wide = weight.to(torch.promote_types(weight.dtype, torch.float32))
            if statistic is None:
                pruned = _methods.magnitude(wide, sparsity)
            else:
                pruned = _CALIBRATED[method](wide, statistic, sparsity)
            most = torch.finfo(weight.dtype).max
            weight.copy_(pruned.clamp(-most, most))
            zeros = 1 - int(torch.count_nonzero(weight)) / weight.numel()
            report.changed[name] = f"{zeros:.1%} zeros, by {method}"
    return report


def _choose(
    model: nn.Module, sparsity: Sparsity, include: str | None, report: Report
) -> dict[str, nn.Module]:
    is_transformers = hasattr(model, "get_output_embeddings")
    head = model.get_output_embeddings() if is_transformers else None
    chosen = {}
    for name, layer in _layers.find(model, include, report).items():
        weight, last = _layers.weight_of(layer), name.rpartition(".")[2]
        if layer is head or is_transformers and last in _HEADS:
            report.skipped[name] = "it is the output head"
        elif is_transformers and last in _ROUTERS:
            report.skipped[name] = "it routes to experts"
        elif not weight.numel():
            report.skipped[name] = "it has no weights"
        elif weight.shape[1] % (sparsity.group or 1):
            report.skipped[name] = (
                f"its {weight.shape[1]} inputs are not a multiple of {sparsity.group}"
            )
        elif not weight.isfinite().all():
            raise ValueError(f"{name!r} has weights that are not finite")
        else:
            chosen[name] = layer
    return chosen


def _statistics(calibration: Calibration, is_diagonal: bool) -> Iterator[tuple[str, Tensor | None]]:
    """Each layer with ``X.T @ X`` of its inputs, or the diagonal of that."""
    sums: dict[str, Tensor] = {}

    def observe(name: str, inputs: Tensor) -> None:
        x = inputs.to(torch.promote_types(inputs.dtype, torch.float32))
        term = x.square().sum(0) if is_diagonal else x.T @ x
        sums[name] = sums[name].add_(term) if name in sums else term

    for names in calibration.stages(observe):
        # Pruning an earlier layer may have turned every input away from an expert.
        yield from ((name, sums.pop(name)) for name in names if name in sums)
