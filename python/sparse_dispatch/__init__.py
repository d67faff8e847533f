"""A faster ``A @ x`` for SciPy. ``sparse_dispatch.torch`` has the layers for PyTorch."""

from . import _threads as _threads
from ._matmul import matmul
from ._matrix import read
from ._native import __version__
from ._plan import Decision, Plan, plan

__all__ = ["Decision", "Plan", "__version__", "matmul", "plan", "read"]
