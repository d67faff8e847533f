"""A linear layer that holds only the weights that pruning kept."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from .._plan import Decision
from . import _copies, _layers, _tensors, _weights
from ._weights import Weights


class _Values(nn.Parameter):
    """A parameter that counts writes through ``.data`` too, so that they reach the plan."""

    #: What ``data`` was last set to, which counts its own writes apart.
    given: Tensor | None = None

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, new: Tensor) -> None:
        Tensor.data.__set__(self, new)
        self.given = new.detach()
        if _weights.writes(self) is not None:
            torch.autograd.graph.increment_version(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _restore, (Tensor.detach(self), self.requires_grad)


class _Copy(_Values):
    """A dense copy of a weight, whose ``data`` counts writes likewise."""

    def detach(self) -> Tensor:
        """`nn.Parameter` takes only a subclass that this keeps."""
        detached = super().detach()
        detached.__class__ = _Copy
        return detached


def _restore(data: Tensor, requires_grad: bool) -> _Values:
    """Loaded memory has a fixed size, and would pass for NumPy's. Stored pickles name this."""
    return _Values(data if data.is_shared() else data.clone(), requires_grad)


class SparseLinear(nn.Module):
    """A drop-in for `torch.nn.Linear` that skips the zeros of its weight.

    Its parameters are ``values``, which are the kept weights row by row, and ``bias``. Its state
    dict is that of the dense layer, so either loads the other's.

    Args:
        weight: The dense weight, of outputs x inputs. It is copied.
        bias: It is copied too.
        width: How many inputs will usually come at once. Any other number works too.
    """

    bitmask: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None = None, width: int = 1) -> None:
        super().__init__()
        if weight.dtype not in _tensors.FLOATS:
            raise TypeError(f"the weight must be floats of 16 bits or more, not {weight.dtype}")
        if weight.dim() != 2 or bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError("the weight must be a matrix, and the bias as long as its columns")
        if width < 1:
            raise ValueError(f"width must be positive, not {width}")
        self.out_features, self.in_features = weight.shape
        self.width = width
        #: Whether the dense layer has its weight as inputs x outputs, as GPT-2's do.
        self._is_conv1d = False
        with torch.inference_mode(False), torch.no_grad():
            mask = _kept(weight)
            self.values = _Values(weight[mask], weight.requires_grad)
            self.register_buffer("bitmask", _weights.pack(mask), persistent=False)
            own = None if bias is None else nn.Parameter(bias.clone(), bias.requires_grad)
            self.register_parameter("bias", own)

    @classmethod
    def from_dense(cls, linear: nn.Module, width: int = 1) -> SparseLinear:
        """Copies a pruned `torch.nn.Linear`, or a ``Conv1D`` of transformers."""
        if not _layers.is_linear(linear):
            raise TypeError(f"expected a Linear layer, not {type(linear).__name__}")
        with torch.inference_mode(False), torch.enable_grad():
            layer = cls(_layers.weight_of(linear), _layers.current(linear, "bias"), width)
        layer._is_conv1d = _layers.is_conv1d(linear)
        return layer.train(linear.training)

    @property
    def weight(self) -> Tensor:
        """A dense copy, for code that reads a layer's weight. Gradients flow through it."""
        mask = _weights.unpack(self.bitmask, self.in_features)
        is_real = _tensors.is_real(self.values) and _tensors.is_real(self.bitmask)
        if is_real:
            _copies.check(self)
            _weights.check(self.bitmask)
        dense = self.values.new_zeros(mask.shape).masked_scatter(mask, self.values)
        dense = dense.T if self._is_conv1d else dense
        if is_real:
            _copies.watch(self, dense)
            dense.__class__ = _Copy
        return dense

    @property
    def decision(self) -> Decision:
        """The format and the kernel, with the reason."""
        weights = Weights.of(self.bitmask, self.in_features, self.width)
        return Decision._of(weights.plan(self.values, self.bitmask).decision)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"the layer has {self.in_features} inputs, but x has shape {tuple(x.shape)}"
            )
        _copies.check(self)
        # In a small model Python takes longer than the product, so inference has a short way.
        own, sizes = self._parameters, (self.in_features, self.width, False)
        if _tensors.is_unobserved(x) and "values" in own and "bias" in own:
            bitmask = self._buffers["bitmask"]
            return _weights.multiply(x, own["values"], bitmask, own["bias"], *sizes)

        _tensors.refuse_forward_mode()
        values, kind = self.values, "cuda" if x.is_cuda else "cpu"
        if torch.is_autocast_enabled(kind) and values.dtype != torch.float64:
            y = _weights.linear(x.to(values.dtype), values, self.bitmask, self.bias, *sizes)
            return y.to(torch.get_autocast_dtype(kind))
        return _weights.linear(x, values, self.bitmask, self.bias, *sizes)

    def train(self, mode: bool = True) -> SparseLinear:
        if not mode:
            Weights.end_training(self.bitmask)
        super().train(mode)
        return self

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        self._count_writes()

    def _apply(self, fn: Any, recurse: bool = True) -> SparseLinear:
        bitmask = self.bitmask
        super()._apply(fn, recurse)
        if self.bitmask.dtype != bitmask.dtype:  # `type` casts even integers.
            self.bitmask = bitmask.to(self.bitmask.device)
        self._count_writes()
        return self

    def _count_writes(self) -> None:
        """A new parameter keeps its identity, which an optimiser may hold."""
        values = self._parameters.get("values")
        if type(values) is nn.Parameter:
            values.__class__ = _Values

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"kept={self.values.numel()}, bias={self.bias is not None}"
        )

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        with torch.no_grad():
            destination[prefix + "weight"] = Tensor.detach(self.weight).contiguous()
        super()._save_to_state_dict(destination, prefix, keep_vars)
        del destination[prefix + "values"]

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        key, shape = prefix + "weight", (self.out_features, self.in_features)
        wanted = shape[::-1] if self._is_conv1d else shape
        if key not in state:
            missing.append(key)
        elif state[key].shape != wanted:
            errors.append(f"{key} has shape {tuple(state[key].shape)}, not {wanted}")
        else:
            weight = state[key].T if self._is_conv1d else state[key]
            self._load(weight, metadata.get("assign_to_params_buffers", False))
        rest = {name: value for name, value in state.items() if name != key}
        rest[prefix + "values"] = self.values
        super()._load_from_state_dict(rest, prefix, metadata, strict, missing, unexpected, errors)

    def _load(self, weight: Tensor, assigns: bool) -> None:
        _copies.forget(self)
        with torch.inference_mode(False), torch.no_grad():
            weight = weight if assigns else weight.to(self.values)
            mask = _kept(weight)
            if assigns:
                self.values = _Values(weight[mask], self.values.requires_grad)
            else:
                # A few kept weights may happen to be zero, and an optimiser's state must still fit.
                own = _weights.unpack(self.bitmask, self.in_features)
                if not (mask & ~own).any() and 16 * (own & ~mask).sum() <= self.values.numel():
                    mask = own
                kept, self.values.grad = weight[mask], None
                if kept.shape != self.values.shape:
                    # Only a change of type makes autograd forget the old shape.
                    self.values.data = torch.empty(0, dtype=torch.complex64)
                self.values.data = kept
            self.bitmask = _weights.pack(mask)


def _kept(weight: Tensor) -> Tensor:
    """The nonzero weights. In a 2:4 weight, zeros make each group up to two, as its format does."""
    mask = weight != 0
    if weight.shape[1] % 4:
        return mask
    groups = mask.unflatten(1, (weight.shape[1] // 4, 4))
    lacking = 2 - groups.sum(-1, keepdim=True, dtype=torch.int8)
    if not lacking.numel() or lacking.min() < 0 or 64 * lacking.sum() > lacking.numel():
        return mask
    return (groups | ((~groups).cumsum(-1, dtype=torch.int8) <= lacking)).flatten(1)
