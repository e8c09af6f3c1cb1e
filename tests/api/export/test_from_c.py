"""C programs, built by the system's compiler, agree with `jit`."""

import os
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import random
from tests.api.export import models
from tests.api.export.toolchain import build, missing, numbers, output_of, tool
from tests.child import only_on_linux

ROWS = np.array([[3.0, 1], [1, 2], [4, 8], [5, 0]])
KALMAN = """
    static kalman_scratch work;
    double mean[4] = {0}, covariance[16] = {0};
    for (int k = 0; k < 4; k++) covariance[5 * k] = 1;
    for (int k = 0; k < 20; k++) {
        double reading[2] = {0.5 * k, 3.0 - k};
        if (kalman(&work, mean, covariance, reading, mean, covariance)) return 1;
    }
    show(mean, 4), show(covariance, 16);
"""
SLOPE = """
    slope_scratch *room = (slope_scratch *)malloc(slope_scratch_bytes());
    double derivative;
    if (slope_scratch_bytes() != sizeof *room || slope(room, 1e6, &derivative)) return 2;
    show(&derivative, 1);
    free(room);
"""
ABOVE = """
    above_scratch memory;
    double rows[8] = {3, 1, 1, 2, 4, 8, 5, 0}, sums[4], *chosen;
    int64_t shape[2];
    for (int index = 0; index < 4; index += 3) {
        if (above(&memory, 4, rows, index, &chosen, shape, sums) || shape[1] != 2) return 3;
        show(chosen, shape[0] * 2), show(sums, 4);
        above_free(chosen);
    }
    if (*above_message(&memory)) return 4;
    if (!above(&memory, 3, rows, 3, &chosen, shape, sums) || chosen) return 5;
"""


def kalman_by_jit():
    state = models.state
    for k in range(20):
        state = plait.jit(models.step)(state, np.array([0.5 * k, 3.0 - k]))
    return state


def assert_lines(output, expected):
    for got, wanted in zip(numbers(output), expected, strict=True):
        assert_allclose(got, np.ravel(wanted), rtol=1e-11, atol=1e-14)


def all_three(**machine):
    return {
        "kalman": plait.export_c(models.step, models.state, models.reading, **machine),
        "slope": plait.export_c(models.slope, 2.0, **machine),
        "above": plait.export_c(models.above, ROWS, 0, **machine),
    }


def all_three_by_jit():
    chosen = [*models.above(ROWS, 0), *models.above(ROWS, 3)]
    return [*kalman_by_jit(), plait.jit(models.slope)(1e6), *chosen]


@pytest.fixture(scope="module")
def exports():
    return all_three()


def run_one(folder, exports, name, main):
    return output_of(build(folder, {name: exports[name]}, main))


def test_a_kalman_step_that_overwrites_its_state(tmp_path, exports):
    assert_lines(run_one(tmp_path, exports, "kalman", KALMAN), kalman_by_jit())


def test_a_gradient_through_a_while_loop(tmp_path, exports):
    output = run_one(tmp_path, exports, "slope", SLOPE)
    assert_lines(output, [plait.jit(models.slope)(1e6)])
    assert float(output) == pytest.approx(0.5e-3)


def test_a_result_of_run_time_size(tmp_path, exports):
    expected = [*models.above(ROWS, 0), *models.above(ROWS, 3)]
    assert_lines(run_one(tmp_path, exports, "above", ABOVE), expected)


def test_a_failed_index_check_has_the_message_of_jit(tmp_path, exports):
    with pytest.raises(IndexError) as raised:
        models.above(ROWS[:3], 3)
    main = ABOVE + "puts(above_message(&memory));"
    *_, cause, place = run_one(tmp_path, exports, "above", main).splitlines()
    assert cause == str(raised.value).splitlines()[0]
    assert place == f'  File "models.py", line {raised.value.source.line}, in above'


@pytest.mark.parametrize(("compiler", "options"), [("cc", ["-std=c11"]), ("c++", ["-xc++"])])
def test_several_libraries_link_into_one_program(tmp_path, exports, compiler, options):
    program = build(tmp_path, exports, KALMAN + SLOPE + ABOVE, tool(compiler), options)
    assert_lines(output_of(program), all_three_by_jit())


