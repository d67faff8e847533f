import gzip

import cases
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import sparse_dispatch as sd


def test_scipys_files_are_read(tmp_path):
    a = cases.laplacian(5) / 3
    with gzip.open(tmp_path / "a.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, a, precision=17, symmetry="symmetric")
    sp.save_npz(tmp_path / "a.npz", a.astype(np.float32).tocsc())
    for path, dtype in [(tmp_path / "a.mtx.gz", "f8"), (str(tmp_path / "a.npz"), "f4")]:
        read = sd.read(path)
        assert type(read) is sp.csr_array and read.has_canonical_format
        np.testing.assert_array_equal(read.toarray(), a.toarray().astype(dtype), strict=True)


def test_a_bad_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError):
        sd.read(tmp_path / "a.mtx")
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 1\n2 1 5\n")
    with pytest.raises(ValueError, match=r"a\.mtx.*3"):
        sd.read(tmp_path / "a.mtx")
