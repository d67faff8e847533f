"""A faster ``A @ x`` for SciPy. ``sparse_dispatch.torch`` has the layers for PyTorch."""

from . import _threads as _threads
from ._matmul import matmul
from ._matrix import read
from ._native import __version__
from ._plan import Decision, Plan, plan
from ._product_plan import ProductPlan, plan_product
from ._sparse import add, gram

__all__ = [
    "Decision",
    "Plan",
    "ProductPlan",
    "__version__",
    "add",
    "gram",
    "matmul",
    "plan",
    "plan_product",
    "read",
]
