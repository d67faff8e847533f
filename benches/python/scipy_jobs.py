"""Products and whole solves, beside SciPy's."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import linalg
from timing import header, race, row, summary

import sparse_dispatch as sd

Matrices = dict[str, Any]
#: About where each solver but svds stops at the latest.
STEPS = 300
#: Larger solves take minutes.
MOST_SOLVED_ENTRIES = 10**6


def _ratios(rounds: int, a: Any, width: int, *makers: Callable[[Any], Any]) -> list[float]:
    shape = a.shape[1] if width == 1 else (a.shape[1], width)
    x = np.random.default_rng(1).random(shape).astype(a.dtype)
    calls = [make(x) for make in makers]
    bound = 1e3 * np.finfo(a.dtype).eps * (abs(a) @ x) + np.finfo(a.dtype).tiny
    assert all((abs(call() - a @ x) <= bound).all() for call in calls)
    theirs, *ours = race(rounds, lambda: a @ x, *calls)
    return [theirs / seconds for seconds in ours]


def _planned(plan: sd.Plan) -> Callable[[Any], Any]:
    return lambda x: lambda: plan @ x


def _once(a: Any) -> Callable[[Any], Any]:
    return lambda x: lambda: sd.matmul(a, x)


def plans(matrices: Matrices, rounds: int) -> None:
    header("P @ x, over SciPy", "Matrix", "f64 vector", "f32, width 32")
    rows = []
    for name, a in matrices.items():
        narrow = a.astype(np.float32)
        [vector] = _ratios(rounds, a, 1, _planned(sd.plan(a)))
        [wide] = _ratios(rounds, narrow, 32, _planned(sd.plan(narrow, width=32)))
        rows.append((vector, wide))
        row(name, f"{vector:.2f}x", f"{wide:.2f}x")
    summary("Geometric mean (least)", list(zip(*rows, strict=True)))
    plan, x = sd.plan(scipy.sparse.eye(8)), np.ones(8)
    [seconds] = race(rounds, lambda: plan @ x)
    print(f"\nA whole call on an 8 x 8 matrix takes {seconds * 1e6:.2f} µs.")


def once(matrices: Matrices, rounds: int) -> None:
    header("sd.matmul, over SciPy", "Matrix", "CSR", "CSC", "COO", "CSR, f32, width 32")
    large: list[list[float]] = []
    small: list[list[float]] = []
    for name, whole in matrices.items():
        # The first rows of each matrix make the small cases.
        tops = [whole[: np.searchsorted(whole.indptr, count)] for count in (1000, 10_000)]
        for a in [*tops, whole]:
            cases = [(a, 1), (a.tocsc(), 1), (a.tocoo(), 1), (a.astype(np.float32), 32)]
            ratios = [_ratios(rounds, own, width, _once(own))[0] for own, width in cases]
            (large if a.nnz >= 100_000 else small).append(ratios)
        row(name, *(f"{ratio:.2f}x" for ratio in ratios))
    for title, rows in [("From 100,000 entries", large), ("From 1,000 to there", small)]:
        if rows:
            summary(f"{title}: geometric mean (least)", list(zip(*rows, strict=True)))


def solvers(matrices: Matrices, rounds: int) -> None:
    def eigenvalues(a: Any, b: Any) -> None:
        try:
            linalg.eigsh(a, 6, v0=b, tol=1e-8, maxiter=STEPS // 14)
        except linalg.ArpackNoConvergence:
            return

    solves: dict[str, Callable[[Any, Any], object]] = {
        "cg": functools.partial(linalg.cg, rtol=1e-8, maxiter=STEPS),
        "gmres": functools.partial(linalg.gmres, rtol=1e-8, restart=20, maxiter=STEPS // 20),
        "lsqr": functools.partial(linalg.lsqr, iter_lim=STEPS),
        "eigsh": eigenvalues,
        "svds": lambda a, _: linalg.svds(a, k=10, tol=1e-6, rng=0),
    }
    header("Whole solves in ms, planning included, and over SciPy", "Matrix", *solves)
    columns: dict[str, list[float]] = {name: [] for name in solves}
    for name, a in matrices.items():
        if a.nnz > MOST_SOLVED_ENTRIES:
            continue
        is_square = a.shape[0] == a.shape[1]
        is_symmetric = is_square and not (a - a.T).count_nonzero()
        suits = {
            "cg": is_symmetric and (a.diagonal() > 0).all(),
            "gmres": is_square,
            "eigsh": is_symmetric,
        }
        b, cells = np.random.default_rng(1).random(a.shape[0]), []
        for job, solve in solves.items():
            if not suits.get(job, True):
                cells.append("")
                continue
            theirs, ours = _race_solve(min(rounds, 3), solve, a, b)
            columns[job].append(theirs / ours)
            cells.append(f"{ours * 1e3:,.0f} ({theirs / ours:.2f}x)")
        row(name, *cells)
    summary("Geometric mean (least)", [own or [np.nan] for own in columns.values()])


def _race_solve(rounds: int, solve: Callable[[Any, Any], object], a: Any, b: Any) -> list[float]:
    return race(rounds, lambda: solve(a, b), lambda: solve(sd.plan(a), b), warms_up=False)
