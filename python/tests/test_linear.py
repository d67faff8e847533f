import copy
import gc
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.utils.prune
from torch import nn

import sparse_dispatch.torch as st
from sparse_dispatch.torch import _weights


def pruned(pattern="2:4", inputs=64, outputs=48, dtype=torch.float32, bias=True, seed=0):
    torch.manual_seed(seed)
    dense = nn.Linear(inputs, outputs, bias, dtype=dtype)
    st.prune(dense, pattern, method="magnitude", progress=False)
    return dense, st.SparseLinear.from_dense(dense)


@pytest.mark.parametrize("pattern", ["2:4", 0.5, 0.95])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 19), (3, 1, 2)])
def test_results_and_gradients_are_the_dense_layers(pattern, dtype, leading):
    dense, layer = pruned(pattern, dtype=dtype, bias=leading != (1,))
    x = torch.randn(*leading, 128, dtype=dtype)[..., ::2].requires_grad_()
    exact_x, dense = x.detach().double().requires_grad_(), dense.double()
    y, exact = layer(x), dense(exact_x)
    seed = torch.randn_like(y)
    y.backward(seed), exact.backward(seed.double())
    pairs = [(y, exact), (x.grad, exact_x.grad)]
    pairs += [(layer.values.grad, dense.weight.grad[dense.weight != 0])]
    pairs += [] if dense.bias is None else [(layer.bias.grad, dense.bias.grad)]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs.to(dtype))


def test_second_derivatives_through_x_are_right():
    dense, layer = pruned(inputs=8, outputs=5, dtype=torch.float64)
    x = torch.randn(3, 8, dtype=torch.float64, requires_grad=True)
    for each in (dense, layer):
        [slope] = torch.autograd.grad(each(x).tanh().sum(), x, create_graph=True)
        slope.square().sum().backward()
    torch.testing.assert_close(layer.values.grad, dense.weight.grad[dense.weight != 0])


@pytest.mark.parametrize("pattern", ["2:4", 0.9])
@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_training_follows_the_masked_dense_layer(pattern, options):
    dense, layer = pruned(pattern)
    mask, x = dense.weight != 0, torch.randn(20, 64, requires_grad=True)
    dense.weight.register_hook(lambda gradient: gradient * mask)
    for each in (dense, layer):
        optimiser = torch.optim.SGD(each.parameters(), 0.1, **options)
        for _ in range(4):
            optimiser.zero_grad()
            each(x).square().mean().backward()
            each(x)
            optimiser.step()
    torch.testing.assert_close(layer(x), dense(x))
    torch.testing.assert_close(layer.eval()(x), dense(x))


def aliased_double(values):
    """The same memory, written where PyTorch cannot see it."""
    array = values.detach().numpy()
    array *= 2
    return torch.from_numpy(array)


