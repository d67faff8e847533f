import copy
import pickle

import cases
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import linalg

import sparse_dispatch as sd

options = st.fixed_dictionaries(
    {
        "runs": st.sampled_from([None, 1, 1000]),
        "width": st.sampled_from([1, 32]),
        "format": st.sampled_from([None, None, "csr", "sell", "bsr:2"]),
        "changing_values": st.booleans(),
        "copy_transpose": st.sampled_from([None, False]),
    }
)


def check_every_way(plan, a, data):
    x, y = (data.draw(cases.operands(extent)) for extent in a.shape[::-1])
    cases.check(lambda: plan @ x, a, x)
    cases.check(lambda: plan.T @ y, a.T, y)
    cases.check(lambda: plan.H @ y, a.T.conjugate() if a.dtype.kind == "c" else a.T, y)
    cases.check(lambda: (y.T @ plan).T, a.T, y)
    cases.check(lambda: (x.T @ plan.T).T, a, x)


@settings(max_examples=400)
@given(cases.matrices(), options, st.data())
def test_products_are_scipys(a, options, data):
    if a.dtype.kind == "c" and options["format"] == "bsr:2":
        np.testing.assert_raises_regex(ValueError, "in the format bsr:2", sd.plan, a, **options)
        return
    plan = sd.plan(a, **options)
    assert (plan.shape, plan.dtype) == (a.shape, a.dtype)
    check_every_way(plan, a, data)
    check_every_way(pickle.loads(pickle.dumps(plan)), a, data)


@given(cases.matrices(cases.FORMATS[:-1], ["f8", "f4", "i8"]), options, st.data())
def test_values_change_in_the_matrixs_own_order(a, options, data):
    plan = sd.plan(a, **options | {"changing_values": True})
    for is_copied in [False, False, True]:
        plan, rng = copy.deepcopy(plan) if is_copied else plan, data.draw(cases.generators)
        if a.format == "lil":
            for row in a.data:
                row[:] = rng.integers(1, 4, len(row)).astype(a.dtype)
        else:
            a.data = rng.integers(-3, 4, a.data.shape).astype(a.dtype)
        plan.set_values(a.data)
        check_every_way(plan, a, data)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_a_dense_array_is_planned(dtype, order):
    a = np.asarray(cases.random(12, 9, 3).toarray(), dtype, order)
    x = np.arange(9.0)
    np.testing.assert_array_equal(sd.plan(a) @ x, a @ x)
    plan = sd.plan(a, changing_values=True)
    plan.set_values(a[::-1])
    np.testing.assert_array_equal(plan @ x, a[::-1] @ x)


@pytest.mark.parametrize("options", [{"runs": 1}, {}, {"changing_values": True}])
def test_later_changes_to_the_matrix_do_not_reach_a_plan(options):
    a, x = cases.random(50, 50, 4, dtype=np.float32), np.arange(50.0)
    plan, before = sd.plan(a, **options), a.copy()
    a.data[:], a.indices[:], a.indptr[:] = np.nan, -1, -1
    np.testing.assert_array_equal(plan @ x, before @ x)
    np.testing.assert_array_equal(plan.T @ x, before.T @ x)


def test_a_pickle_keeps_the_decision_and_the_bits():
    a = cases.random(2000, 2000, 20) / 7
    plan, x = sd.plan(a, tune=True), np.random.default_rng(0).random(2000)
    again = pickle.loads(pickle.dumps(plan))
    assert again.decision[:2] == plan.decision[:2]
    np.testing.assert_array_equal(again @ x, plan @ x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan.T)) @ x, plan.T @ x)


def test_a_plan_says_what_it_chose_and_holds():
    a = cases.random(2000, 2000, 20)
    plan = sd.plan(a, format="csr", kernel="wide", copy_transpose=False)
    assert str(plan.decision).startswith("csr (csr-wide): ")
    assert 12 * a.nnz < plan.nbytes < 14 * a.nnz
    plan = sd.plan(a)
    alone = plan.nbytes
    assert plan.T.decision.format and 1.8 * alone < plan.nbytes < 2.2 * alone


def test_scipys_solvers_take_a_plan():
    a = cases.laplacian(12)
    plan, b = sd.plan(a), np.arange(144.0)
    solved = linalg.spsolve(a, b)
    for solve in [linalg.cg, linalg.gmres, linalg.bicg, linalg.lsqr, linalg.lsmr]:
        np.testing.assert_allclose(solve(plan, b)[0], solve(a, b)[0], rtol=1e-4)
        np.testing.assert_allclose(solve(plan, b)[0], solved, rtol=2e-2)
    exact = np.linalg.eigvalsh(a.toarray())[-1:]
    np.testing.assert_allclose(linalg.eigsh(plan, 1, v0=b**2)[0], exact)
    tall = cases.random(300, 80, 5)
    exact = np.linalg.svd(tall.toarray(), compute_uv=False)[9::-1]
    np.testing.assert_allclose(linalg.svds(sd.plan(tall), k=10)[1], exact)


def test_plans_combine_as_operators():
    a, x = cases.random(7, 5, 2), np.arange(5.0)
    plan = sd.plan(a)
    normal = 2 * plan.T @ plan + linalg.aslinearoperator(np.eye(5))
    np.testing.assert_array_equal(normal @ x, 2 * a.T @ a @ x + x)
    for product in [plan.dot, plan.matvec, plan.T.rmatvec, plan]:
        np.testing.assert_array_equal(product(x), a @ x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "jagged"}, "jagged"),
        ({"format": "2:4"}, "2:4"),
        ({"kernel": "none-such"}, "none-such"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "CUDA|GPU|driver"),
        ({"runs": 0}, "runs must be a positive"),
        ({"width": -1}, "width must be a positive"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sd.plan(sp.csr_array(np.ones((8, 8))), **options)


def test_refused_values_change_nothing():
    a, x = sp.csr_array(np.diag([1, 2, 3])), np.ones(3)
    with pytest.raises(ValueError, match="plan with changing_values=True"):
        sd.plan(a).set_values(a.data)
    plan = sd.plan(a, changing_values=True)
    with pytest.raises(ValueError, match=r"shape \(3,\), but got \(2,\)"):
        plan.set_values([1, 2])
    with pytest.raises(TypeError, match="int64 cannot take values of float64"):
        plan.set_values([0.5, 1, 1])
    with pytest.raises(ValueError, match=r"shape \(2, 4\) by a matrix of \(3, 3\)"):
        np.ones((2, 4)) @ plan
    assert (plan @ x).tolist() == [1, 2, 3]
