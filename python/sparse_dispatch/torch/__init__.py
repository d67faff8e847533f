"""Sparse layers, pruning and graph products for PyTorch."""

from ._layers import Report
from ._linear import SparseLinear
from ._prune import prune
from ._sparsify import sparsify
from ._spmm import spmm

__all__ = ["Report", "SparseLinear", "prune", "sparsify", "spmm"]
