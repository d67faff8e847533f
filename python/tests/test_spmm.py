import cases
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as strategy

import sparse_dispatch as sd
import sparse_dispatch.torch as st

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")
REDUCTIONS = ["sum", "mean", "max", "min"]


def as_tensor(a, device="cpu"):
    parts = (torch.from_numpy(part).to(device) for part in (a.indptr, a.indices, a.data))
    return torch.sparse_csr_tensor(*parts, a.shape, check_invariants=False)


def dense_reduction(a, values, x, reduce):
    """Duplicates are summed first."""
    a = sp.coo_array(a.__class__((np.ones(a.nnz), a.indices, a.indptr), a.shape).tocoo())
    places = tuple(torch.from_numpy(each).long().to(x.device) for each in (a.row, a.col))
    dense = values.new_zeros(a.shape).index_put(places, values, accumulate=True)
    has = torch.from_numpy(a.toarray() > 0).to(x.device)[:, :, None]
    terms = dense[:, :, None] * x
    if reduce in ("sum", "mean") or not a.shape[1]:
        return terms.sum(1) / (has.sum(1).clamp(min=1) if reduce == "mean" else 1)
    sign = 1 if reduce == "max" else -1
    best = (sign * terms).masked_fill(~has, -torch.inf).max(1).values
    return torch.where(has.any(1), sign * best, 0)


def check_gradients(ours, theirs, inputs, **tolerances):
    torch.testing.assert_close(ours, theirs, **tolerances)
    seed = torch.randn_like(theirs)
    gradients = (torch.autograd.grad(y, inputs, seed) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, **tolerances)


@settings(max_examples=300)
@given(
    cases.matrices(["csr"], ["f8"]),
    strategy.sampled_from(REDUCTIONS),
    strategy.sampled_from(["tensor", "plan", "changing plan", "transposed plan"]),
    strategy.sampled_from([0, 1, 3, 20]),
    strategy.booleans(),
)
def test_results_and_gradients_are_the_dense_ones(a, reduce, kind, width, by_columns):
    torch.manual_seed(0)
    if kind == "plan":
        a.sum_duplicates()
    a.data = torch.randn(a.nnz, dtype=torch.float64).numpy()
    matrix = {
        "tensor": lambda: as_tensor(a),
        "plan": lambda: sd.plan(a),
        "changing plan": lambda: sd.plan(a, changing_values=True),
        "transposed plan": lambda: sd.plan(a.T, changing_values=True).T,
    }[kind]()
    x = torch.randn(width, a.shape[1], dtype=torch.float64).T
    x = (x if by_columns else x.contiguous()).requires_grad_()
    own = torch.from_numpy(a.data)
    theirs = dense_reduction(a, own, x, reduce)
    check_gradients(st.spmm(matrix, x, reduce=reduce), theirs, [x])
    values = torch.randn_like(own, requires_grad=True)
    theirs = dense_reduction(a, values, x, reduce)
    check_gradients(st.spmm(matrix, x, values, reduce), theirs, [x, values])


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradients_are_those_of_torch_sparse_mm(reduce):
    torch.manual_seed(0)
    a = as_tensor(cases.random(900, 700, 25, dtype=np.float32)).requires_grad_()
    x = torch.randn(700, 40, requires_grad=True)
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    ours, theirs = st.spmm(a, x, reduce=reduce), torch.sparse.mm(a, x, name)
    check_gradients(ours, theirs, [x, a], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_the_result_has_the_type_of_x(dtype, reduce):
    a, x = cases.random(30, 20, 3), (torch.arange(20) % 5).to(dtype)
    theirs = dense_reduction(a, torch.from_numpy(a.data), x.double()[:, None], reduce)
    for matrix in [sd.plan(a), as_tensor(a).to(dtype)]:
        torch.testing.assert_close(st.spmm(matrix, x, reduce=reduce), theirs[:, 0].to(dtype))


def test_gradients_never_take_rows_times_columns():
    size = 1 << 20
    a = sp.csr_array(([2.0], ([size - 1], [7])), (size, size))
    for reduce in REDUCTIONS:
        matrix = as_tensor(a).requires_grad_()
        x = torch.full((size, 1), 3.0, dtype=torch.float64, requires_grad=True)
        st.spmm(matrix, x, reduce=reduce).sum().backward()
        assert matrix.grad.values().tolist() == [3] and x.grad.sum() == x.grad[7] == 2


def test_second_derivatives_of_x_are_right():
    plan, x = sd.plan(cases.random(6, 5, 2)), torch.rand(5, 2, dtype=torch.float64)
    assert torch.autograd.gradgradcheck(lambda x: st.spmm(plan, x) ** 2, x.requires_grad_())


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_the_operator_passes_opcheck(reduce):
    a = cases.random(9, 7, 3)
    plan, tensor = sd.plan(a), as_tensor(a)
    x = torch.rand(7, 3, dtype=torch.float64, requires_grad=True)
    for matrix, values in [
        ([tensor.crow_indices(), tensor.col_indices()], tensor.values().requires_grad_()),
        ([torch.from_numpy(plan._planned.handle)], None),
    ]:
        arguments = (matrix, [9, 7], False, values, x, reduce)
        torch.library.opcheck(torch.ops.sparse_dispatch.aggregate, arguments)


def test_a_compiled_function_follows_its_plan():
    def network(plan, x, values):
        return st.spmm(plan.T, st.spmm(plan, x).relu(), values, "max")

    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    for seed in range(2):
        a = cases.random(9, 7, 3, seed)
        plan, x = sd.plan(a), torch.randn(7, 3, requires_grad=True)
        values = torch.randn(a.nnz, requires_grad=True)
        check_gradients(compiled(plan, x, values), network(plan, x, values), [x, values])


def test_a_backward_pass_never_sees_other_values():
    a, x = cases.random(5, 5, 2), torch.ones(5, 1, dtype=torch.float64, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        y = st.spmm(sd.plan(a), x)
    y.sum().backward()
    assert x.grad.flatten().tolist() == (a.T @ np.ones(5)).tolist()

    plan = sd.plan(a, changing_values=True)
    y = st.spmm(plan, x, reduce="max")
    plan.set_values(2 * a.data)
    torch.testing.assert_close(st.spmm(plan, x, reduce="max"), 2 * y)
    with pytest.raises(ValueError, match="changed or dropped before its backward pass"):
        y.sum().backward()


def test_bad_input_says_what_is_wrong():
    a = cases.random(4, 3, 2)
    tensor, x, values = as_tensor(a), torch.ones(3, 2).double(), torch.from_numpy(a.data)
    wild = sp.csr_array((a.data, a.indices + 1000, a.indptr), a.shape)
    for error, message, arguments in [
        (TypeError, "to_sparse_csr", (tensor.to_sparse_coo(), x)),
        (TypeError, "values are torch.float64, but x is torch.float32", (tensor, x.float())),
        (ValueError, r"shape \(4, 3\) by x of \(2, 3\)", (tensor, x.T)),
        (ValueError, "not 'median'", (tensor, x, None, "median")),
        (ValueError, "values", (tensor, x, values[1:])),
        (ValueError, "values", (tensor, x, values[1:], "max")),
        (ValueError, "does not know the order", (sd.plan(a.tocsc()), x, values)),
        (ValueError, "100", (as_tensor(wild), x)),
        (ValueError, "100", (as_tensor(wild), x, None, "mean")),
    ]:
        with pytest.raises(error, match=message):
            st.spmm(*arguments)
