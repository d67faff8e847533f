"""Shows each part of a model the inputs that it gets once the parts before it have been pruned.

A stage is a block of the model, such as a transformer's layer. Where one stage only takes the
output of the last, it is run alone. Otherwise the whole model is run for it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

#: Is given a layer's name and its inputs, one in each row.
Observer = Callable[[str, Tensor], None]


@dataclasses.dataclass
class _Call:
    """One call of a stage. Its first argument is left out, since that is what pruning changes."""

    stage: nn.Module
    rest: tuple[Any, ...]
    keywords: dict[str, Any]
    follows_last: bool

    def repeat(self, first: Tensor) -> Tensor:
        return _main_output(self.stage(first.clone(), *self.rest, **self.keywords))


class Calibration:
    """Making one runs every batch, so a bad batch is found before anything is pruned."""

    def __init__(self, model: nn.Module, layers: dict[str, nn.Module], batches: list[Any]) -> None:
        self._model, self._layers, self._batches = model, layers, batches
        self._stage_of = {name: _stage(model, name) for name in layers}
        #: The layers that the batches reach, in the order that they do.
        self.reached: dict[str, None] = {}
        self._calls = [self._record(batch) for batch in batches]

    def stages(self, observe: Observer) -> Iterator[list[str]]:
        """Yields each stage's layers once `observe` has seen their inputs, to have them pruned."""
        names: dict[nn.Module, list[str]] = {}
        for name in self.reached:
            names.setdefault(self._stage_of[name], []).append(name)
        # For each batch, the last stage's call and its first argument.
        held: list[tuple[int, Tensor] | None] = [None] * len(self._batches)
        for stage, own in names.items():
            for index, batch in enumerate(self._batches):
                with self._observing(own, batch, observe):
                    held[index] = self._run(stage, batch, self._calls[index], held[index])
            yield own

    def _run(
        self,
        stage: nn.Module,
        batch: Any,
        calls: list[_Call],
        last: tuple[int, Tensor] | None,
    ) -> tuple[int, Tensor] | None:
        places = [place for place, call in enumerate(calls) if call.stage is stage]
        if len(places) != 1:
            if places:
                _forward(self._model, batch)
            return None
        [place] = places
        if last is not None and last[0] == place - 1 and calls[place].follows_last:
            first = calls[place - 1].repeat(last[1])
            calls[place].repeat(first)
            return place, first
        seen: list[Tensor] = []
        with stage.register_forward_pre_hook(
            lambda _, given: seen.extend(x.clone() for x in given[:1] if isinstance(x, Tensor))
        ):
            _forward(self._model, batch)
        return (place, seen[0]) if seen else None

    def _record(self, batch: Any) -> list[_Call]:
        calls: list[_Call] = []
        # The last stage's output, and a copy that shows whether it has been written since.
        passed: list[Tensor] = []

        def enter(stage: nn.Module, given: tuple[Any, ...], keywords: dict[str, Any]) -> None:
            first = given[0] if given else None
            is_plain = isinstance(first, Tensor) and not first.is_nested
            can_repeat = is_plain and _is_constant([given[1:], keywords], first)
            follows = can_repeat and bool(passed) and given[0] is passed[0]
            follows = follows and torch.equal(*passed)
            rest = (given[1:], keywords) if can_repeat else ((), {})
            calls.append(_Call(stage, *rest, follows))
            passed.clear()
            repeatable[0] = can_repeat

        def leave(_: nn.Module, __: Any, output: Any) -> None:
            main = _main_output(output)
            if repeatable[0] and isinstance(main, Tensor):
                passed[:] = [main, main.clone()]

        def check(name: str, inputs: Tensor) -> None:
            if not inputs.float().square().sum().isfinite():
                raise ValueError(f"the batches give {name!r} inputs that are not finite")
            if len(inputs):
                self.reached[name] = None

        repeatable = [False]
        with ExitStack() as hooks, self._observing(list(self._layers), batch, check):
            for stage in set(self._stage_of.values()):
                hooks.enter_context(stage.register_forward_pre_hook(enter, with_kwargs=True))
                hooks.enter_context(stage.register_forward_hook(leave))
            _forward(self._model, batch)
        return calls

    @contextmanager
    def _observing(self, names: list[str], batch: Any, observe: Observer) -> Iterator[None]:
        mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
        has_two_texts = getattr(getattr(self._model, "config", None), "is_encoder_decoder", False)

        def hook(name: str) -> Callable[..., None]:
            def see(_: nn.Module, given: tuple[Any, ...], keywords: dict[str, Any]) -> None:
                x = [*given, *keywords.values()][0]
                x = torch.cat(x.unbind()) if x.is_nested else x
                # Padding is no part of the text. A decoder's tokens are others than the mask's.
                has_padding = isinstance(mask, Tensor) and mask.shape == x.shape[:-1]
                has_padding &= not (has_two_texts and "decoder" in name)
                observe(name, x[mask != 0] if has_padding else x[None].flatten(0, -2))

            return see

        with ExitStack() as hooks:
            for name in names:
                layer = self._layers[name]
                hooks.enter_context(layer.register_forward_pre_hook(hook(name), with_kwargs=True))
            yield


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turns off dropout, and the cache of keys and values that would keep a stage from repeating."""
    modes = {module: module.training for module in model.modules()}
    configs = (module.config for module in modes if hasattr(module, "config"))
    cached = [config for config in configs if getattr(config, "use_cache", False) is True]
    try:
        model.eval()
        for config in cached:
            config.use_cache = False
        yield
    finally:
        for config in cached:
            config.use_cache = True
        for module, mode in modes.items():
            module.training = mode


def _stage(model: nn.Module, name: str) -> nn.Module:
    """The member of the outermost list of modules that holds this layer, or else the layer."""
    module = model
    for key in name.split(".") if name else []:
        parent, module = module, module.get_submodule(key)
        if isinstance(parent, nn.ModuleList | nn.Sequential) and not isinstance(
            module, nn.ModuleList | nn.ModuleDict
        ):
            break
    return module


def _forward(model: nn.Module, batch: Any) -> None:
    """A model may write to its input, and the batch will be needed again."""
    if isinstance(batch, Mapping):
        model(**tree_map_only(Tensor, Tensor.clone, dict(batch)))
    else:
        arguments = batch if isinstance(batch, tuple | list) else [batch]
        model(*tree_map_only(Tensor, Tensor.clone, list(arguments)))


def _main_output(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) and output else output


def _is_constant(value: Any, hidden: Tensor) -> bool:
    """Whether it holds no state that a call might change, and no activations that pruning might."""
    if isinstance(value, dict):
        return _is_constant([*value.values()], hidden)
    if isinstance(value, tuple | list):
        return all(_is_constant(each, hidden) for each in value)
    if isinstance(value, Tensor):
        is_alike = value.dim() == hidden.dim() > 0 and value.size(-1) == hidden.size(-1)
        return not (is_alike and value.is_floating_point())
    return value is None or isinstance(value, int | float | str)
