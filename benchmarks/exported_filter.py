"""One step of a Kalman filter, called from C: plait's exported code beside CasADi's generated code.

Needs `casadi` and a C compiler. Both get the same formulas and the same CPU, x86-64-v3. Each step
takes the result of the last one. The figure is the least CPU time of 15 runs, taken in turns.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import casadi
import numpy as np

import plait
import plait.numpy as pnp

CPU = "x86-64-v3"
MAIN = """
#include <stdio.h>
#include <time.h>
#include "ours.h"
#include "theirs.h"

static ours_scratch scratch;
static double mean[2][N], covariance[2][N * N], reading[M], work[1 << 16];

static void by_plait(int from, int to) {
    ours(&scratch, mean[from], covariance[from], reading, mean[to], covariance[to]);
}

static void by_casadi(int from, int to) {
    const double *arguments[] = {mean[from], covariance[from], reading};
    double *results[] = {mean[to], covariance[to]};
    theirs(arguments, results, 0, work, 0);
}

static void measure(void (*step)(int, int)) {
    const int steps = 8000000 / (N * N);
    for (int k = 0; k < N * N; k++) mean[0][k / N] = 0, covariance[0][k] = k % (N + 1) == 0;
    clock_t start = clock();
    for (int k = 0; k < steps; k++) reading[0] = k % 7, step(k % 2, 1 - k % 2);
    printf("%g %.17g ", 1e9 * (clock() - start) / CLOCKS_PER_SEC / steps, mean[steps % 2][0]);
}

int main(void) {
    for (int run = 0; run < 15; run++) measure(by_plait), measure(by_casadi), puts("");
}
"""


def dense_model(states, readings):
    rng = np.random.default_rng(0)
    return 0.9 * np.linalg.qr(rng.normal(size=(states, states)))[0], rng.normal(
        size=(readings, states)
    )


MODELS = {
    "tracker: 4 states, 2 readings, mostly 0 and 1": (
        np.eye(4) + np.eye(4, k=2) / 10,
        np.eye(2, 4),
    ),
    "dense: 4 states, 2 readings": dense_model(4, 2),
    "dense: 12 states, 6 readings": dense_model(12, 6),
}


def step(solve, move, see, mean, covariance, reading):
    readings, states = see.shape
    mean, covariance = move @ mean, move @ covariance @ move.T + 0.01 * np.eye(states)
    seen = see @ covariance
    gain = solve(seen @ see.T + 0.5 * np.eye(readings), seen).T
    covariance = covariance - gain @ seen
    return mean + gain @ (reading - see @ mean), (covariance + covariance.T) / 2


def build_ours(folder, move, see):
    examples = move[0], move, see[:, 0]
    exported = plait.export_c(
        lambda *xs: step(pnp.linalg.solve, move, see, *xs), *examples, cpu=CPU
    )
    return exported.save(folder / "ours")[1]


def build_theirs(folder, move, see):
    """Scalar expressions, from which CasADi drops the zeros and ones, and an LDL solve."""

    def solve(a, b):
        return casadi.ldl_solve(b, *casadi.ldl(casadi.tril2symm(casadi.tril(a)), False))

    shapes = (len(move), 1), move.shape, (len(see), 1)
    symbols = [casadi.SX.sym("x", *shape) for shape in shapes]
    results = step(solve, *(casadi.sparsify(casadi.DM(x)) for x in (move, see)), *symbols)
    generator = casadi.CodeGenerator("theirs", {"with_header": True})
    generator.add(
        casadi.Function("theirs", symbols, list(map(casadi.densify, results)), {"cse": True})
    )
    generator.generate(f"{folder}/")
    subprocess.run(["cc", "-O3", f"-march={CPU}", "-c", "theirs.c"], cwd=folder, check=True)
    return folder / "theirs.o"


def main():
    print("| filter | plait, ns | CasADi, ns | build with plait, s | with CasADi and cc, s |")
    for name, (move, see) in MODELS.items():
        with tempfile.TemporaryDirectory() as place:
            folder, files, seconds = Path(place), [], []
            for build in (build_ours, build_theirs):
                start = time.perf_counter()
                files.append(build(folder, move, see))
                seconds.append(time.perf_counter() - start)
            (folder / "main.c").write_text(MAIN)
            sizes = f"-DN={len(move)}", f"-DM={len(see)}"
            subprocess.run(["cc", "-O2", *sizes, "main.c", *files, "-lm"], cwd=folder, check=True)
            runs = np.loadtxt(subprocess.check_output([folder / "a.out"], text=True).splitlines())
        np.testing.assert_allclose(runs[:, 1], runs[:, 3], rtol=1e-9)
        ours, theirs = runs[:, ::2].min(axis=0)
        print(f"| {name} | {ours:.0f} | {theirs:.0f} | {seconds[0]:.1f} | {seconds[1]:.1f} |")


if __name__ == "__main__":
    main()
