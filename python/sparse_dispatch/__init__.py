"""A faster ``A @ x`` for SciPy. ``sparse_dispatch.torch`` has the layers for PyTorch."""

from . import _threads as _threads
from ._matmul import matmul
from ._matrix import read
from ._native import __version__
from ._plan import Decision, Plan, plan
from ._product_plan import ProductPlan, plan_product
from ._solve import Preconditioner, Triangular, ic0, ilu0, triangular
from ._sparse import add, gram

__all__ = [
    "Decision",
    "Plan",
    "Preconditioner",
    "ProductPlan",
    "Triangular",
    "__version__",
    "add",
    "gram",
    "ic0",
    "ilu0",
    "matmul",
    "plan",
    "plan_product",
    "read",
    "triangular",
]
