"""Finds a model's linear layers, and reports what became of each."""

from __future__ import annotations

import collections
import dataclasses
import re
from typing import Any

from torch import Tensor, nn

from . import _tensors


@dataclasses.dataclass
class Report:
    """What was done to each layer that was changed, and why each other was not, by name."""

    changed: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"Changed {len(self.changed)} layers, and skipped {len(self.skipped)}."]
        for verb, notes in [("changed", self.changed), ("skipped", self.skipped)]:
            lines += [f"{verb} {name!r}: {note}" for name, note in notes.items()]
        return "\n".join(lines)


def is_conv1d(module: nn.Module) -> bool:
    """Whether it is the linear layer of GPT-2 and its kin, whose weight is transposed."""
    kind = type(module)
    return (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D")


def is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or is_conv1d(module)


def weight_of(layer: nn.Module) -> Tensor:
    """Its weight as outputs x inputs. That is a view, if the weight is a parameter."""
    weight: Tensor = current(layer, "weight")
    return weight.T if is_conv1d(layer) else weight


def current(layer: nn.Module, name: str) -> Any:
    """The weight or the bias that its next call would use. A hook's result may be out of date."""
    if hasattr(layer, f"{name}_orig") and hasattr(layer, f"{name}_mask"):
        return getattr(layer, f"{name}_orig") * getattr(layer, f"{name}_mask")
    if isinstance(vars(layer).get(name), Tensor) and layer._forward_pre_hooks:
        raise ValueError(f"a hook computes the layer's {name}; remove the hook first")
    return getattr(layer, name)


def find(model: nn.Module, include: str | None, report: Report) -> dict[str, nn.Module]:
    """The linear layers whose weights are plain and their own. It reports the others."""
    owners = collections.Counter(
        id(parameter) for module in model.modules() for parameter in module.parameters(False)
    )
    try:
        wanted = re.compile(include or "")
    except re.error as error:
        raise ValueError(f"include is not a regular expression: {error}") from None
    found = {}
    for name, layer in model.named_modules():
        if not is_linear(layer):
            continue
        own = dict(layer.named_parameters(recurse=False))
        if not wanted.search(name):
            report.skipped[name] = "its name does not match `include`"
        elif "weight" not in own:
            report.skipped[name] = "its weight is computed from other parameters"
        elif any(owners[id(parameter)] > 1 for parameter in own.values()):
            report.skipped[name] = "it shares a parameter with another module"
        elif type(own["weight"]) is not nn.Parameter or own["weight"].dtype not in _tensors.FLOATS:
            report.skipped[name] = "its weight is not a plain tensor of floats"
        elif own["weight"].is_meta:
            report.skipped[name] = "its weight is not loaded"
        else:
            found[name] = layer
    return found
