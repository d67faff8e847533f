import copy

import pytest
import torch
import transformers
from torch import nn

import sparse_dispatch.torch as st
from sparse_dispatch.torch import _methods

SIZES = {"vocab_size": 50, "num_hidden_layers": 3, "num_attention_heads": 2}
CONFIGS = {
    "llama": transformers.LlamaConfig(hidden_size=64, intermediate_size=160, **SIZES),
    "gpt2": transformers.GPT2Config(hidden_size=64, bos_token_id=0, eos_token_id=0, **SIZES),
}


def language_model(name="llama"):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[name]).eval()
    return model, list(torch.randint(50, (3, 2, 40)))


def prune(*arguments, **options):
    return st.prune(*arguments, progress=False, **options)


def correlated(count, inputs):
    return torch.randn(count, inputs) @ torch.randn(inputs, inputs) * torch.rand(inputs)


@pytest.mark.parametrize("pattern", ["2:4", "3:8", 0.5, 0.7])
def test_each_method_loses_less_than_the_last(pattern):
    torch.manual_seed(0)
    layer, x, losses = nn.Linear(200, 30), correlated(2000, 200), []
    share = {"2:4": 0.5, "3:8": 0.625}.get(pattern, pattern)
    for method in ["magnitude", "wanda", "sparsegpt"]:
        pruned = copy.deepcopy(layer)
        report = prune(pruned, pattern, x[:1500].split(400), method=method)
        assert report.changed == {"": f"{share:.1%} zeros, by {method}"}
        if isinstance(pattern, str):
            kept, group = map(int, pattern.split(":"))
            assert (pruned.weight.view(-1, group).count_nonzero(1) == kept).all()
        losses.append((pruned(x[1500:]) - layer(x[1500:])).square().mean().item())
    assert losses[0] > 1.5 * losses[1] > 1.5 * 1.15 * losses[2]


def test_sparsegpt_is_a_least_squares_refit_after_each_zero():
    torch.manual_seed(0)
    weight, x = torch.randn(2, 140).double(), correlated(500, 140).double()
    gram = x.T @ x
    pruned = _methods.sparsegpt(weight, gram, _methods.Sparsity.parse("2:4"))
    gram += 0.01 * gram.diagonal().mean() * torch.eye(140)
    for row, ours in zip(weight.clone(), pruned, strict=True):
        for col in (ours == 0).nonzero().flatten():
            later = slice(col + 1, None)
            row[later] += torch.linalg.solve(gram[later, later], gram[later, col]) * row[col]
            row[col] = 0
        torch.testing.assert_close(ours, row)


@pytest.mark.parametrize("name", CONFIGS)
def test_blocks_run_alone_give_what_whole_runs_do(name):
    (model, batches), (slow, _) = language_model(name), language_model(name)
    runs = []
    model.register_forward_hook(lambda *_: runs.append(1))
    report = prune(model.train(), "2:4", iter(batches))
    assert len(runs) == 2 * len(batches) and model.training and model.config.use_cache
    assert list(report.skipped) == ["lm_head"]
    for block in range(3):
        prune(slow, "2:4", batches, include=rf"\.{block}\.")
    torch.testing.assert_close(model.state_dict(), slow.state_dict())


def test_a_decoder_sees_the_pruned_encoder_and_all_its_own_tokens():
    torch.manual_seed(0)
    config = transformers.T5Config(vocab_size=50, d_model=32, d_kv=8, d_ff=64, num_layers=2)
    model = transformers.T5ForConditionalGeneration(config).eval()
    slow, (source, target) = copy.deepcopy(model), torch.randint(50, (2, 2, 24))
    mask = (torch.arange(24) < 4).expand(2, 24).long()
    batch = {"input_ids": source, "attention_mask": mask, "decoder_input_ids": target}
    prune(model, "2:4", [batch], method="wanda")
    prune(slow, "2:4", [batch], method="wanda", include="encoder")
    for block in range(2):
        # As a tuple, the batch hides its mask.
        prune(
            slow, "2:4", [(source, mask, target)], method="wanda", include=rf"decoder.block.{block}"
        )
    torch.testing.assert_close(model.state_dict(), slow.state_dict())


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_nested_inputs_are_calibrated_on():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
    batch = {"src": torch.randn(2, 5, 16), "src_key_padding_mask": torch.ones(2, 5).tril(2) == 0}
    assert len(prune(model, "2:4", [batch]).changed) == 4


