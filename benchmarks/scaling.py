#!/usr/bin/env python3
"""How plait's costs grow, and what its threads, disk cache and eager mode give.

    scaling.py                every part
    scaling.py threads eager  only these

Each figure comes from a fresh process.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial, reduce

import numpy as np
import run


def in_process(*arguments, script=__file__, **environment):
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | {"PLAIT_CACHE_DIR": empty} | environment
        command = [sys.executable, script, "--measure", *map(str, arguments)]
        return json.loads(subprocess.check_output(command, env=env, text=True).splitlines()[-1])


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def best_time(function, calls=1):
    return min(timeit.repeat(function, number=calls, repeat=9)) / calls


def measure_while(steps):
    lib = run.load("plait", True)

    def forward(rate, steps):
        def step(state):
            return state[0] + 1, state[1] + 1e-6 * lib.numpy.sin(rate * state[1])

        return lib.lax.while_loop(lambda state: state[0] < steps, step, (0, 1.0))[1]

    functions = lib.jit(forward), lib.jit(lib.grad(forward))
    for function in functions:
        function(0.7, 10)
    before = peak_megabytes()
    times = [best_time(lambda f=f: f(0.7, int(steps))) for f in functions]
    return [*times, peak_megabytes() - before]


def while_gradient():
    """A scalar while_loop's gradient against its forward run, and at ten times the steps."""
    (forward, short, memory), (_, long, more) = (in_process("while", n) for n in (10**6, 10**7))
    print(f"1,000,000 steps: {forward * 1e3:.1f} ms, gradient {short / forward:.1f}x that")
    print(f"ten times the steps: time {long / short:.1f}x, memory {more / memory:.1f}x")


