"""Sparse times sparse, beside oneMKL, GraphBLAS, SciPy, sparse_dot_topn and sp_matmul_rs."""

import ctypes
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A peer's idle threads would go on spinning while the next is timed. Each OpenMP reads this as it loads.
os.environ.update(KMP_BLOCKTIME="1", GOMP_SPINCOUNT="10000")

import graphblas
import numpy as np
import scipy.sparse
import sp_matmul_rs
import sparse_dot_topn
import threadpoolctl
from timing import header, race, row, summary

import sparse_dispatch as sd

[THREADS] = [
    each["num_threads"]
    for each in threadpoolctl.threadpool_info()
    if each["user_api"] == "sparse_dispatch"
]
#: The peers would take minutes past this many multiplications.
MOST_TERMS = 10**9
#: Smaller results are lost in the allocator's own slack.
LEAST_MEASURED_BYTES = 16 << 20


class Mkl:
    """It is called directly, since its Python wrapper would copy each result."""

    library = ctypes.CDLL("libmkl_rt.so.3")
    PLAIN, TRANSPOSED, ROW_MAJOR = 10, 11, 101

    def __init__(self, a: Any) -> None:
        self.a, self.handle = a, ctypes.c_void_p()
        arrays = (each.ctypes for each in (a.indptr, a.indptr[1:], a.indices, a.data))
        self.call("d_create_csr", ctypes.byref(self.handle), 0, *a.shape, *arrays)

    def call(self, name: str, *arguments: object) -> None:
        assert getattr(self.library, f"mkl_sparse_{name}")(*arguments) == 0, name

    def times(self, other: "Mkl") -> None:
        product = ctypes.c_void_p()
        self.call("spmm", self.PLAIN, self.handle, other.handle, ctypes.byref(product))
        self.call("destroy", product)

    def upper_gram(self) -> Any:
        size, factors = self.a.shape[1], map(ctypes.c_double, (1, 0))
        gram = np.zeros((size, size))
        self.call(
            "d_syrkd", self.TRANSPOSED, self.handle, *factors, gram.ctypes, self.ROW_MAJOR, size
        )
        return gram


def _factors(a: Any) -> tuple[Any, Any, int]:
    """A and A, or A and its transpose, with random positive values; and their multiplications."""
    a = scipy.sparse.csr_matrix(a)
    a.data = np.random.default_rng(0).random(a.nnz) + 0.1
    b = a if a.shape[0] == a.shape[1] else a.T.tocsr()
    return a, b, int(np.diff(b.indptr)[a.indices].sum(dtype=np.int64))


def _peak_bytes(call: Callable[[], object]) -> int:
    """How far the call raises the resident memory."""

    def read(field: str) -> int:
        [kib] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kib) << 10

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    call()
    return read("VmHWM") - before


def products(matrices: dict[str, Any], rounds: int) -> None:
    ratios = ["Whole", "New values", "Top 10"]
    columns = ["Multiplications", "Ours, ms", "Fastest peer", *ratios, "Peak over the result"]
    header("Sparse times sparse in f64, over the fastest peer", "Matrix", *columns)
    rows = []
    for name, given in matrices.items():
        a, b, terms = _factors(given)
        if terms <= MOST_TERMS:
            rows.append(_race_products(name, a, b, terms, rounds))
            continue
        start = time.perf_counter()
        try:
            outcome = f"{sd.matmul(a, b).nnz:,} entries"
        except MemoryError as error:
            outcome = str(error)
        row(name, f"{terms:,}", f"{(time.perf_counter() - start) * 1e3:,.0f}", outcome)
    if rows:
        summary("Geometric mean (least)", list(zip(*rows, strict=True)), skipped=3)


def _race_products(name: str, a: Any, b: Any, terms: int, rounds: int) -> list[float]:
    product, plan = sd.matmul(a, b), sd.plan_product(a, b)
    x = np.random.default_rng(1).random(b.shape[1])
    np.testing.assert_allclose(product @ x, a @ (b @ x))
    assert np.array_equal(plan.values(a.data, b.data, out=np.empty(product.nnz)), product.data)
    theirs = sparse_dot_topn.sp_matmul_topn(a, b, 10, n_threads=THREADS)
    np.testing.assert_allclose(sd.matmul(a, b, top=10).sum(1), np.ravel(theirs.sum(1)))
    size, values = 12 * product.nnz + product.indptr.nbytes, product.data
    del product, theirs

    in_mkl = Mkl(a), Mkl(b)
    in_graphblas = [graphblas.io.from_scipy_sparse(each) for each in (a, b)]
    peers: dict[str, Callable[[], object]] = {
        "oneMKL": lambda: in_mkl[0].times(in_mkl[1]),
        "GraphBLAS": lambda: in_graphblas[0].mxm(in_graphblas[1]).new().clear(),
        "SciPy": lambda: a @ b,
        "sparse_dot_topn": lambda: sparse_dot_topn.sp_matmul(a, b, n_threads=THREADS),
        "sp_matmul_rs": lambda: sp_matmul_rs.sp_matmul(a, b, n_threads=THREADS),
    }
    whole, refill, top, topn, topn_rs, *others = race(
        min(rounds, max(1, 10**8 // (terms + 1))),
        lambda: sd.matmul(a, b),
        lambda: plan.values(a.data, b.data, out=values),
        lambda: sd.matmul(a, b, top=10),
        lambda: sparse_dot_topn.sp_matmul_topn(a, b, 10, n_threads=THREADS),
        lambda: sp_matmul_rs.sp_matmul_topn(a, b, 10, n_threads=THREADS),
        *peers.values(),
        warms_up=terms < 3e7,
    )
    best, peer = min(zip(others, peers, strict=True))
    ratios = [best / whole, best / refill, min(topn, topn_rs) / top]
    is_measured = size >= LEAST_MEASURED_BYTES
    peak = f"{_peak_bytes(lambda: sd.matmul(a, b)) / size:.2f}" if is_measured else ""
    row(name, f"{terms:,}", f"{whole * 1e3:.2f}", peer, *(f"{it:.2f}x" for it in ratios), peak)
    return ratios


def gram(_: object, rounds: int) -> None:
    header("Dense A.T @ A of random counts", "Shape", "Entries", "Ours, ms", "Over oneMKL")
    rng = np.random.default_rng(0)
    for rows, cols, per_row in [(10**6, 200, 10), (200_000, 2000, 60), (20_000, 6000, 150)]:
        # A few columns are common and most are rare, as words and genes are.
        places = np.arange(rows).repeat(per_row), (cols * rng.random(rows * per_row) ** 2)
        indices = tuple(each.astype(np.int32) for each in places)
        a = scipy.sparse.csr_array((np.ones(rows * per_row), indices), (rows, cols))
        ours, theirs = _race_gram(a, rounds)
        row(f"{rows:,} x {cols:,}", f"{a.nnz:,}", f"{ours * 1e3:.0f}", f"{theirs / ours:.2f}x")


def _race_gram(a: Any, rounds: int) -> list[float]:
    peer = Mkl(a)
    assert np.array_equal(np.triu(sd.gram(a, dense=True)), np.triu(peer.upper_gram()))
    return race(min(rounds, 3), lambda: sd.gram(a, dense=True), peer.upper_gram, warms_up=False)
