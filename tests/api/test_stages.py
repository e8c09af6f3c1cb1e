"""`jit(f).trace(...).lower().compile()`, and what each stage tells."""

import numpy as np
import pytest

import plait

VECTOR = plait.ShapeDtypeStruct((3,), np.float32)


def scaled(x, times, *, shift):
    return {"all": x * times + shift, "positive": x[x > 0]}


TRACED = plait.jit(scaled, static_argnums=1).trace(VECTOR, 2, shift=1.0)


def described(tree):
    return plait.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree)


@pytest.mark.parametrize("stage", [lambda: TRACED, TRACED.lower, lambda: TRACED.lower().compile()])
def test_each_stage_describes_the_arguments_and_the_result(stage):
    stage = stage()
    assert described(stage.args_info) == (("float32[3]",), {"shift": "float64[]"})
    assert described(stage.out_info) == {"all": "float32[3]", "positive": "float32[None]"}
    assert stage.in_tree == plait.tree.structure(((0,), {"shift": 0}))
    assert stage.out_tree == plait.tree.structure({"all": 0, "positive": 0})
    assert not stage.donate_argnums
    assert not stage.args_info[0][0].donated


def test_the_code_of_each_stage():
    lowered = TRACED.lower()
    compiled = lowered.compile()
    assert TRACED.fun_name == "scaled"
    assert lowered.as_text() == repr(TRACED.jaxpr) == repr(lowered.compiler_ir())
    assert "define" in compiled.as_text()
    assert compiled(np.float32([1, -1, 2]), shift=1.0)["all"].tolist() == [3, -1, 5]
    with pytest.raises(plait.UnsupportedError):
        TRACED.lower(lowering_platforms=("tpu",))


def test_the_estimate_of_work_grows_with_the_arrays():
    exp = plait.jit(plait.numpy.exp)
    small, large = (exp.lower(np.ones(n)).cost_analysis()["flops"] for n in (1000, 10_000))
    assert large / small == pytest.approx(10, rel=0.1)
