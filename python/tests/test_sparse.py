"""Sparse times sparse."""

import pickle

import cases
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sparse_dispatch as sd


@st.composite
def factors(draw, **options):
    a = draw(cases.matrices(**options))
    return a, draw(cases.matrices(rows=a.shape[1], **options))


def dense(a, dtype):
    """Duplicates are summed in the result's type, as they are in a product."""
    a = a.tocoo()
    return sp.coo_array((a.data.astype(dtype), (a.row, a.col)), a.shape).toarray()


def check(result, expected):
    assert type(result) is sp.csr_array
    rows = np.split(result.indices, result.indptr[1:-1])
    assert all((np.diff(row) > 0).all() for row in rows)
    np.testing.assert_array_equal(result.toarray(), expected, strict=True)


@settings(max_examples=300)
@given(factors())
def test_products_are_scipys(pair):
    a, b = pair
    dtype = np.result_type(a.dtype, b.dtype)
    check(sd.matmul(a, b), dense(a, dtype) @ dense(b, dtype))


@given(cases.matrices())
def test_gram_matrices_are_scipys(a):
    if a.dtype.kind == "c":
        np.testing.assert_raises_regex(TypeError, "takes a real matrix", sd.gram, a)
        return
    expected = dense(a, a.dtype).T @ dense(a, a.dtype)
    check(sd.gram(a), expected)
    np.testing.assert_array_equal(sd.gram(a, dense=True), expected, strict=True)


@given(cases.matrices(dtypes=["f8", "f4", "i4"]), st.sampled_from([1, -2, 0.5]), st.data())
def test_sums_are_scipys(a, alpha, data):
    b = data.draw(cases.matrices(dtypes=[a.dtype], rows=a.shape[0], cols=a.shape[1]))
    check(sd.add(a, b, alpha, 3), alpha * a.toarray() + 3 * b.toarray())


@given(factors(formats=["csr", "csc", "coo", "bsr"], dtypes=["f8"]), cases.generators)
def test_a_plan_takes_values_in_each_matrixs_own_order(pair, rng):
    a, b = pair
    plan = sd.plan_product(a, b)
    for each in pair:
        each.data = rng.integers(-3, 4, each.data.shape).astype(float)
    check(plan.multiply(a.data, b.data), a.toarray() @ b.toarray())
    assert plan.decision


def test_values_go_where_they_are_asked_to():
    a, out = sp.csr_array(np.diag([2.0, 3.0])), np.zeros(2)
    plan = sd.plan_product(a, a)
    assert plan.values(a.data, [1, 10], out=out) is out and out.tolist() == [2, 30]
    with pytest.raises(ValueError, match="shares memory"):
        plan.values(out, a.data, out=out)


def test_the_largest_entries_are_kept():
    a, b = sp.csr_array([[1.0], [-1.0]]), sp.csr_array([[2.0, 5.0, 2.0, -7.0, 3.0]])
    check(sd.matmul(a, b, top=3), np.array([[2.0, 5, 0, 0, 3], [-2, 0, -2, 7, 0]]))
    check(sd.matmul(a, b, threshold=3), np.array([[0.0, 5, 0, 0, 3], [0, 0, 0, 7, 0]]))
    check(sd.matmul(a, b, top=1, threshold=6), np.array([[0.0] * 5, [0, 0, 0, 7, 0]]))
    assert sd.matmul(a, b, top=0).nnz == 0 and sd.matmul(a, b, top=10**30).nnz == 10


def test_integers_are_judged_by_their_entries_and_not_by_their_shape():
    b = sp.csr_array((np.full(1000, 10**6), np.arange(1000) * 2**21, [0, 1000]), (1, 2**31 - 1))
    assert set(sd.matmul(sp.csr_array([[10**7]]), b).data) == {10**13}


def test_terms_that_cancel_leave_a_stored_zero():
    a = sp.csr_array([[1.0, -1.0]])
    assert sd.matmul(a, abs(a).T).data.tolist() == [0]
    assert sd.add(a, a, 1, -1).data.tolist() == [0, 0]


def test_what_cannot_be_computed_is_refused():
    a, tall = sp.eye(3, 2, format="csr"), sp.csr_array(np.ones((1_000_000, 1)))
    wild = sp.csr_array(([1.0], [5], [0, 1, 1]), (2, 2))
    for error, message, call in [
        (ValueError, "A is 3 x 2 and B is 3 x 2, but A B", lambda: sd.matmul(a, a)),
        (ValueError, "a sum needs them alike", lambda: sd.add(a, a.T)),
        (ValueError, "5", lambda: sd.matmul(a, wild)),
        (ValueError, "5", lambda: sd.gram(wild)),
        (ValueError, "not be negative", lambda: sd.matmul(a, a.T, top=-1)),
        (ValueError, "threshold is NaN", lambda: sd.matmul(a, a.T, threshold=np.nan)),
        (TypeError, "expected a SciPy sparse", lambda: sd.matmul(a, np.ones(2), top=1)),
        (TypeError, "see plan_product", lambda: sd.plan(a) @ a.T),
        (ValueError, r"shape \(2,\)", lambda: sd.plan_product(a, a.T).values([1.0], a.data)),
        (ValueError, "not be exact", lambda: sd.gram((a * 2**27).astype(int))),
        (ValueError, "144, which does not fit int8", lambda: sd.gram((a * 12).astype("i1"))),
        (MemoryError, r"about \d{12} entries", lambda: sd.matmul(tall, tall.T, top=500_000)),
        (MemoryError, "1000000000000 entries", lambda: sd.gram(tall.T, dense=True)),
        (MemoryError, r"about \d+ entries and take 1\d{4}\.\d GB", lambda: sd.matmul(tall, tall.T)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_product_plan_pickles():
    a = sp.coo_array(([1.0, 2.0, 3.0, 4.0], ([1, 0, 1, 1], [2, 0, 2, 1])), (2, 3))
    b = sp.dia_array(np.triu(np.arange(9.0).reshape(3, 3)))
    plan = pickle.loads(pickle.dumps(sd.plan_product(a, b)))
    np.testing.assert_array_equal(plan.multiply(a.data, b.data).toarray(), (a @ b).toarray())
    with pytest.raises(TypeError, match="values alone"):
        plan.multiply(a, b)
