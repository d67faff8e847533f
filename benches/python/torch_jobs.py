"""A graph network and a language model, beside PyTorch's own products."""

import copy
import functools
import pydoc_data.topics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
import transformers
from timing import header, race, row, summary
from torch import Tensor

import sparse_dispatch as sd
import sparse_dispatch.torch as st

FEATURES, HIDDEN, CLASSES = 64, 64, 16
MODEL = "HuggingFaceTB/SmolLM2-135M"
WINDOW_TOKENS, CALIBRATION_WINDOWS, TEST_WINDOWS, NEW_TOKENS = 512, 16, 8, 64


def graphs(matrices: dict[str, Any], rounds: int) -> None:
    columns = ("Matrix", "torch.sparse.mm, ms", "CSR tensor", "Plan")
    header("Two graph layers, forward and backward", *columns)
    rows = []
    for name, a in matrices.items():
        if a.shape[0] == a.shape[1]:
            theirs, *ours = _race_network(a, min(rounds, 3 if a.nnz > 1e6 else rounds))
            rows.append([theirs / seconds for seconds in ours])
            row(name, f"{theirs * 1e3:.1f}", *(f"{ratio:.2f}x" for ratio in rows[-1]))
    summary("Geometric mean (least)", list(zip(*rows, strict=True)), skipped=1)


def _race_network(pattern: Any, rounds: int) -> list[float]:
    lengths = np.diff(pattern.indptr)
    means = np.repeat(1 / lengths.clip(1), lengths).astype(np.float32)
    a = scipy.sparse.csr_array((means, pattern.indices, pattern.indptr), pattern.shape)
    tensor = torch.sparse_csr_tensor(a.indptr, a.indices, a.data, a.shape, check_invariants=True)
    torch.manual_seed(0)
    x, labels = torch.randn(a.shape[0], FEATURES), torch.randint(CLASSES, a.shape[:1])
    weights = [
        (torch.randn(shape) / 8).requires_grad_()
        for shape in [(FEATURES, HIDDEN), (HIDDEN, CLASSES)]
    ]

    def step(multiply: Callable[[Any, Tensor], Tensor], a: Any) -> Any:
        logits = multiply(a, multiply(a, x @ weights[0]).relu() @ weights[1])
        return torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), weights)

    ways = [(torch.sparse.mm, tensor), (st.spmm, tensor), (st.spmm, sd.plan(a, width=HIDDEN))]
    steps = [functools.partial(step, *way) for way in ways]
    for ours in steps[1:]:
        torch.testing.assert_close(ours(), steps[0](), rtol=1e-3, atol=1e-5)
    return race(rounds, *steps)


def model(_: object, rounds: int) -> None:
    """The text is Python's help topics. Its start calibrates, and its end is the test."""
    text = " ".join(pydoc_data.topics.topics.values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids
    batches = tokens.split(WINDOW_TOKENS, 1)[:CALIBRATION_WINDOWS]
    tests = tokens[:, -TEST_WINDOWS * WINDOW_TOKENS :].split(WINDOW_TOKENS, 1)
    original = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def generate(network: Any) -> object:
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return network.generate(tests[0][:, :8], do_sample=False, pad_token_id=0, **lengths)

    columns = ["Pruning, s", "Perplexity", "Dense tokens/s", "Sparse tokens/s", "Ratio"]
    errors = ["Dense logits' error", "Sparse logits' error"]
    header(f"{MODEL} in bf16", "Pattern", "Method", *columns, *errors)
    row("None", "", "", f"{_perplexity(original, tests):.1f}")
    for pattern in ("2:4", 0.5):
        for method in ("magnitude", "wanda", "sparsegpt"):
            exact, start = copy.deepcopy(original), time.perf_counter()
            st.prune(exact, pattern, batches, method=method, progress=False)
            seconds = time.perf_counter() - start
            dense = copy.deepcopy(exact).bfloat16()
            exact.load_state_dict(dense.state_dict())
            sparse = copy.deepcopy(dense)
            st.sparsify(sparse)
            calls = [functools.partial(generate, each) for each in (dense, sparse)]
            slow, fast = race(rounds, *calls, warms_up=False)
            with torch.no_grad():
                right, *both = (each(tests[0][:, :64]).logits for each in (exact, dense, sparse))
            row(
                *(pattern, method, f"{seconds:.0f}", f"{_perplexity(sparse, tests):.1f}"),
                *(f"{NEW_TOKENS / slow:.1f}", f"{NEW_TOKENS / fast:.1f}", f"{slow / fast:.2f}x"),
                *(f"{(logits - right).norm() / right.norm():.2%}" for logits in both),
            )


def _perplexity(network: Any, windows: tuple[Tensor, ...]) -> float:
    with torch.no_grad():
        losses = [network(window, labels=window).loss for window in windows]
    return float(torch.stack(losses).mean().exp())
