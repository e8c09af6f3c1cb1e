#!/usr/bin/env python3
"""Times plait beside its peers on the same work, and checks that their results agree.

    run.py                       every workload
    run.py loops energy_22       groups or single workloads
    run.py --peers jax,qulacs    only these peers
    run.py --record FILE         also write the figures, for report.py

Each measurement is a fresh process with an empty compile cache. A ratio is the best peer's
figure over plait's, so above 1 plait is ahead. A system that is not installed is left out.
PYTHON_<SYSTEM> names another interpreter for one system; Catalyst needs one, as it pins JAX.
PYTHON_NEWEST adds a second version of JAX. `+loops` is XLA's option to compile loops whole.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import arrays
import circuits
import fields
import numpy as np
import untuned  # noqa: F401  (It and `wide`, which it imports, add to arrays.WORKLOADS.)

WORKLOADS = arrays.WORKLOADS | circuits.WORKLOADS
NOT_INSTALLED = 3
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
JAXES = ["jax", "jax+loops"] + ["newest", "newest+loops"] * ("PYTHON_NEWEST" in os.environ)


def peers_of(name):
    if name in arrays.WORKLOADS:
        return [*JAXES, *["numba"] * (name in fields.FORWARD_ONLY)]
    # PennyLane's own simulator needs minutes to compile the larger circuits.
    return ["lightning", "catalyst", "qulacs" if name.startswith("energy") else "pennylane"]


def load(library, synchronous):
    for part in ("numpy", "scipy.linalg", "scipy.ndimage"):
        importlib.import_module(f"{library}.{part}")
    lib = importlib.import_module(library)
    if library == "jax":
        lib.config.update("jax_enable_x64", True)
        lib.config.update("jax_cpu_enable_async_dispatch", not synchronous)
    return lib


def unrolled(count, body):
    for i in range(count):
        body(i)


def prepare(system, name, resize=tuple):
    """A function that runs the workload to completion, and one that flattens its result."""
    if system == "qulacs":
        function, args = circuits.qulacs_version(name)
        return lambda: function(*args), lambda result: [result]
    if system == "numba":
        function = getattr(importlib.import_module("with_numba"), name)
        args = WORKLOADS[name][1](SimpleNamespace(vmap=lambda f: f), np)[1]
        return lambda: function(*args), lambda result: [result]
    lib = load("plait" if system == "plait" else "jax", WORKLOADS[name][0] == "calls")
    jit, build = lib.jit, WORKLOADS[name][1]
    if name in arrays.WORKLOADS:
        function, args = build(lib, lib.numpy)
    else:
        qml = importlib.import_module("plait.quantum" if system == "plait" else "pennylane")
        stack = circuits.Stack(
            qml, lib.numpy, lib.grad, lib.vmap, unrolled, "default.qubit", "best"
        )
        if system in ("lightning", "catalyst"):
            stack = stack._replace(device="lightning.qubit", diff_method="adjoint")
        if system == "catalyst":
            import catalyst

            def rolled(count, body):
                catalyst.for_loop(0, count, 1)(body)()

            jit = catalyst.qjit
            stack = stack._replace(grad=catalyst.grad, vmap=catalyst.vmap, repeat=rolled)
        function, args = build(stack)
    jit = (lambda f: f) if getattr(function, "eager", False) else jit
    function, args = jit(function), lib.tree.map(lib.numpy.asarray, resize(args))
    if WORKLOADS[name][0] == "calls":  # waiting would cost as much as the call
        return lambda: function(*args), lib.tree.leaves
    return lambda: lib.block_until_ready(function(*args)), lib.tree.leaves


def measure(system, name):
    try:
        call, leaves = prepare(system, name)
    except ModuleNotFoundError as error:
        if "." in error.name:
            raise
        sys.exit(NOT_INSTALLED)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    calls = 2000 if WORKLOADS[name][0] == "calls" else 1
    times, deadline = [], time.perf_counter() + 1
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - start) / calls)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    flat = np.concatenate([np.asarray(leaf, dtype=float).ravel() for leaf in leaves(result)])
    sample = flat[:: 1 + flat.size // 500].tolist()
    figures = {"run": statistics.median(times), "first": first, "memory": megabytes}
    print(json.dumps(figures | {"sample": sample}))


def measure_apart(system, name):
    library, _, option = system.partition("+")
    python = os.environ.get(f"PYTHON_{library.upper()}", sys.executable)
    with tempfile.TemporaryDirectory() as empty:
        command = [python, os.path.abspath(__file__), "--measure", system, name]
        env = (
            os.environ | {"PLAIT_CACHE_DIR": empty} | ({"XLA_FLAGS": WHOLE_LOOPS} if option else {})
        )
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, env=env, cwd=empty
        )
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    reason = "not installed" if done.returncode == NOT_INSTALLED else done.stderr.strip()[-200:]
    print(f"{name:22} {system:12} left out: {reason!r}")
    return None


def agree(name, ours, theirs):
    tolerance = circuits.SAMPLED.get(name, 1e-4 * np.max(np.abs(theirs)))
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=tolerance)


def compare(name, peers, record):
    """Prints each system's figures and returns plait's ratios, or None without a fair pair."""
    systems = [s for s in ["plait", *peers_of(name)] if s == "plait" or not peers or s in peers]
    results = {s: r for s in systems if (r := measure_apart(s, name))}
    for system, r in results.items():
        same = agree(name, next(iter(results.values()))["sample"], r["sample"])
        print(
            f"{name:22} {system:12} run {r['run'] * 1e3:11.4f} ms  first call {r['first']:7.3f} s"
            f"  peak {r['memory']:5.0f} MB{'' if same else '  RESULTS DIFFER'}",
            flush=True,
        )
    if record:
        figures = {s: {k: r[k] for k in ("run", "first", "memory")} for s, r in results.items()}
        print(json.dumps({"name": name, "group": WORKLOADS[name][0], **figures}), file=record)
    ours = results.pop("plait", None)
    if not (
        ours and results and all(agree(name, ours["sample"], r["sample"]) for r in results.values())
    ):
        return None
    # Qulacs compiles nothing, so it competes on run time alone unless it is the only peer.
    compilers = [r for s, r in results.items() if s != "qulacs"] or results.values()
    ratios = {k: min(r[k] for r in compilers) / ours[k] for k in ("first", "memory")}
    return ratios | {"run": min(r["run"] for r in results.values()) / ours["run"]}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*")
    parser.add_argument("--peers", type=lambda text: text.split(","))
    parser.add_argument("--record", type=argparse.FileType("w"))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    groups = {}
    for name, (group, _) in WORKLOADS.items():
        if not options.only or {name, group} & set(options.only):
            groups.setdefault(group, []).append(compare(name, options.peers, options.record))
    if not groups:
        parser.error(f"no such workload or group; the workloads are {', '.join(WORKLOADS)}")
    for group, ratios in groups.items():
        if None in ratios:
            print(f"{group}: no ratio, as a run is missing or differs")
            continue
        mean = {k: statistics.geometric_mean(r[k] for r in ratios) for k in ratios[0]}
        print(
            f"{group}: run {mean['run']:.2f}x (worst {min(r['run'] for r in ratios):.2f}x),"
            f" first call {mean['first']:.2f}x, memory {mean['memory']:.2f}x"
        )
    return int(any(None in ratios for ratios in groups.values()))


if __name__ == "__main__":
    sys.exit(main())