def test_any_model_sees_the_outputs_of_its_pruned_layers():
    torch.manual_seed(0)
    layers = [nn.Linear(16, 16), nn.ReLU(inplace=True), nn.Linear(16, 16), nn.Linear(16, 8)]
    model, x = nn.Sequential(*layers), correlated(100, 16)
    slow = copy.deepcopy(model)
    prune(model, 0.5, [(x,)])
    for index in [0, 2, 3]:
        prune(slow[index], 0.5, slow[:index](x))
    torch.testing.assert_close(model.state_dict(), slow.state_dict())


def test_padding_is_not_calibrated_on():
    (model, [tokens, *_]), (padded, _) = language_model(), language_model()
    prune(model, "2:4", [tokens], method="wanda")
    ids = nn.functional.pad(tokens, (0, 200), value=7)
    mask = nn.functional.pad(torch.ones_like(tokens), (0, 200))
    prune(padded, "2:4", [{"input_ids": ids, "attention_mask": mask}], method="wanda")
    torch.testing.assert_close(model.state_dict(), padded.state_dict())


@pytest.mark.parametrize("name", CONFIGS)
def test_a_sparsified_model_gives_the_same_logits_and_saves_as_usual(name, tmp_path):
    model, batches = language_model(name)
    pruned = prune(model, "2:4", batches, method="wanda")
    expected, text = model(batches[0]).logits, model.generate(batches[0][:1], max_new_tokens=5)
    report = st.sparsify(model)
    assert report.changed.keys() == pruned.changed.keys() and "lm_head" in report.skipped
    assert all(isinstance(model.get_submodule(name), st.SparseLinear) for name in report.changed)
    torch.testing.assert_close(model(batches[0]).logits, expected)
    assert torch.equal(model.generate(batches[0][:1], max_new_tokens=5), text)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded(batches[0]).logits, expected)


def test_sparsify_says_why_it_leaves_a_layer():
    torch.manual_seed(0)
    names = ["good", "hooked", "tied", "twin", "full"]
    model = nn.ModuleDict({name: nn.Linear(128, 128) for name in names})
    model.update({"again": model["good"], "attention": nn.MultiheadAttention(128, 2)})
    prune(model, "2:4", method="magnitude", include="good|hooked|tied|attention")
    model["twin"].weight = model["tied"].weight
    model["hooked"].register_forward_hook(lambda *_: None)
    report = st.sparsify(model)
    assert list(report.changed) == ["good"] and model["again"] is model["good"]
    assert report.changed["good"].startswith("2:4 (")
    assert report.skipped == {
        "tied": "it shares a parameter with another module",
        "twin": "it shares a parameter with another module",
        "hooked": "it has hooks, which a new layer would lose",
        "full": "only 0% of its weights are zero",
        "attention.out_proj": (
            "it is a NonDynamicallyQuantizableLinear, which may do more than multiply"
        ),
    }
    assert str(report).startswith("Changed 1 layers, and skipped 5.\nchanged 'good': 2:4")


@pytest.mark.parametrize(
    ("pattern", "options", "error", "message"),
    [
        ("2:4", {}, ValueError, "needs calibration batches"),
        ("4:2", {"method": "magnitude"}, ValueError, "not '4:2'"),
        (50, {"method": "magnitude"}, ValueError, "not 50"),
        (0.5, {"method": "best"}, ValueError, "not 'best'"),
        (0.5, {"method": "magnitude", "include": "("}, ValueError, "regular expression"),
        (0.5, {"calibration": [torch.ones(8), torch.ones(3)]}, RuntimeError, "size|shape"),
        (0.5, {"calibration": [torch.ones(8), torch.ones(8) / 0]}, ValueError, "not finite"),
    ],
)
def test_bad_input_leaves_the_model_whole(pattern, options, error, message):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(error, match=message):
        prune(model, pattern, **options)
    torch.testing.assert_close(model.state_dict(), before)
    assert model.training and not model[0]._forward_pre_hooks


def test_progress_is_shown(capsys):
    st.prune(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), "2:4", [torch.zeros(8)])
    assert "2/2" in capsys.readouterr().err


def test_a_model_that_works_in_place_leaves_its_batches_alone():
    x = torch.randn(16, 8)
    given = x.clone()
    st.prune(
        nn.Sequential(nn.ReLU(True), nn.Linear(8, 8)), 0.5, [given, (given,), {"input": given}]
    )
    assert torch.equal(given, x)
