import platform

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
from tests.child import in_child

ARGUMENTS = np.random.default_rng(0).normal(size=(37, 41)), np.arange(37) * 5 % 41


def workload(x, picks):
    def halved(y, k):
        return lax.while_loop(lambda y: abs(y) > 0.1, lambda y: y / (2 + x[0, k] ** 2), y)

    lanes = plait.vmap(halved)(x[:, 0], picks)
    narrow = x.astype(np.float32)
    maths = pnp.log1p(pnp.exp(x)) + pnp.sin(100 * x) * pnp.floor(x)
    return lanes, maths, plait.nn.softmax(narrow), x @ x.T, narrow.T @ narrow, (x[:, :3] * 2)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@in_child(PLAIT_CPU="x86-64")
def test_code_for_a_cpu_without_avx_gives_the_same_results():
    assert "ymm" not in plait.explain(workload)(*ARGUMENTS).assembly
    with plait.disable_jit():
        expected = workload(*map(pnp.asarray, ARGUMENTS))
    for got, wanted in zip(plait.jit(workload)(*ARGUMENTS), expected, strict=True):
        tolerance = 300 * np.finfo(got.dtype).eps
        assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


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
    ],
)
def test_code_for_other_cpus_compiles_to_their_vectors(triple, cpu, features, register):
    target = Target.named(triple, cpu, features)
    compilation = Compilation(Options(target))
    program = compilation.simplified(plait.explain(workload)(*ARGUMENTS).program)
    text = compilation.run((*TO_KERNELS, *TO_TEXT), program)
    assert register in llvm.machine_code(text, target, as_assembly=True)
    for part in (*linking.PARTS, entry.PART):
        assembly = llvm.machine_code(part.source(), target, as_assembly=True, level=0)
        assert all(symbol in assembly for symbol in part.exports)
