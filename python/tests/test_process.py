"""Threads, the GIL and other processes."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cases
import joblib
import numpy as np
import pytest

import sparse_dispatch as sd

A, X = cases.random(4000, 4000, 30), np.arange(4000.0)

COUNT_NEW_THREADS = """
import os, numpy as np, scipy.sparse as sp, sparse_dispatch as sd, threadpoolctl
a = sp.csr_array(np.ones((600, 600)))
before = len(os.listdir("/proc/self/task"))
with threadpoolctl.threadpool_limits({limit}):
    sd.matmul(a, np.ones(600)), sd.plan(a) @ np.ones(600)
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(sys.platform != "linux" or joblib.cpu_count() < 2, reason="counts threads")
@pytest.mark.parametrize(
    ("limit", "variables", "has_threads"),
    [(None, {}, True), (1, {}, False), (None, {"OMP_NUM_THREADS": "1"}, False)],
)
def test_limits_on_threads_hold(limit, variables, has_threads):
    others = {name: text for name, text in os.environ.items() if "THREADS" not in name}
    command = [sys.executable, "-c", COUNT_NEW_THREADS.format(limit=limit)]
    assert (int(subprocess.check_output(command, env=others | variables)) > 0) == has_threads


def test_python_runs_during_a_product():
    x, has_run, may_run = np.ones((4000, 64)), threading.Event(), threading.Event()
    plan, interval = sd.plan(A, width=64), sys.getswitchinterval()
    for multiply in [lambda: sd.matmul(A, x), lambda: plan @ x]:
        has_run.clear(), may_run.clear()
        other = threading.Thread(target=lambda: may_run.wait() and has_run.set())
        other.start()
        # Only a call that lets go of the GIL can now give the other thread a turn.
        sys.setswitchinterval(1000)
        try:
            may_run.set()
            assert any(multiply() is not None and has_run.is_set() for _ in range(2000))
        finally:
            sys.setswitchinterval(interval)
            other.join()


def test_threads_share_a_plan():
    plan = sd.plan(A)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda scale: plan.T @ (plan @ (scale * X)), range(20))
    for scale, y in enumerate(results):
        np.testing.assert_array_equal(y, A.T @ (A @ (scale * X)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_multiplies():
    plan, expected = sd.plan(A), A @ X
    np.testing.assert_array_equal(plan @ X, expected)

    def multiply():
        np.testing.assert_array_equal([plan @ X, sd.matmul(A, X)], [expected] * 2)

    child = multiprocessing.get_context("fork").Process(target=multiply, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_other_calls_finds_its_plan_whole():
    plan, is_done = sd.plan(A, changing_values=True), threading.Event()

    def keep_busy():
        while not is_done.is_set():
            for sign in (1, -1):
                plan.set_values(sign * A.data), plan @ X, plan.T @ X

    def use():
        assert (plan @ X) @ X == (plan.T @ X) @ X
        plan.set_values(A.data)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_busy)
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(target=use, daemon=True)
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            is_done.set()


def test_a_copy_that_was_made_while_values_changed_is_not_kept():
    plan = sd.plan(A, changing_values=True)
    source = plan._planned.source

    def overtaken():
        old, plan._planned.source = source(), source
        plan.set_values(2 * A.data)
        return old

    plan._planned.source = overtaken
    plan.T @ X
    np.testing.assert_array_equal(plan.T @ X, 2 * A.T @ X)


def test_joblibs_workers_take_plans_and_mapped_arrays():
    calls = [joblib.delayed(sd.plan(A).dot)(X), joblib.delayed(sd.matmul)(A, X)]
    results = joblib.Parallel(2, max_nbytes=1000)(calls)
    np.testing.assert_array_equal(results, [A @ X] * 2)


def test_pytorch_is_not_imported():
    check = "import sys, sparse_dispatch; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
