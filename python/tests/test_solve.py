import pickle

import cases
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparse_dispatch as sd

TYPES = ["f8", "f4", "i8", "c16", "c8"]


def helmholtz(side):
    return sp.csr_array(cases.laplacian(side) - (0.3 - 0.4j) * sp.eye(side * side))


@given(st.data(), cases.extents, st.booleans(), st.booleans(), st.sampled_from(["", "T", "H"]))
def test_a_triangular_solve_is_scipys(data, size, lower, unit, turn):
    a = data.draw(cases.matrices(dtypes=TYPES, rows=size, cols=size))
    a = (a + sp.diags(np.full(size, 900), shape=a.shape, dtype=a.dtype)).asformat(a.format)
    b = data.draw(cases.operands(size))
    solver = sd.triangular(a, lower=lower, unit_diagonal=unit, ignore_other_triangle=True)
    dense = (np.tril if lower else np.triu)(a.toarray()).astype(complex)
    if unit:
        np.fill_diagonal(dense, 1)
    dense = {"": dense, "T": dense.T, "H": dense.conj().T}[turn]
    x = (getattr(solver, turn) if turn else solver) @ b
    assert x.shape == b.shape and x.dtype == np.result_type(solver.dtype, b.dtype)
    assert (abs(dense @ x - b) <= 1e3 * np.finfo(x.dtype).eps * (abs(dense) @ abs(x))).all()


def test_a_wrong_triangle_or_a_singular_one_is_refused_and_changes_nothing():
    a = sp.csr_array([[2.0, 0], [1, 4]])
    with pytest.raises(ValueError, match=r"not upper triangular.*\(1, 0\)"):
        sd.triangular(a, lower=False)
    with pytest.raises(ValueError, match="square"):
        sd.triangular(a[:1])
    solver = sd.triangular(a.tocsc())
    with pytest.raises(ValueError, match="row 1 has a zero"):
        solver.set_values([1.0, 1, 0])
    with pytest.raises(ValueError, match="2 rows"):
        solver @ np.ones(3)
    assert (solver @ [2, 9]).tolist() == (solver.T @ [4, 8]).tolist() == [1, 2]
    solver.set_values(2 * a.tocsc())
    assert (pickle.loads(pickle.dumps(solver.T)) @ [8, 16]).tolist() == [1, 2]


@pytest.mark.parametrize("make", [sd.ilu0, sd.ic0])
@pytest.mark.parametrize("scale", [1, 1j])
def test_factors_reproduce_the_matrix_on_its_pattern(make, scale):
    off = cases.random(300, 300, 4) * scale
    a = sp.csr_array(off + off.conj().T + 90 * sp.eye(300))
    m, b = make(a), np.arange(300.0)
    for factor in (1, 3):
        m.refactor(factor * a.data)
        assert abs((m.L @ m.U - factor * a).multiply(a != 0)).max() < 1e-12
        for own in (m, m.T, m.H):
            np.testing.assert_allclose(own.L @ (own.U @ (own @ b)), b, atol=1e-10)
    assert not sp.triu(m.L, 1).nnz and m.L.nnz == sp.tril(a).nnz


def test_preconditioners_shorten_scipys_solvers():
    def steps(solve, a, m):
        count, b = [], np.ones(a.shape[0])
        x, info = solve(sd.plan(a), b, M=m, rtol=1e-9, callback=count.append)
        assert info == 0 and np.linalg.norm(a @ x - b) < 1e-7 * np.linalg.norm(b)
        return len(count)

    a, wave = cases.laplacian(40), helmholtz(30)
    assert steps(sla.cg, a, sd.ic0(a)) < 0.6 * steps(sla.cg, a, None)
    assert steps(sla.cg, a, sd.ic0(sp.triu(a))) == steps(sla.cg, a, sd.ic0(a))
    assert steps(sla.bicg, wave, sd.ilu0(wave)) < 0.6 * steps(sla.bicg, wave, None)


def test_a_bad_pivot_names_its_row_and_a_shift_that_works():
    indefinite, hollow = sp.csr_array([[1.0, 2], [2, 1]]), sp.csr_array([[0.0, 1], [1, 0]])
    with pytest.raises(ValueError, match="row 1 is negative.*relative shift of 3.0"):
        sd.ic0(indefinite)
    assert sd.ic0(indefinite, relative_shift=3).L[0, 0] == 2
    with pytest.raises(ValueError, match="row 0 is missing; a shift of 0.001"):
        sd.ilu0(hollow)
    assert sd.ilu0(hollow, shift=0.001).U[0, 0] == 0.001
    with pytest.raises(ValueError, match="row 1 is zero"):
        sd.ilu0(np.ones((2, 2)))
    with pytest.raises(ValueError, match="Hermitian"):
        sd.ic0(helmholtz(3))


def test_a_complex_plan_has_every_orientation():
    a = sp.csr_array(cases.random(40, 30, 3) * (1 + 2j) + cases.random(40, 30, 2, seed=1))
    p, x, y = sd.plan(a, changing_values=True), np.arange(30) * (1 - 1j), np.arange(40) + 1j
    for scale in (1, 1j):
        p.set_values(scale * a.data)
        h = (scale * a).conj().T
        for found in (p.H @ y, p.rmatvec(y), p.conj().T @ y, pickle.loads(pickle.dumps(p.H)) @ y):
            np.testing.assert_array_equal(found, h @ y)
        np.testing.assert_array_equal(y @ p, y @ (scale * a))
        np.testing.assert_array_equal(p.H.T @ x, h.T @ x)
    assert not (sd.add(a, a.real, beta=2j) - (a + 2j * a.real)).count_nonzero()


def test_complex_files_are_scipys(tmp_path):
    off = cases.random(9, 9, 2) * (1 + 2j)
    a = sp.csr_array(off + off.conj().T)
    scipy.io.mmwrite(tmp_path / "a.mtx", a, symmetry="hermitian")
    sp.save_npz(tmp_path / "a.npz", a.astype("c8").tocsc())
    np.save(tmp_path / "a.npy", a.toarray().astype(">c16"))
    for name, dtype in [("a.mtx", "c16"), ("a.npz", "c8"), ("a.npy", "c16")]:
        found = sd.read(tmp_path / name).toarray()
        np.testing.assert_array_equal(found, a.toarray().astype(dtype), strict=True)


@pytest.mark.parametrize("shift", [0.5j, np.complex128(0.5j)])
def test_a_complex_shift_is_refused(shift):
    with pytest.raises(TypeError, match="must be real"):
        sd.ilu0(np.eye(2, dtype=complex), shift=shift)
