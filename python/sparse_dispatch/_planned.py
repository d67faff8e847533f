"""A planned matrix: its native plans, one for each element type and orientation in use."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _gpu, _matrix, _native, _operand
from ._matrix import Array, Matrix, Pattern


@dataclasses.dataclass(frozen=True)
class Options:
    """The library's `PlanOptions`. Pickles hold these names."""

    runs: int | None = None
    transposed_runs: int = 0
    width: int = 1
    by_columns: bool = False
    format: str | None = None
    kernel: str | None = None
    tune: bool = False
    changing_values: bool = False
    decision: str | None = None


#: PyTorch's operators take only tensors, so they find a matrix here by its `handle`.
BY_NUMBER: weakref.WeakValueDictionary[int, Planned] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Planned:
    def __init__(
        self,
        matrix: Matrix,
        dtype: np.dtype[Any],
        gpu: int | None,
        options: Options,
        copies_transpose: bool,
    ) -> None:
        self.shape, self.dtype, self.gpu = matrix.pattern.shape, dtype, gpu
        self.options = dataclasses.replace(options, decision=None)
        self.copies_transpose = copies_transpose
        self.float_type = _operand.summed_in(dtype)
        values = _operand.contiguous(matrix.values, self.float_type)
        self.main = _native.Plan(gpu, matrix.pattern, values, options, False)
        self._plans = {(self.float_type, False): self.main}

        # A native plan can be read back only on the CPU, and only in the sorted order.
        is_kept = options.changing_values or gpu is not None
        self._pattern = matrix.pattern.copy() if is_kept else None
        #: Whether `source` is known to give the entries in the caller's order.
        self.has_given_order = is_kept
        self._values = None if gpu is None else values.copy()
        self._order = matrix.order if options.changing_values else None
        self.reach = self._reach(matrix.pattern, values)

        #: Its number, and how often its values have changed.
        self.handle = np.array([next(_numbers), 0])
        BY_NUMBER[int(self.handle[0])] = self

    def _reach(self, pattern: Pattern, values: Array) -> list[float]:
        """That of the matrix and of its transpose, if it holds integers."""
        both = [pattern, pattern.transposed()] if _operand.is_integer(self.dtype) else []
        return [_operand.reach(each, values) for each in both]

    @property
    def nbytes(self) -> int:
        kept = [*(self._pattern or ()), self._values, *(self._order or ())]
        arrays: int = sum(each.nbytes for each in kept if isinstance(each, np.ndarray))
        return arrays + sum(plan.nbytes for plan in list(self._plans.values()))

    def pattern(self) -> Pattern:
        return self.source()[0] if self._pattern is None else self._pattern

    def source(self) -> tuple[Pattern, Array]:
        """The matrix as it is now, on the host."""
        if self._pattern is not None and self.gpu is not None:
            if self._values is None:
                raise ValueError(
                    "this needs the plan's values on the host, but they were last set "
                    "from the GPU; set them from a NumPy array first"
                )
            return self._pattern, self._values
        shape, offsets, columns, sums = self.main.to_csr()
        if self._pattern is None:
            return Pattern("csr", shape, offsets, columns), sums
        # The first of some duplicates takes their sum.
        values = np.zeros(len(self._pattern.second), sums.dtype)
        values[np.unique(self._pattern.positions(), return_index=True)[1]] = sums
        return self._pattern, values

    def _stored(self, operand: np.dtype[Any]) -> np.dtype[Any]:
        """The type of the values in a plan for such operands. A real matrix stays real."""
        return operand if self.dtype.kind == "c" else np.finfo(operand).dtype

    def native(self, dtype: np.dtype[Any], is_transposed: bool) -> tuple[_native.Plan, bool]:
        """The plan for a product, and whether that plan must itself transpose."""
        is_copy = is_transposed and self.copies_transpose
        plans = self._plans  # If new values come meanwhile, what is made here is dropped.
        plan = plans.get((dtype, is_copy))
        if plan is None:
            (pattern, values), options = self.source(), self.options
            if is_copy:
                pattern = pattern.transposed()
                options = dataclasses.replace(options, format=None, kernel=None)
            values = _operand.contiguous(values, self._stored(dtype))
            plan = _native.Plan(self.gpu, pattern, values, options, False, dtype.kind == "c")
            plan = plans.setdefault((dtype, is_copy), plan)
        return plan, is_transposed and not is_copy

    @contextmanager
    def _changing(self) -> Iterator[dict[tuple[np.dtype[Any], bool], _native.Plan]]:
        """Hides the copies until all have new values, from other threads and a forked child."""
        plans, main = dict(self._plans), {(self.float_type, False): self.main}
        self._plans = meanwhile = dict(main)
        try:
            yield plans
        except BaseException:
            plans = main
            raise
        finally:
            # If another thread has set values too, the copies may have those of either.
            self._plans = plans if self._plans is meanwhile else main

    def set_values(self, given: Any) -> None:
        if self._order is None or self._pattern is None:
            raise ValueError("to set values, plan with changing_values=True")
        if self.gpu is not None and _gpu.holds(given):
            if any(self._stored(dtype) != self.float_type for dtype, _ in list(self._plans)):
                raise ValueError(
                    "a plan that has multiplied another type takes new values only from the host"
                )
            source = self._order.from_gpu(given)
            with _gpu.borrowed(self.gpu, source) as [capsule], self._changing() as plans:
                for plan in plans.values():
                    plan.set_values(capsule, False)
                self._values = None
        else:
            values = _operand.contiguous(self._order.from_host(given, self.dtype), self.float_type)
            with self._changing() as plans:
                self.reach = self._reach(self._pattern, values)
                for (dtype, _), plan in plans.items():
                    plan.set_values(_operand.contiguous(values, self._stored(dtype)), False)
                self._values = None if self.gpu is None else values.copy()
        self.handle = self.handle + [0, 1]

    def __reduce__(self) -> tuple[Any, ...]:
        pattern, values = self.source()
        options = dataclasses.replace(self.options, decision=self.main.decision)
        state = {
            "pattern": tuple(pattern),
            "values": values,
            "order": tuple(self._order or (values.shape, slice(None))),
            "dtype": self.dtype,
            "gpu": self.gpu,
            "options": dataclasses.asdict(options),
            "copies_transpose": self.copies_transpose,
            "has_given_order": self.has_given_order,
            "reach": self.reach,
        }
        return restore, (state,)


def restore(state: dict[str, Any]) -> Planned:
    """Stored pickles name this function, so it must go on reading every earlier state."""
    shape, picks = state["order"]
    data = np.zeros(shape, state["values"].dtype)
    data.reshape(-1)[picks] = state["values"]
    planned = Planned(
        _matrix.Matrix(Pattern(*state["pattern"]), data, picks),
        state["dtype"],
        state["gpu"],
        Options(**state["options"]),
        state["copies_transpose"],
    )
    planned.has_given_order = state["has_given_order"]
    # Summing duplicates may have hidden integers that were too large.
    planned.reach = state["reach"]
    return planned
