"""Plans on a GPU. The GPU kit runs these on a card, with each array library that is installed."""

import os
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_dispatch as sd

DEVICE = os.environ.get("SPARSE_TEST_CUDA")
pytestmark = pytest.mark.skipif(not DEVICE, reason="SPARSE_TEST_CUDA is not card or emulator")
on_card = pytest.mark.skipif(DEVICE != "card", reason="other libraries cannot use the emulator")


def matrix(rows=70, cols=52, dtype=np.float32):
    rng = np.random.default_rng(0)
    dense = rng.integers(1, 5, (rows, cols)) * (rng.random((rows, cols)) < 0.1)
    return sp.csr_array(dense.astype(dtype))


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(1).integers(-3, 4, shape).astype(dtype)


@pytest.fixture(params=["driver", *(pytest.param(n, marks=on_card) for n in ["torch", "cupy"])])
def library(request):
    """Its ways to and from the GPU, on a stream that is not the default one."""
    if request.param == "driver":
        import driver_arrays

        yield driver_arrays.asarray, lambda array: array.get()
    elif request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        with cupy.cuda.Stream(non_blocking=True):
            yield cupy.asarray, cupy.asnumpy
    else:
        torch = pytest.importorskip("torch")

        def late(host):
            """A product that did not wait for the stream would read the zeros."""
            source = torch.from_numpy(host).cuda()
            array = torch.zeros_like(source)
            torch.cuda._sleep(10_000_000)
            return array.copy_(source)

        with torch.cuda.stream(torch.cuda.Stream()):
            yield late, lambda array: array.cpu().numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [(), (0,), (3,), (32,)])
def test_products_are_scipys(library, dtype, width):
    (up, down), a = library, matrix(dtype=dtype)
    plan = sd.plan(a, device="cuda")
    x, y = (numbers(extent, *width, dtype=dtype) for extent in (52, 70))
    np.testing.assert_array_equal(down(plan @ up(x)), a @ x, strict=True)
    np.testing.assert_array_equal(down(plan.T @ (plan @ up(x))), a.T @ (a @ x))
    np.testing.assert_array_equal(down(plan.__rmatmul__(up(y.T.copy()))), y.T @ a)


def test_values_change_from_either_side(library):
    (up, down), a, x = library, matrix().tocsc(), numbers(70)
    plan = sd.plan(a, device="cuda:0", changing_values=True)
    np.testing.assert_array_equal(down(plan.T @ up(x)), a.T @ x)
    a.data = numbers(a.nnz)
    plan.set_values(up(a.data))
    np.testing.assert_array_equal(down(plan.T @ up(x)), a.T @ x)
    with pytest.raises(ValueError, match="last set from the GPU"):
        pickle.dumps(plan)
    plan.set_values(2 * a.data)
    again = pickle.loads(pickle.dumps(plan))
    assert again.device == "cuda:0" and again.decision[:2] == plan.decision[:2]
    np.testing.assert_array_equal(down(again.T @ up(x)), 2 * a.T @ x)


def test_operands_that_do_not_fit_are_refused(library):
    (up, _), plan = library, sd.plan(matrix(), device="cuda")
    with pytest.raises(ValueError, match="on cuda:0, so its operands must be too"):
        plan @ numbers(52)
    with pytest.raises(ValueError, match="on the CPU"):
        sd.plan(matrix()) @ up(numbers(52))
    with pytest.raises(TypeError, match="array of f32, but got one of f64"):
        plan @ up(numbers(52, dtype=np.float64))
    with pytest.raises(ValueError, match="53"):
        plan @ up(numbers(53))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sparse_product_takes_new_values(library, dtype):
    (up, down), a = library, matrix(dtype=dtype)
    plan = sd.plan_product(a, a.T, device="cuda")
    values = down(plan.values(up(a.data), up(2 * a.data)))
    product = sp.csr_array((values, plan.indices, plan.indptr), plan.shape)
    np.testing.assert_array_equal(product.toarray(), 2 * (a @ a.T).toarray(), strict=True)


