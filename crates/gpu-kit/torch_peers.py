"""cuSPARSELt and Triton's BSR product, through PyTorch.

It answers the worker's requests, one JSON object a line. Matrices travel in files of
raw elements. With the argument `compile`, it only fills Triton's cache.
"""

import contextlib
import importlib.metadata
import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i8": torch.int8,
    "e4m3": torch.float8_e4m3fn,
}
# As in race.rs, but with fewer calls, since capturing each costs far more here.
GRAPH_SECONDS = 1e-3
MAX_CALLS = 64
# cuSPARSELt takes no other widths. The padding is not timed.
WIDTH_MULTIPLE = 8

# Multiplies one copy of the matrix by the X that it was made for.
Product = Callable[[Tensor], Tensor]
# A name, and what searches for or sets up its product.
Variant = tuple[str, Callable[[], Product]]


class Replay:
    """A graph of products that goes through the copies in turn."""

    def __init__(self, product: Product, copies: list[Tensor], calls: int) -> None:
        self.product = product  # Keeps X alive.
        self.calls = calls
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin(capture_error_mode="relaxed")
        try:
            for call in range(calls):
                self.y = product(copies[call % len(copies)])
        finally:
            self.graph.capture_end()

    def seconds(self) -> float:
        """Times one product, in the second of two replays."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.graph.replay()
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / self.calls


def replay_of(product: Product, copies: list[Tensor]) -> Replay:
    product(copies[0])  # Compiles and loads, which a capture does not allow.
    estimate = Replay(product, copies, 1).seconds()
    calls = min(MAX_CALLS, GRAPH_SECONDS / estimate)
    return Replay(product, copies, math.ceil(calls / len(copies)) * len(copies))


def cusparselt_variants(first: Tensor, x: Tensor) -> Iterator[Variant]:
    # As in operands.rs. PyTorch lets only 8-bit operands name Y's type.
    out = torch.bfloat16 if x.element_size() == 1 else None

    def searched(transposed: bool) -> Product:
        found = torch._C._cusparselt.mm_search(first, x, None, None, out, transposed)

        def product(a: Tensor) -> Tensor:
            y = torch._cslt_sparse_mm(
                a,
                x,
                out_dtype=out,
                transpose_result=transposed,
                alg_id=found[0],
                split_k=found[1],
                split_k_mode=found[2],
            )
            return y.t() if transposed else y

        return product

    yield "default", lambda: lambda a: torch._cslt_sparse_mm(a, x, out_dtype=out)
    yield "searched", partial(searched, False)
    if not x.is_contiguous():
        yield "searched, Y transposed", partial(searched, True)


def triton_variants(first: Tensor, x: Tensor) -> Iterator[Variant]:
    from torch.sparse._triton_ops import bsr_dense_addmm

    width = x.shape[1]

    def tiled(tile: int, warps: int, stages: int) -> Product:
        y = x.new_empty(first.shape[0], width)
        meta = {
            "SPLIT_N": width // tile,
            "GROUP_SIZE_ROW": 4,
            "num_warps": warps,
            "num_stages": stages,
        }
        return lambda a: bsr_dense_addmm(y, a, x, beta=0, alpha=1, out=y, meta=meta)

    # PyTorch has tuned settings only for the A100, and its own search takes minutes.
    narrow = [(width, 1, 4), (width, 4, 4)]
    wide = [(64, 2, 3), (128, 4, 3), (256, 4, 3)]
    for tile, warps, stages in narrow if width <= 64 else wide:
        name = f"{tile} columns, {warps} warps, {stages} stages"
        yield name, partial(tiled, tile, warps, stages)


def bsr_copies(dense: Tensor, block: int, copies: int) -> list[Tensor]:
    """With 32-bit indices, which are faster than the default."""
    bsr = dense.to_sparse_bsr((block, block))
    return [
        torch.sparse_bsr_tensor(
            bsr.crow_indices().int().clone(),
            bsr.col_indices().int().clone(),
            bsr.values().clone(),
            size=dense.shape,
        )
        for _ in range(copies)
    ]


def arranged(x: Tensor, by_rows: bool) -> Tensor:
    missing = -x.shape[1] % WIDTH_MULTIPLE
    padded = torch.nn.functional.pad(x, (0, missing)) if missing else x
    return padded.contiguous() if by_rows else padded.t().contiguous().t()


def read(path: str, dtype: torch.dtype, rows: int, cols: int) -> Tensor:
    data = bytearray(Path(path).read_bytes())
    return torch.frombuffer(data, dtype=dtype).view(rows, cols).cuda()


class Peer:
    """Its methods are the requests. It holds one matrix, and one graph a layout."""

    def __init__(self) -> None:
        self.replays: dict[bool, Replay] = {}
        self.started: dict[str, Replay] = {}

    def versions(self) -> dict[str, str]:
        found = {"PyTorch": str(torch.__version__)}
        found["cuSPARSELt"] = found["Triton"] = "not installed"
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found["Triton"] = importlib.metadata.version("triton")
        if number := torch.backends.cusparselt.version():
            found["cuSPARSELt"] = f"{number // 1000}.{number // 100 % 10}.{number % 100}"
        if found["cuSPARSELt"] == "0.8.0":
            found["cuSPARSELt"] += ", which has a known slowdown on the H100"
        return found

    def load(
        self,
        path: str,
        dtype: str,
        rows: int,
        cols: int,
        block: int | None,
        copies: int,
    ) -> None:
        self.replays.clear()
        self.started.clear()
        torch.cuda.empty_cache()
        self.dtype, self.cols = DTYPES[dtype], cols
        dense = read(path, self.dtype, rows, cols)
        self.variants = triton_variants if block else cusparselt_variants
        if block:
            self.copies = bsr_copies(dense, block, copies)
        else:
            self.copies = [torch._cslt_compress(dense) for _ in range(copies)]

    def start(self, path: str, width: int, by_rows: bool, copies: int) -> list[str]:
        """Names the variants that run on the X in this file, the fastest first."""
        if by_rows:
            x = arranged(read(path, self.dtype, self.cols, width), by_rows)
        else:
            x = arranged(read(path, self.dtype, width, self.cols).t(), by_rows)
        timed, failures = [], []
        for name, set_up in self.variants(self.copies[0], x):
            try:
                replay = replay_of(set_up(), self.copies[:copies])
                timed.append((min(replay.seconds() for _ in range(3)), name, replay))
            except Exception as error:
                traceback.print_exc()
                failures.append(error)
        if not timed:
            raise failures[0]
        timed.sort(key=lambda entry: entry[0])
        self.started = {name: replay for _, name, replay in timed}
        self.width, self.by_rows = width, by_rows
        return list(self.started)

    def choose(self, name: str, path: str) -> None:
        """Keeps one of those to be timed, and writes its Y for the worker to check."""
        replay = self.replays[self.by_rows] = self.started[name]
        replay.y.fill_(math.nan)
        replay.seconds()
        y = replay.y[:, : self.width]
        y = y if self.by_rows else y.t()
        y.contiguous().view(torch.int16).cpu().numpy().tofile(path)

    def time(self, by_rows: bool) -> float:
        return self.replays[by_rows].seconds()


def is_lost() -> bool:
    """Whether a fault has spoilt the context, so that the script must start again."""
    with contextlib.suppress(Exception):
        torch.cuda.synchronize()
        return False
    return True


def serve() -> None:
    # Libraries may print, so only the replies keep the real standard output.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    peer = Peer()
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            reply = {"answer": getattr(peer, request.pop("call"))(**request)}
            torch.cuda.synchronize()  # Nothing may run on into another's turn.
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}", "is_fatal": is_lost()}
        print(json.dumps(reply), file=replies, flush=True)


def compile_triton_kernels(size: int = 8192) -> None:
    """Triton specialises on strides, so the shapes are those that cases.rs times."""
    dense = torch.eye(size, dtype=torch.float16).cuda()
    for block in (16, 32, 64, 128):
        (a,) = bsr_copies(dense, block, 1)
        for width in (16, 1024):
            for by_rows in (False, True):
                x = arranged(dense.new_ones(size, width), by_rows)
                for _, set_up in triton_variants(a, x):
                    with contextlib.suppress(Exception):
                        set_up()(a)


if __name__ == "__main__":
    # The default stream cannot be captured.
    with torch.cuda.stream(torch.cuda.Stream()):
        if sys.argv[1:] == ["compile"]:
            compile_triton_kernels()
        else:
            serve()
