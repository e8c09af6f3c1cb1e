import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine.ir import Operation
from tests.child import in_child, only_on_posix, run_python

X = np.linspace(0, 1, 300_000)


@in_child(PLAIT_NUM_THREADS="3")
def test_threads_trace_compile_and_call_at_once():
    shared = plait.jit(lambda x, k: pnp.sin(k * x).sum())

    def work(k):
        own = plait.jit(plait.grad(lambda a: pnp.sin(a * X * k).sum()))
        for _ in range(10):
            assert_allclose(shared(X[: 200_000 + k % 2], k), np.sin(k * X[: 200_000 + k % 2]).sum())
            assert_allclose(own(1.0), (X * k * np.cos(X * k)).sum())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(1, 13)))


@only_on_posix
@in_child(PLAIT_NUM_THREADS="3", PYTHONWARNINGS="ignore::DeprecationWarning")
def test_a_fork_works_whatever_other_threads_are_doing():
    total, done = plait.jit(lambda x: pnp.exp(x).sum()), threading.Event()
    expected = total(X)

    def keep_busy():
        k = 0
        while not done.is_set():
            plait.jit(lambda x, k=(k := k + 1): pnp.cos(x + k).sum())(X)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for k in range(6):
            done.wait(0.03)
            if (child := os.fork()) == 0:
                fresh = plait.jit(lambda x, k=k: (x - k).max())(X)
                os._exit(0 if total(X) == expected and fresh == 1 - k else 1)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()


@only_on_posix
@in_child(PYTHONWARNINGS="ignore::DeprecationWarning")
def test_a_fork_works_while_another_thread_is_in_the_middle_of_an_analysis():
    entered, done = threading.Event(), threading.Event()

    class Slow(Operation):
        @property
        def parameters(self):
            entered.set()
            done.wait()
            return ()

    threading.Thread(target=lambda: Slow().size_variables, daemon=True).start()
    entered.wait()
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(0 if plait.jit(lambda x: x[1:].sum())(np.ones(4)) == 3 else 1)
    done.set()
    assert os.waitpid(child, 0)[1] == 0


def test_spawned_workers_take_arrays_and_jitted_functions():
    norm = plait.jit(pnp.linalg.norm)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (result,) = pool.map_async(norm, [pnp.array([3.0, 4.0])]).get(timeout=240)
    assert isinstance(result, plait.Array)
    assert result == 5 == pickle.loads(pickle.dumps(norm))(np.array([3.0, 4.0]))


SCRIPT = """
import multiprocessing, plait

@plait.jit(static_argnames="power")
def raised(x, power=2):
    return x**power

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.starmap(raised, [(3, 2), (2, 3)]))
"""


def test_a_function_that_a_script_decorates_reaches_its_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert run_python(f"import runpy; runpy.run_path({str(script)!r}, None, '__main__')") == "9 8\n"


SUMS = """
import numpy as np, plait, plait.numpy as pnp
x = np.random.default_rng(0).normal(size=(3000, 300))
results = plait.jit(lambda x: (pnp.exp(x).sum(), pnp.sin(x).sum(0), x.T @ x))(x)
print(*(np.asarray(result).tobytes().hex() for result in results))
"""


def test_results_do_not_depend_on_the_number_of_threads():
    assert run_python(SUMS, PLAIT_NUM_THREADS="1") == run_python(SUMS, PLAIT_NUM_THREADS="5")


@pytest.mark.parametrize("setting", ["0", "many", "-2", "100000"])
def test_a_wrong_number_of_threads_is_named(monkeypatch, setting):
    monkeypatch.setenv("PLAIT_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="PLAIT_NUM_THREADS"):
        plait.engine.runtime.threads.thread_count()


@in_child(PLAIT_NUM_THREADS="7")
def test_each_task_runs_once_in_jobs_of_every_size():
    """Some jobs have fewer tasks than threads, and the last lanes are the slowest."""

    def count_up(limit):
        return lax.while_loop(lambda i: i < limit, lambda i: i + 1, 0)

    def totals(ones):
        def step(_, total):
            n = ones.shape[0]
            return total + (ones + total).sum() - n * total + plait.vmap(count_up)(steps).sum()

        return lax.fori_loop(0, 200, step, 0)

    steps = np.arange(1000) ** 3 // 10**6
    compiled = plait.jit(totals, dynamic_axes={0: ("n",)})
    for size in (0, 30_000, 70_000, 130_000, 600_000):
        assert compiled(np.ones(size, int)) == 200 * (size + steps.sum())
