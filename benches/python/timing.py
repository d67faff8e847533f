"""Times contenders in turns, and prints Markdown tables."""

import statistics
import time
from collections.abc import Callable, Sequence

Call = Callable[[], object]


def _mean_time(span: float, call: Call) -> float:
    start, calls = time.perf_counter(), 0
    while calls == 0 or time.perf_counter() - start < span:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def race(rounds: int, *calls: Call, warms_up: bool = True) -> list[float]:
    """Each call's median time, in seconds."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            if warms_up:
                _mean_time(0.004, call)
            own.append(_mean_time(0.006, call))
    return [statistics.median(own) for own in times]


def header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def summary(name: str, columns: Sequence[Sequence[float]], skipped: int = 0) -> None:
    """Each column's geometric mean, and its least in brackets."""
    means = (f"{statistics.geometric_mean(own):.2f}x ({min(own):.2f}x)" for own in columns)
    row(f"**{name}**", *[""] * skipped, *means)
