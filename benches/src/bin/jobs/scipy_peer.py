"""Times SciPy's product for each line of input, as `sparse_benches::timing::sample` does ours."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import scipy
import scipy.sparse


def mean_time(span: float, call: Callable[[], object]) -> float:
    start, calls = time.perf_counter(), 0
    while calls == 0 or time.perf_counter() - start < span:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def product(path: str, width: int, is_transposed: bool) -> Callable[[], object]:
    a = scipy.sparse.csr_array(scipy.sparse.load_npz(path))
    a.indices, a.indptr = a.indices.astype(np.int32), a.indptr.astype(np.int32)
    applied = a.T if is_transposed else a
    shape = (applied.shape[1], width) if width > 1 else applied.shape[1]
    x = (np.random.default_rng(1).random(shape) - 0.5).astype(a.dtype)
    return lambda: applied @ x


def main() -> None:
    print(scipy.__version__, flush=True)
    for line in sys.stdin:
        if request := json.loads(line):
            call = product(*request)
        mean_time(0.002, call)
        print(mean_time(0.003, call), flush=True)


main()