@pytest.mark.parametrize(
    "double",
    [
        lambda layer: layer.values.mul_(2),
        lambda layer: layer.values.data.mul_(2),
        lambda layer: setattr(layer.values, "data", 2 * layer.values),
        lambda layer: setattr(layer.values, "data", aliased_double(layer.values)),
        lambda layer: setattr(layer, "values", nn.Parameter(2 * layer.values)),
        lambda layer: layer.load_state_dict({"weight": 2 * layer.weight}),
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_every_write_reaches_the_product(double, mode):
    with mode():
        (_, layer), x = pruned(bias=False), torch.randn(64)
        for each in (layer, copy.deepcopy(layer)):
            y = each(x)
            for factor in (2, 4):
                double(each)
                torch.testing.assert_close(each(x), factor * y)


def reloaded(layer):
    state = layer.state_dict()
    layer.to("meta").to_empty(device="cpu").load_state_dict(state)
    return layer.values.data


def replaced(layer):
    layer.values = nn.Parameter(layer.values.clone())
    return layer.values.data


def flattened(layer):
    vector = nn.utils.parameters_to_vector(layer.parameters())
    nn.utils.vector_to_parameters(vector, layer.parameters())
    return vector


def shared(layer):
    """NumPy stands in for another process."""
    return layer.share_memory().values.detach().numpy()


def assigned(layer):
    layer.values.data = values = layer.values.clone()
    return values


@pytest.mark.parametrize("alias", [reloaded, replaced, flattened, shared, assigned])
@torch.no_grad()
def test_a_write_through_an_alias_reaches_the_product(alias):
    (_, layer), x = pruned(0.8), torch.randn(64)
    values = alias(layer)
    layer(x)
    values *= 2
    torch.testing.assert_close(layer(x), layer.weight @ x + layer.bias)


def test_a_write_through_numpy_reaches_the_product():
    (_, layer), x = pruned(bias=False), torch.randn(64)
    y = layer(x)
    layer.values.detach().numpy()[:] *= 2
    torch.testing.assert_close(layer(x), 2 * y)


def test_values_that_nothing_else_can_write_are_not_read_again():
    (dense, layer), file = pruned(), io.BytesIO()
    torch.save(layer, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    converted, reloaded = copy.deepcopy(layer).double().float(), copy.deepcopy(layer)
    reloaded.load_state_dict(dense.state_dict())
    for each in (layer, loaded, converted, reloaded):
        with torch.no_grad():
            each(torch.ones(64)), each(torch.ones(64)), each.state_dict(), each(torch.ones(64))
        assert not _weights.Weights.of(each.bitmask, 64, 1).options.changing_values


@pytest.mark.parametrize(
    "copied",
    [lambda it: it.weight, lambda it: it.weight.data, lambda it: it.state_dict()["weight"]],
)
@torch.no_grad()
def test_a_write_to_a_copy_of_the_weight_is_not_lost_in_silence(copied):
    (dense, layer), x = pruned(), torch.randn(64)
    copied(layer).mul_(2)
    with pytest.raises(RuntimeError, match="written in place"):
        layer(x)
    torch.testing.assert_close(layer(x), dense(x))
    layer.load_state_dict({"weight": copied(layer).mul_(2), "bias": 2 * dense.bias})
    torch.testing.assert_close(layer(x), 2 * dense(x))


def test_the_weight_makes_a_dense_layers_parameter():
    (dense, layer), other, x = pruned(bias=False), nn.Linear(64, 48, False), torch.randn(64)
    other.weight = nn.Parameter(layer.weight)
    torch.testing.assert_close(other(x), dense(x))
    assert type(layer.state_dict()["weight"]) is torch.Tensor


def test_a_moving_average_is_right_or_an_error():
    (dense, layer), x = pruned(inputs=256), torch.randn(256)
    step = torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
    plain, with_buffers = (
        torch.optim.swa_utils.AveragedModel(layer, multi_avg_fn=step, use_buffers=uses)
        for uses in (False, True)
    )
    for _ in range(3):
        plain.update_parameters(layer), with_buffers.update_parameters(layer)
    torch.testing.assert_close(plain(x), dense(x))
    for use in [lambda: with_buffers(x), with_buffers.state_dict]:
        with pytest.raises(RuntimeError, match="use_buffers=False"):
            use()


def test_type_casts_only_the_floats():
    (dense, layer), x = pruned(), torch.randn(64, dtype=torch.float64)
    torch.testing.assert_close(layer.type(torch.float64)(x), dense.double()(x))


def test_pytorchs_own_pruning_is_read_as_it_is_now():
    dense, x = nn.Linear(64, 32), torch.randn(64)
    for name in ("weight", "bias"):
        torch.nn.utils.prune.l1_unstructured(dense, name, 0.8)
    dense(x).sum().backward()
    torch.optim.SGD(dense.parameters(), 0.1).step()
    torch.testing.assert_close(st.SparseLinear.from_dense(dense)(x), dense(x))
    with pytest.raises(ValueError, match="a hook computes"):
        st.SparseLinear.from_dense(nn.utils.spectral_norm(nn.Linear(4, 4)))


def test_another_pattern_trains_while_an_old_loss_lives():
    (_, layer), (other, _), x = pruned(0.8), pruned(0.5), torch.randn(64)
    loss = layer(x).sum()
    loss.backward()
    layer.load_state_dict(other.state_dict())
    layer(x).sum().backward(), other(x).sum().backward()
    torch.testing.assert_close(layer.values.grad, other.weight.grad[other.weight != 0])


def test_a_fused_step_reaches_a_layer_that_was_not_trained_through_its_product():
    (_, layer), x = pruned(), torch.randn(64)
    layer.weight.square().sum().backward()
    layer(x)
    torch.optim.Adam(layer.parameters(), 0.1, fused=True).step()
    torch.testing.assert_close(layer(x), layer.weight @ x + layer.bias)


def test_threads_share_a_layer_in_training():
    (dense, layer), x = pruned(inputs=512, outputs=512), torch.randn(8, 512)
    layer(x).sum().backward()
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(layer, [x] * 40):
            torch.testing.assert_close(y, dense(x))


def test_loading_keeps_a_weight_that_happens_to_be_zero_and_assigns_if_asked():
    (dense, layer), x = pruned(0.8), torch.randn(64, dtype=torch.float64)
    count = layer.values.numel()
    layer.values.data[0] = 0
    layer.load_state_dict(layer.state_dict())
    assert layer.values.numel() == count
    layer.to("meta").load_state_dict(dense.double().state_dict(), assign=True)
    torch.testing.assert_close(layer(x), dense(x))


def test_state_dicts_are_those_of_dense_layers():
    (dense, layer), (other, _), x = pruned(), pruned(0.8, seed=1), torch.randn(64)
    torch.testing.assert_close(layer.state_dict(), dense.state_dict())
    layer(x)
    layer.load_state_dict(other.state_dict())
    torch.testing.assert_close(layer(x), other(x))
    with pytest.raises(RuntimeError, match=r"weight has shape \(2, 2\), not \(48, 64\)"):
        layer.load_state_dict({"weight": torch.eye(2), "bias": other.bias})
    assert layer.load_state_dict({}, strict=False).missing_keys == ["weight", "bias"]
    torch.testing.assert_close(layer(x), other(x))


def test_a_layer_is_saved_whole_and_converted():
    (dense, layer), x, file = pruned(), torch.randn(3, 64), io.BytesIO()
    layer(x)
    torch.save(layer, file)
    again = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(again(x), layer(x)) and type(again.values) is type(layer.values)
    torch.testing.assert_close(layer.to(torch.float64)(x.double()), dense.double()(x.double()))
    assert layer.to("meta")(x.double().to("meta")).shape == (3, 48)


def test_a_stray_zero_does_not_spoil_a_two_four_weight():
    dense, _ = pruned(inputs=256, outputs=64)
    dense.weight.data[0, :4] = 0
    assert st.SparseLinear.from_dense(dense).values.numel() == 128 * 64


def test_autocast_gives_its_type():
    (dense, layer), x = pruned(), torch.randn(3, 64)
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x.bfloat16())
    torch.testing.assert_close(y, dense(x.bfloat16().float()).bfloat16())


def test_a_plan_goes_with_its_layer():
    gc.collect()
    before, (_, layer) = len(_weights._cache), pruned()
    layer(torch.randn(64)).sum().backward()
    assert len(_weights._cache) == before + 1
    del layer
    gc.collect()
    assert len(_weights._cache) == before


def test_the_operator_passes_opcheck():
    (_, layer), x = pruned(), torch.randn(2, 3, 64, requires_grad=True)
    values = layer.values.detach().requires_grad_()
    arguments = (x, values, layer.bitmask, layer.bias, 64, 1, False)
    torch.library.opcheck(torch.ops.sparse_dispatch.linear, arguments)


def test_a_compiled_model_trains():
    (dense, layer), x = pruned(), torch.randn(5, 64, requires_grad=True)
    compiled = torch.compile(nn.Sequential(layer, nn.ReLU()), fullgraph=True)
    for _ in range(2):
        ours, theirs = compiled(x), dense(x).relu()
        torch.testing.assert_close(ours, theirs)
        to_x, to_values = torch.autograd.grad(ours.sum(), [x, layer.values])
        dense_x, to_weight = torch.autograd.grad(theirs.sum(), [x, dense.weight])
        torch.testing.assert_close((to_x, to_values), (dense_x, to_weight[dense.weight != 0]))
        layer.values.data.neg_(), dense.weight.data.neg_()


def test_an_export_holds_the_product():
    (dense, layer), x = pruned(), torch.randn(2, 64)
    with torch.no_grad():
        exported = torch.export.export(layer, (torch.ones(2, 64),)).module()
        torch.testing.assert_close(exported(x), dense(x))


def test_bad_input_says_what_is_wrong():
    _, layer = pruned()
    with pytest.raises(ValueError, match=r"64 inputs, but x has shape \(64, 2\)"):
        layer(torch.ones(64, 2))
    with pytest.raises(TypeError, match="array of f32, but got one of f64"):
        layer(torch.ones(64).double())
    with pytest.raises(NotImplementedError, match="forward-mode"), torch.no_grad():
        torch.func.jvp(layer, (torch.ones(64),), (torch.ones(64),))
    with pytest.raises(TypeError, match="not Conv1d"):
        st.SparseLinear.from_dense(nn.Conv1d(1, 1, 1))


COUNT_NEW_THREADS = """
import os, torch, sparse_dispatch.torch as st
torch.set_num_threads(2)
weight, x = torch.randn(512, 512).relu(), torch.randn(64, 512, requires_grad=True)
torch.ones(1 << 20).sum(), (x @ weight).sum().backward()
before = len(os.listdir("/proc/self/task"))
st.SparseLinear(weight)(x).sum().backward()
st.spmm(weight.to_sparse_csr(), x.T, reduce="mean").sum().backward()
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads")
def test_products_run_on_pytorchs_own_threads():
    command = [sys.executable, "-Wignore", "-c", COUNT_NEW_THREADS]
    assert int(subprocess.check_output(command)) == 0