def test_the_native_calls_of_the_pytorch_layers(library):
    from sparse_dispatch import _gpu, _matrix, _native

    (up, down), a, x = library, matrix(), numbers(52, 5)
    pattern, values = _matrix.of_sparse(a).pattern, up(a.data)
    y, winners = up(numbers(70, 5)), up(numbers(70, 5, dtype=np.int32))
    with _gpu.borrowed(0, values, x_there := up(x), y, winners) as capsules:
        _native.Aggregator(0, pattern, x[0]).run("sum", *capsules[:3], None)
    np.testing.assert_array_equal(down(y), a @ x)
    with _gpu.borrowed(0, y, x_there, values) as capsules:
        _native.take_over(0, 0)
        _native.Sampler(0, pattern, x[0]).run(*capsules)
    np.testing.assert_array_equal(down(values), (a @ x @ x.T)[a.nonzero()])


def test_a_capture_is_refused_and_left_whole():
    import driver_arrays as own

    from sparse_dispatch import _native

    _native.stream(0)
    own.call("cuStreamBeginCapture_v2", own.stream, 0)
    try:
        with pytest.raises(ValueError, match="cannot capture"):
            _native.take_over(0, own.stream.value)
    finally:
        own.call("cuStreamEndCapture", own.stream, own.byref(own.c_void_p()))
    _native.take_over(0, own.stream.value)


def same_on_both(torch, run):
    """`run` takes a device, and gives a result and what it depends on."""

    def with_gradients(device):
        y, inputs = run(device)
        return [y, *torch.autograd.grad(y, inputs, torch.ones_like(y))]

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000)
        torch.testing.assert_close(*map(with_gradients, ["cuda", "cpu"]), check_device=False)


@on_card
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("is_planned", [False, True])
def test_spmm_is_as_on_the_cpu(reduce, is_planned):
    torch, st = pytest.importorskip("torch"), pytest.importorskip("sparse_dispatch.torch")

    def run(device):
        a = matrix()
        x, values = (
            torch.tensor(each, device=device, requires_grad=True)
            for each in (numbers(52, 8), a.data)
        )
        if is_planned:
            return st.spmm(sd.plan(a, device=device), x, reduce=reduce), [x]
        tensor = torch.tensor(a.toarray(), device=device).to_sparse_csr()
        return st.spmm(tensor, x, values, reduce), [x, values]

    same_on_both(torch, run)


@on_card
@pytest.mark.parametrize("pattern", ["2:4", 0.9])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_layer_is_as_on_the_cpu(pattern, dtype):
    torch, st = pytest.importorskip("torch"), pytest.importorskip("sparse_dispatch.torch")

    def run(device):
        dense = torch.nn.Linear(128, 96, dtype=getattr(torch, dtype))
        dense.weight.data[:], dense.bias.data[:] = torch.tensor(numbers(96, 128) + 4), 1
        st.prune(dense, pattern, method="magnitude", progress=False)
        layer = st.SparseLinear.from_dense(dense).to(device)
        x = torch.tensor(numbers(2, 9, 128)).to(layer.values).requires_grad_()
        layer(x)
        layer.values.data.neg_()
        return layer(x), [x, layer.values, layer.bias]

    same_on_both(torch, run)


@pytest.mark.parametrize("scale", [1, 2 - 1j])
def test_a_complex_operand_meets_a_real_or_complex_matrix(library, scale):
    (up, down), a = library, matrix() * scale
    plan, x = sd.plan(a, device="cuda"), (numbers(70, 3) * (1 + 2j)).astype(np.complex64)
    np.testing.assert_array_equal(down(plan.H @ up(x)), a.conj().T @ x, strict=True)


def test_solves_are_the_cpus(library):
    (up, down), a, b = library, matrix(52, 52) + 50 * sp.eye(52, dtype="f4"), numbers(52, 3)
    for make, given in [(sd.triangular, sp.tril(a)), (sd.ilu0, a), (sd.ic0, a + a.T)]:
        on_gpu, on_cpu = make(given, device="cuda"), make(given)
        np.testing.assert_allclose(down(on_gpu.T @ up(b)), on_cpu.T @ b, atol=1e-7)
    lower = sd.triangular(sp.tril(a).tocsr(), device="cuda")
    lower.set_values(up(2 * sp.tril(a).tocsr().data))
    np.testing.assert_allclose(2 * sp.tril(a) @ down(lower @ up(b)), b, atol=1e-5)