@only_on_linux
def test_calls_that_allocate_and_fail_are_clean_under_valgrind(tmp_path, exports):
    program = build(tmp_path, exports, KALMAN + SLOPE + ABOVE + "above_message(&memory);")
    options = "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"
    assert_lines(output_of(tool("valgrind"), *options, program), all_three_by_jit())


@only_on_linux
def test_libraries_for_an_arm_board(tmp_path):
    compiler, emulator = tool("aarch64-linux-gnu-gcc"), tool("qemu-aarch64-static", "qemu-aarch64")
    exports = all_three(target="aarch64-linux-gnu", cpu="cortex-a53")
    program = build(tmp_path, exports, KALMAN + SLOPE + ABOVE, compiler, ["-static"])
    assert_lines(output_of(emulator, "-cpu", "cortex-a53", program), all_three_by_jit())


@qml.qnode(qml.device("default.qubit", wires=10))
def circuit(angles):
    for wire in range(10):
        qml.RY(angles[wire], wire)
        qml.CNOT([wire, (wire + 1) % 10])
    return qml.expval(qml.Z(9))


def heavy(key, angles):
    x = random.normal(key, (150, 150))
    return pnp.sort((x @ x.T).ravel())[::2500], plait.grad(circuit)(angles)


@only_on_linux
def test_static_sizes_need_no_heap_and_little_stack(tmp_path):
    main = """
        static heavy_scratch scratch;
        double angles[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, sorted[9], slopes[10];
        if (heavy(&scratch, 7, angles, sorted, slopes)) return 1;
        show(sorted, 9), show(slopes, 10);
    """
    arguments = random.key(7), np.arange(1.0, 11)
    program = build(tmp_path, {"heavy": plait.export_c(heavy, *arguments)}, main)
    needed = output_of(tool("nm"), "-u", tmp_path / "libheavy.a")
    assert not re.search(r"alloc|free|mmap|pthread|plait|Py", needed)
    output = output_of("sh", "-c", 'ulimit -s 64 && exec env -i "$0"', program)
    assert_lines(output, plait.jit(heavy)(*arguments))


def test_large_factorizations_name_lapack(tmp_path):
    def function(shift):
        a = np.minimum.outer(np.arange(50.0), np.arange(50.0)) + shift
        return pnp.linalg.solve(a, np.ones(50)), pnp.linalg.eigvalsh(a), pnp.linalg.cholesky(a)[-1]

    exported = plait.export_c(function, 1.0)
    assert "dgetrf" in exported.header("solver")
    assert not exported.allocates
    (empty := tmp_path / "empty.c").write_text("int main(void) { return 0; }")
    trial = [tool("cc"), empty, "-o", tmp_path / "empty", *exported.link_flags]
    if subprocess.run(trial, capture_output=True).returncode:
        missing("LAPACK")
    main = """
        static solver_scratch scratch;
        double results[3][50];
        if (solver(&scratch, 2.0, results[0], results[1], results[2])) return 1;
        for (int k = 0; k < 3; k++) show(results[k], 50);
    """
    output = output_of(build(tmp_path, {"solver": exported}, main))
    assert_allclose(numbers(output), plait.jit(function)(2.0), atol=1e-10)


def test_awkward_names_stay_inside_the_header(tmp_path):
    def function(int, I, scratch, σ, tree):  # noqa: E741
        return {"*/ x": int + I + scratch + σ + sum(tree.values()), "new": int}

    function.__name__ = "*/ #error \\\n??/"
    tree = {"a b": 1.0, "a-b": 1.0, "/*\n": 1.0, "é": 1.0}
    exported = plait.export_c(function, 1.0, 1.0, 1.0, 1.0, tree)
    main = """
        kernel0_scratch scratch;
        double results[2];
        if (kernel0(&scratch, 1, 2, 3, 4, 5, 6, 7, 8, results, results + 1)) return 1;
        show(results, 2);
    """
    options = ["-std=c11", *["-include", "complex.h"] * (os.name == "posix")]
    assert_lines(output_of(build(tmp_path, {"kernel0": exported}, main, None, options)), [[36, 1]])
