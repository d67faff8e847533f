"""Matrices and operands of small integers, whose sums are exact in any order."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]
MATRIX_TYPES = ["f8", "f8", "f4", "f4", "i8", "i4", "i2", "?", "c16", "c8"]
OPERAND_TYPES = ["f8", "f8", "f4", "f4", "f2", ">f8", "i8", "i4", "u4", "c16", "c8"]
LAYOUTS = ["C", "F", "strided", "reversed", "broadcast", "unaligned"]

extents = st.sampled_from([0, 1, 2, 3, 4, 6, 8, 17, 40])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def random(rows, cols, per_row, seed=0, dtype=np.float64):
    """A sorted CSR matrix."""
    rng = np.random.default_rng(seed)
    count = rows * per_row
    places = rng.integers(0, rows, count), rng.integers(0, cols, count)
    return sp.csr_array((rng.integers(1, 5, count).astype(dtype), places), (rows, cols))


def laplacian(side):
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


@st.composite
def matrices(draw, formats=FORMATS, dtypes=MATRIX_TYPES, rows=None, cols=None):
    """With duplicates, explicit zeros and unsorted entries, where the format has them."""
    rows, cols = (draw(extents) if given is None else given for given in (rows, cols))
    rng = draw(generators)
    name, dtype = draw(st.sampled_from(formats)), draw(st.sampled_from(dtypes))
    count = int(rows * cols * draw(st.sampled_from([0, 0.1, 0.5, 2])))
    row, col = (rng.integers(0, max(extent, 1), count) for extent in (rows, cols))
    data = rng.integers(-3, 4, count).astype(dtype)
    if data.dtype.kind == "c":
        data += 1j * rng.integers(-3, 4, count)
    a = sp.coo_array((data, (row, col)), (rows, cols))
    if name in ("csr", "csc") and draw(st.booleans()):
        major, minor, majors = (row, col, rows) if name == "csr" else (col, row, cols)
        order = np.argsort(major, kind="stable")
        offsets = np.searchsorted(major[order], np.arange(majors + 1))
        a = getattr(sp, f"{name}_array")((data[order], minor[order], offsets), a.shape)
    elif name == "bsr":
        a = a.tobsr((2 - rows % 2, 3 if cols and cols % 3 == 0 else 1))
    else:
        a = a.asformat(name)
    if draw(st.booleans()):
        a = getattr(sp, f"{name}_matrix")(a)
    if name in ("csr", "csc", "bsr"):
        index = draw(st.sampled_from([np.int32, np.int64]))
        a.indptr, a.indices = a.indptr.astype(index), a.indices.astype(index)
    return a


@st.composite
def operands(draw, rows, dtypes=OPERAND_TYPES):
    width = draw(st.sampled_from([None, None, 0, 1, 2, 5, 33]))
    shape = (rows,) if width is None else (rows, width)
    rng, dtype = draw(generators), np.dtype(draw(st.sampled_from(dtypes)))
    x = rng.integers(0 if dtype.kind == "u" else -3, 4, shape).astype(dtype)
    if dtype.kind == "c":
        x += 1j * rng.integers(-3, 4, shape)
    layout = draw(st.sampled_from(LAYOUTS))
    if layout == "F":
        x = np.asfortranarray(x)
    elif layout == "strided":
        x = np.repeat(x, 3, axis=-1)[..., ::3]
    elif layout == "reversed":
        x = x[::-1]
    elif layout == "broadcast":
        x = np.broadcast_to(x[:1], shape)
    elif layout == "unaligned":
        x = np.frombuffer(b"." + x.tobytes(), dtype, offset=1).reshape(shape)
    x.flags.writeable = False
    return x


def check(multiply, a, x):
    """`multiply` must give what SciPy does, or refuse a sum that SciPy would wrap."""
    # SciPy's DIA fails on float16, which its other formats take as float32.
    expected = a @ (x.astype("f4") if x.dtype == "f2" else x)
    if expected.dtype.kind in "iu" and (a.astype(float) @ x < 0).any() > (expected < 0).any():
        np.testing.assert_raises_regex(ValueError, "does not fit", multiply)
    else:
        # SciPy's COO gives a scalar for one row.
        shape = (a.shape[0], *x.shape[1:])
        np.testing.assert_array_equal(multiply(), expected.reshape(shape), strict=True)
