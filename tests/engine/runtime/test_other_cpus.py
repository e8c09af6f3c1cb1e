import ctypes
import platform
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.cli import main
from plait.engine.compiler.pipeline import TO_KERNELS, TO_TEXT, Compilation, Options
from plait.engine.cpu import llvm
from plait.engine.kernel.target import Target
from plait.engine.runtime import linking
from plait.engine.runtime.python import entry
from plait.engine.systems import system_of
from tests.child import in_child, only_on_linux

ARGUMENTS = np.random.default_rng(0).normal(size=(37, 41)), np.arange(37) * 5 % 41
# The C library may lie further away than such a call reaches.
DIRECT_CALL_OUTSIDE = re.compile(r"\t(bl|callq)\t_?(sin|mem|malloc|Py)")


def workload(x, picks):
    def halved(y, k):
        return lax.while_loop(lambda y: abs(y) > 0.1, lambda y: y / (2 + x[0, k] ** 2), y)

    lanes = plait.vmap(halved)(x[:, 0], picks)
    narrow = x.astype(np.float32)
    maths = pnp.log1p(pnp.exp(x)) + pnp.sin(100 * x) * pnp.floor(x)
    stack = x.ravel()[:1500].reshape(15, 10, 10) + 6 * np.eye(10)
    factorized = pnp.linalg.inv(stack), pnp.linalg.eigvalsh(stack)
    products = x @ x.T, narrow.T @ narrow
    return lanes, maths, plait.nn.softmax(narrow), *products, x[:, :3] * 2, *factorized


def assert_workload_is_right():
    with plait.disable_jit():
        expected = workload(*map(pnp.asarray, ARGUMENTS))
    for got, wanted in zip(plait.jit(workload)(*ARGUMENTS), expected, strict=True):
        tolerance = 300 * np.finfo(got.dtype).eps
        assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="runs x86 code")
@in_child(PLAIT_CPU="x86-64")
def test_code_for_a_cpu_without_avx_gives_the_same_results():
    assert "ymm" not in plait.explain(workload)(*ARGUMENTS).assembly
    assert_workload_is_right()


@only_on_linux
@in_child(PLAIT_NUM_THREADS="2")
def test_the_object_files_of_macos_load_and_run():
    """LLVM's loader takes them on Linux too, once it knows C's names with an underscore before."""
    target = Target.named(f"{platform.machine()}-apple-macosx11.0", "generic", "")
    load, define, c = llvm.Library.__init__, llvm.define_symbol, ctypes.CDLL(None)

    def load_with_underscores(library, code):
        assert code.startswith(b"\xcf\xfa\xed\xfe")
        for name in map(bytes.decode, re.findall(rb"(?<=\0_)\w+", code)):
            if hasattr(c, name):
                define(f"_{name}", ctypes.cast(c[name], ctypes.c_void_p).value)
        load(library, code)

    llvm.host, llvm.Library.__init__ = lambda: target, load_with_underscores
    llvm.define_symbol = lambda name, address: define(f"_{name}", address)
    assert_workload_is_right()
    assert plait.jit(lambda x: (x + 1).sum())(np.ones(10**6)) == 2 * 10**6


@in_child(PLAIT_CPU="pentium9")
def test_the_command_line_names_an_unknown_cpu_without_a_line_of_code():
    with pytest.raises(SystemExit, match=r"^plait: PLAIT_CPU is 'pentium9'.*\nSet it to"):
        main(["info"])


def test_a_named_cpu_has_its_vectors_and_must_be_one_that_runs_here(monkeypatch):
    class Features:
        def flatten(self):
            return "+sse4.2,+avx,+avx2,+fma,+f16c,-avx512f"

    def named(cpu):
        monkeypatch.setenv("PLAIT_CPU", cpu)
        target = llvm.host.__wrapped__()
        return target.vector_bytes, target.has_fma

    monkeypatch.setattr(llvm.llvm, "get_process_triple", lambda: "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(llvm.llvm, "get_host_cpu_features", Features)
    assert (named("x86-64-v2"), named("x86-64-v3")) == ((16, False), (32, True))
    for cpu in ("pentium9", "x86-64-v4"):
        with pytest.raises(plait.ArgumentError, match=r"(?s)PLAIT_CPU.*x86-64-v3, or unset"):
            named(cpu)


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "register"),
    [
        ("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma", "ymm"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+fma", "zmm"),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", ".2d"),
        ("arm64-apple-darwin", "apple-m1", "+neon", ".2d"),
        ("x86_64-pc-windows-msvc-elf", "haswell", "+avx2,+fma", "ymm"),
    ],
)
def test_code_for_other_cpus_compiles_to_their_vectors(triple, cpu, features, register):
    target = Target.named(triple, cpu, features)
    compilation = Compilation(Options(target))
    program = compilation.simplified(plait.explain(workload)(*ARGUMENTS).program)
    text = compilation.run((*TO_KERNELS, *TO_TEXT), program)
    assembly = llvm.machine_code(text, target, as_assembly=True)
    assert register in assembly
    assert not DIRECT_CALL_OUTSIDE.search(assembly)
    for part in (*linking.PARTS, entry.PART):
        assembly = llvm.machine_code(part.source(system_of(triple)), target, True, level=0)
        assert not DIRECT_CALL_OUTSIDE.search(assembly)
        assert all(symbol in assembly for symbol in part.exports)


def test_a_tile_of_a_product_fills_most_of_neons_registers_and_spills_none():
    target = Target.named("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
    compilation = Compilation(Options(target))
    program = compilation.simplified(plait.explain(pnp.dot)(*np.ones((2, 200, 200))).program)
    (routine,) = compilation.run(TO_KERNELS, program).routines
    text = compilation.run(TO_TEXT, routine.module(target))
    blocks = re.split(r"\n\.LBB", llvm.machine_code(text, target, as_assembly=True))
    (innermost,) = [block for block in blocks if "fmla" in block]
    steps = innermost[: innermost.rindex("fmla")]
    assert steps.count("fmla") == 23
    assert not re.search(r"Spill|Reload", steps)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@in_child(PLAIT_CPU="x86-64")
def test_sorts_searches_and_ffts_work_with_two_lanes():
    def results(xp, x):
        return xp.argsort(x), xp.searchsorted(xp.sort(x[0]), x), xp.fft.rfft2(x[:18, :24])

    x = ARGUMENTS[0]
    for got, wanted in zip(plait.jit(lambda x: results(pnp, x))(x), results(np, x), strict=True):
        assert_allclose(got, wanted, atol=1e-13)