def reaction_diffusion(system, steps):
    """The gradient of so many steps on 100,000 points, under a way of saving them."""
    lib = run.load("jax" if system == "equinox" else "plait", True)
    roll = lib.numpy.roll

    def step(u, _):
        return u + 0.2 * (roll(u, 1) + roll(u, -1) - 2 * u) + 1e-4 * u * (1 - u), None

    scan, start = lib.lax.scan, np.random.default_rng(0).uniform(size=100_000)
    if system == "equinox":  # It gets as many checkpoints as fit in plait's budget.
        checkpoints = min(steps, run.load("plait", True).config.checkpoint_budget // start.nbytes)
        internal = importlib.import_module("equinox.internal")
        scan = partial(internal.scan, kind="checkpointed", checkpoints=checkpoints)
    elif system == "everything":
        lib.config.checkpoint_budget = float("inf")
    gradient = lib.jit(lib.grad(lambda u: (scan(step, u, None, length=steps)[0] ** 2).sum()))
    return partial(gradient.lower(start).compile(), start)


def measure_long_loop(system, steps):
    gradient = reaction_diffusion(system, int(steps))
    times = []
    for _ in range(1 if int(steps) > MOST_STEPS_SAVED else 3):
        start = time.perf_counter(), time.process_time()
        np.asarray(gradient())
        times.append([time.perf_counter() - start[0], time.process_time() - start[1]])
    return [*np.min(times, axis=0), peak_megabytes()]


MOST_STEPS_SAVED = 5000  # They take 4 GB.


def long_loops():
    """A gradient on 100,000 points: by default, saving every step, and by Equinox's checkpoints."""
    has_equinox = importlib.util.find_spec("equinox") is not None
    for steps in (200, 1000, MOST_STEPS_SAVED, 20_000, 100_000):
        systems = [
            "plait",
            *["everything"] * (steps <= MOST_STEPS_SAVED),
            *["equinox"] * has_equinox,
        ]
        for system in systems:
            seconds, cpu, megabytes = in_process("long_loop", system, steps)
            print(
                f"{steps:7} steps, {system:10} {seconds:7.2f} s, {cpu:7.2f} s of CPU,",
                f"{megabytes:5.0f} MB",
                flush=True,
            )


def pair(xp, i):
    return xp.array([i - 1, i])


SPARSE_STEPS = {
    "append": lambda xp, i, x: xp.append(x, xp.sin(x[-1])),
    "max": lambda xp, i, x: x.at[i].max(0.9 * x[i - 1]),
    "a pair": lambda xp, i, x: x.at[pair(xp, i)].set(xp.sin(x[pair(xp, i)[::-1]])),
}


def measure_sparse(name):
    lib = run.load("plait", True)

    def total(x):
        return (lib.lax.fori_loop(1, len(x), partial(SPARSE_STEPS[name], lib.numpy), x) ** 2).sum()

    arrays = [np.random.default_rng(0).uniform(size=n) for n in (2000, 20_000)]
    functions = lib.jit(total), lib.jit(lib.grad(total))
    return [growth(*(partial(f, x) for x in arrays)) for f in functions]


def sparse_steps():
    """Steps that touch one or two elements, at ten times the steps and ten times the array."""
    for name in SPARSE_STEPS:
        value, gradient = in_process("sparse", name)
        print(f"{name:8} time {value:.1f}x, of the gradient {gradient:.1f}x")


# The leading axis of a workload's long arrays grows, or else that of these arguments.
GROWING = {"mlp_step": (1, 2), "attention_grad": (1,), "shots_jacobian": (0,)}
GROWING |= dict.fromkeys(("energy_grad_12", "energy_grad_18", "energy_22"), (0,))
# The power of the size that the work grows with, where it is not the first.
POWERS = {"pair_forces": 2, "gaussian_process_grad": 3}
# Their arrays fit the cache at first, and do not at ten times the size.
OUTGROW_THE_CACHE = ("softmax_grad", "heat_stencil", "embedding_grad")
# A circuit's first gates cost next to nothing, as most of the state is still zero.
START_CHEAPLY = ("energy_grad_18",)


def resized(name, factor):
    def repeated(x, always):
        grows = always or (name not in GROWING and np.ndim(x) and len(x) > 100)
        return np.concatenate([x] * factor) if grows else x

    def resize(args):
        chosen = GROWING.get(name, ())
        return [tree.map(partial(repeated, always=k in chosen), x) for k, x in enumerate(args)]

    tree = run.load("plait", True).tree
    return run.prepare("plait", name, resize)[0]


def growth(small, large):
    """The ratio of their best times. They take turns, so that both meet the machine's moods."""
    times, deadline = [], time.perf_counter() + 4
    while not times or time.perf_counter() < deadline:
        times.append([min(timeit.repeat(call, number=1, repeat=3)) for call in (small, large)])
    short, long = np.min(times, axis=0)
    return long / short


def measure_size(name, factor):
    calls, peaks = [], []
    for size in (int(factor), 10 * int(factor)):
        calls.append(resized(name, size))
        calls[-1]()
        peaks.append(peak_megabytes())
    return [growth(*calls), peaks[1] / peaks[0]]


def measure_copy():
    def there_and_back(a, b):
        np.copyto(a, b)
        np.copyto(b, a)

    return growth(*(partial(there_and_back, *np.ones((2, rows, 512))) for rows in (512, 5120)))


def sizes():
    """Time and peak memory at ten times the size, and for some at ten times that."""
    for name, (group, _) in run.WORKLOADS.items():
        if group in ("calls", "fields"):
            continue
        for factor in (1, 10) if name in OUTGROW_THE_CACHE + START_CHEAPLY else (1,):
            time_ratio, memory = in_process("size", name, factor)
            work = 10 ** POWERS.get(name, 1)
            print(
                f"{name:22} from {factor:2}x: work {work:4}x, time {time_ratio:6.1f}x,",
                f"peak memory {memory:.1f}x",
            )
    print(f"NumPy copying heat_stencil's array there and back: time {in_process('copy'):.1f}x")


def transformer(lib, equations):
    xp, rng = lib.numpy, np.random.default_rng(0)

    def block(x, weights):
        h = (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5)
        q, k, v = (y.reshape(16, 2, 16).swapaxes(0, 1) for y in xp.split(h @ weights[0], 3, -1))
        x = x + (lib.nn.softmax(q @ k.mT / 4) @ v).swapaxes(0, 1).reshape(16, 32) @ weights[1]
        return x + lib.nn.gelu(x @ weights[2]) @ weights[3]

    shapes = (32, 96), (32, 32), (32, 64), (64, 32)
    blocks = [[0.02 * rng.normal(size=s) for s in shapes] for _ in range(equations // 135)]
    x = rng.normal(size=(16, 32))
    return lambda blocks: xp.mean(reduce(block, blocks, x) ** 2), blocks


def integrator(lib, equations):
    roll = lib.numpy.roll

    def energy(y):
        for _ in range(equations // 45):
            y = y + 0.001 * ((roll(y, -1) - roll(y, 2)) * roll(y, 1) - lib.numpy.tanh(y))
        return (y * y).sum()

    return energy, np.random.default_rng(0).normal(size=40)


def likelihood(lib, equations):
    xp, data = lib.numpy, np.random.default_rng(0).normal(size=equations // 18)

    def term(t, k, y):
        return ((y - t[k % 7]) / xp.exp(t[7] + 0.1 * y)) ** 2 + xp.log1p(t[k % 5] ** 2 + abs(y))

    return lambda t: sum(term(t, k, y) for k, y in enumerate(data)), np.linspace(-1, 1, 20)


def measure_long(name, equations):
    lib = run.load("plait", True)
    lib.jit(lib.numpy.sin)(np.ones(100_000))  # The runtime's own parts are compiled only once.
    function, argument = globals()[name](lib, int(equations))
    gradient, start = lib.jit(lib.grad(function)), time.perf_counter()
    gradient(argument)
    first = time.perf_counter() - start
    count = len(lib.explain(gradient)(argument).program.equations)
    return [count, first, best_time(lambda: gradient(argument), 20)]


def long_programs():
    """The gradients of long programs: the first call and later ones, for each equation."""
    for name in ("transformer", "integrator", "likelihood"):
        for wanted in (1000, 3000, 10_000, 30_000):
            count, first, later = in_process("long", name, wanted)
            print(
                f"{name:12} {count:6} equations: first call {first:5.2f} s,",
                f"{1e6 * first / count:4.0f} us each; later {1e9 * later / count:6.1f} ns each",
            )


def threads():
    """Two threads against one. They take turns, and the best of three counts for each."""

    def run_time(name, count):
        return in_process("plait", name, script=run.__file__, PLAIT_NUM_THREADS=count)["run"]

    for name in ("pair_forces", "ode_ensemble", "energy_22"):
        one, two = np.min([[run_time(name, count) for count in "12"] for _ in range(3)], axis=0)
        print(f"{name:16} {one / two:.2f}x")


def cache():
    """A new process's first kalman_grad call, with a cold disk cache and with a warm one."""
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (
            in_process("plait", "kalman_grad", script=run.__file__, PLAIT_CACHE_DIR=folder)["first"]
            for _ in range(2)
        )
    print(f"cold {cold:.3f} s, warm {warm:.3f} s: {cold / warm:.1f}x sooner")


EAGER = (
    "x + x", "2.0 * x", "xp.sin(x)", "x > 0", "xp.where(mask, x, 0.0)", "x.sum()", "x.mean()",
    "a + v", "a @ v", "x[1:3]", "x.at[1].set(2.0)", "xp.concatenate([x, x])", "xp.sort(x)",
    "x.std()", "xp.linalg.norm(x)", "xp.linalg.solve(a, v)", "slope(x)",
)  # fmt: skip


def eager_names(library):
    lib = run.load(library, True)
    xp = lib.numpy
    x = xp.arange(8.0)

    def twenty_operations(y):
        for _ in range(6):
            y = xp.sin(y) * x + y
        return (y * y).sum()

    arrays = {"x": x, "mask": x > 3, "a": xp.eye(3) + 1, "v": xp.ones(3)}
    return arrays | {"xp": xp, "slope": lib.grad(twenty_operations)}


def measure_eager():
    """The libraries take turns, so that both meet the machine's moods."""
    names, times = [eager_names(library) for library in ("plait", "jax")], []
    for statement in EAGER:
        timers = [timeit.Timer(statement, globals=own) for own in names]
        times.append(np.min([[t.timeit(100) / 100 for t in timers] for _ in range(9)], axis=0))
    return np.array(times).tolist()


def eager():
    """Operations on small arrays without jit, and the gradient of 20 of them, against JAX."""
    for statement, (ours, theirs) in zip(EAGER, in_process("eager"), strict=True):
        print(f"{statement:24} {ours * 1e6:7.1f} us, {theirs / ours:.1f}x JAX's speed")


def imports():
    """Importing the library and its numpy, against JAX."""
    ours, theirs = (
        best_time(lambda s=s: subprocess.check_call([sys.executable, "-c", f"import {s}.numpy"]))
        for s in ("plait", "jax")
    )
    print(f"{ours:.2f} s, {ours / theirs:.2f} of JAX's time")


PARTS = {
    f.__name__: f
    for f in (
        while_gradient,
        long_loops,
        sparse_steps,
        sizes,
        long_programs,
        threads,
        cache,
        eager,
        imports,
    )
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(globals()[f"measure_{options.measure[0]}"](*options.measure[1:])))
    if unknown := set(options.only) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.only or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name]()


if __name__ == "__main__":
    main()
