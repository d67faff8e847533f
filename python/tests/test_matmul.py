import tracemalloc

import cases
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sparse_dispatch as sd


@settings(max_examples=600)
@given(cases.matrices(), st.data())
def test_products_are_scipys(a, data):
    x = data.draw(cases.operands(a.shape[1]))
    cases.check(lambda: sd.matmul(a, x), a, x)


@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("width", [(), (2,), (37,)])
def test_threads_share_a_large_matrix(name, index, width):
    a = cases.random(3000, 2000, 30).asformat(name)
    if name == "coo":
        order = np.random.default_rng(0).permutation(a.nnz)
        places = a.row[order].astype(index), a.col[order].astype(index)
        a = sp.coo_array((a.data[order], places), a.shape)
    else:
        a.indptr, a.indices = a.indptr.astype(index), a.indices.astype(index)
    x = np.random.default_rng(1).integers(-3, 4, (2000, *width)).astype(float)
    cases.check(lambda: sd.matmul(a, x), a, x)


@pytest.mark.parametrize("per_row", [1, 20, 400])
def test_most_columns_may_be_empty(per_row):
    a, x = cases.random(60, 50_000, per_row).tolil(), np.arange(50_000.0)
    a[3, [0, -20, -2, -1]] = 1
    cases.check(lambda: sd.matmul(a.tocsc(), x), a, x)


@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
def test_read_only_maps_are_neither_written_nor_copied(name, tmp_path):
    def mapped(file, array):
        np.save(tmp_path / file, array)
        return np.load(tmp_path / f"{file}.npy", mmap_mode="r")

    a, x = cases.random(10, 100_000, 5000).asformat(name), np.arange(100_000.0)
    expected = a @ x
    for field in ["data", *(["row", "col"] if name == "coo" else ["indptr", "indices"])]:
        setattr(a, field, mapped(field, getattr(a, field)))
    x = mapped("x", x)
    tracemalloc.start()
    y = sd.matmul(a, x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(y, expected, strict=True)
    assert peak < 20_000


def test_spare_room_after_the_last_entry_is_ignored():
    a = sp.csr_array(np.eye(3))
    a.indices, a.data = np.append(a.indices, 99), np.append(a.data, np.nan)
    assert sd.matmul(a, np.arange(3.0)).tolist() == [0, 1, 2]
    assert (sd.plan(a) @ np.arange(3.0)).tolist() == [0, 1, 2]


def test_lists_and_numpy_matrices_go_as_in_scipy():
    a = sp.csr_matrix([[1.0, 2.0]])
    assert sd.matmul(a, [1, 10]).tolist() == [21]
    x = np.ones((2, 3)).view(np.matrix)
    assert type(sd.matmul(a, x)) is type(a @ x) is np.matrix
    assert type(sd.matmul(sp.csr_array(a), x)) is np.ndarray


@pytest.mark.parametrize("multiply", [sd.matmul, lambda a, x: sd.plan(a) @ x])
def test_integers_are_exact_or_refused(multiply):
    a = sp.csr_array(np.array([[2**25 + 1, 1]]))
    assert multiply(a, np.array([2**25 + 1, 2])).tolist() == [(2**25 + 1) ** 2 + 2]
    with pytest.raises(ValueError, match="might not be exact"):
        multiply(a, np.array([2**30 + 1, 0]))
    with pytest.raises(ValueError, match="holds 200, which does not fit int8"):
        multiply(sp.csr_array(np.int8([[100, 100]])), np.int8([1, 1]))
    truths = multiply(sp.csr_array([[True, True], [False, False]]), [True, True])
    np.testing.assert_array_equal(truths, np.array([True, False]), strict=True)


@given(
    cases.matrices(["csr", "csc", "coo", "bsr"], ["f8", "i4"]).filter(lambda a: a.nnz),
    st.sampled_from([-1, 41, 2**31 - 1, 2**32, 2**62, -(2**63)]),
    st.data(),
)
def test_a_corrupted_index_is_an_error(a, wild, data):
    fields = ["row", "col"] if a.format == "coo" else ["indptr", "indices"]
    field = data.draw(st.sampled_from(fields))
    array = getattr(a, field).astype(np.int64)
    array[data.draw(st.integers(0, len(array) - 1))] = 10**4 if wild == 41 else wild
    if a.format == "coo" and hasattr(a, "coords"):
        a.coords = (array, a.col) if field == "row" else (a.row, array)
    else:
        setattr(a, field, array)
    with pytest.raises(ValueError):
        sd.matmul(a, np.ones(a.shape[1]))
    with pytest.raises(ValueError):
        sd.plan(a)


@pytest.mark.parametrize(
    ("a", "x", "error", "message"),
    [
        (np.eye(2), np.ones(2), TypeError, "expected a SciPy sparse matrix"),
        ("text", np.ones(2), TypeError, "not str"),
        (sp.eye(2, dtype=np.clongdouble).tocsr(), np.ones(2), TypeError, "double precision"),
        (sp.eye(2).tocsr(), np.ones(3), ValueError, "3"),
        (sp.eye(2).tocoo(), np.ones((3, 2)), ValueError, "3"),
        (sp.eye(2).tocsr(), np.ones((2, 2, 2)), ValueError, "one or two axes, not 3"),
        (sp.eye(2).tocsr(), 2.0, ValueError, "one or two axes, not 0"),
        (sp.eye(2).tocsr(), ["a", "b"], TypeError, "cannot multiply by an array of <U1"),
        (sp.coo_array((2**31, 2)), np.ones((2, 0)), ValueError, "2147483648"),
        (sp.eye(2).tocsr(), np.broadcast_to(1.0, (2, 2**50)), MemoryError, "allocate"),
    ],
)
def test_bad_input_says_what_is_wrong(a, x, error, message):
    with pytest.raises(error, match=message):
        sd.matmul(a, x)
