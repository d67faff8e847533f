"""What a matrix of over two billion entries goes through, reached by lowering that limit."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_dispatch as sd
from sparse_dispatch import _native


@pytest.fixture(params=["csr", "csc"])
def a(request):
    rng = np.random.default_rng(0)
    dense = rng.integers(1, 5, (90, 70)) * (rng.random((90, 70)) < 0.2)
    a = sp.csr_array(dense.astype(float)).asformat(request.param)
    a.indptr, a.indices = a.indptr.astype(np.int64), a.indices.astype(np.int64)
    _native.set_small_limit(100)
    yield a
    _native.set_small_limit(2**31 - 1)


def test_a_plan_is_cut_into_bands(a):
    plan, x, y = sd.plan(a), np.arange(140.0).reshape(70, 2), np.arange(90.0)
    assert "bands" in str(plan.decision)
    for same in [plan, pickle.loads(pickle.dumps(plan))]:
        np.testing.assert_array_equal(same @ x, a @ x)
        np.testing.assert_array_equal(same.T @ y, a.T @ y)


def test_mapped_arrays_are_multiplied_where_they_lie(a, tmp_path):
    for name in ["data", "indices", "indptr"]:
        np.save(tmp_path / name, getattr(a, name))
        setattr(a, name, np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    np.testing.assert_array_equal(sd.matmul(a, np.arange(70.0)), a @ np.arange(70.0))


def test_large_results_have_64_bit_indices(a, tmp_path):
    results = [(sd.matmul(a, a.T), a @ a.T), (sd.gram(a), a.T @ a)]
    for name, matrix in [("same", a), ("coo", a.tocoo())]:
        sp.save_npz(tmp_path / name, matrix)
        results.append((sd.read(tmp_path / f"{name}.npz"), a))
    for found, expected in results:
        assert found.indptr.dtype == found.indices.dtype == np.int64
        np.testing.assert_array_equal(found.toarray(), expected.toarray())
