"""What JAX programs say about settings and devices is accepted, if it can be honoured."""

import functools

import numpy as np
import pytest

import plait
from plait import lax
from plait import numpy as pnp


@pytest.mark.filterwarnings("error")
def test_harmless_options_are_accepted():
    plait.config.update("jax_enable_x64", True)
    plait.config.update("jax_platform_name", "cpu")
    plait.config.update("jax_default_matmul_precision", "highest")
    plait.config.update("jax_cpu_enable_async_dispatch", False)
    plait.config.update("jax_debug_nans", False)
    assert plait.config.jax_enable_x64


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("jax_enable_x64", False, plait.UnsupportedError),
        ("jax_threefry_partitionable", False, plait.UnsupportedError),
        ("jax_platforms", "cuda", plait.UnsupportedError),
        ("jax_enable_x46", True, plait.ArgumentError),
    ],
)
def test_other_options_are_refused(name, value, error):
    with pytest.raises(error):
        plait.config.update(name, value)


def test_a_check_that_plait_lacks_is_not_promised():
    with pytest.warns(UserWarning, match="no effect"):
        plait.config.update("jax_debug_infs", True)
    with pytest.raises(plait.UnsupportedError), plait.enable_x64(False):
        pass


def test_there_is_one_device():
    (device,) = plait.devices()
    assert [device] == plait.local_devices() == plait.devices("cpu")
    assert device.platform == plait.default_backend() == "cpu"
    assert (plait.device_count(), plait.process_index()) == (1, 0)
    with pytest.raises(RuntimeError, match="CPU"):
        plait.devices("gpu")


def test_device_put_copies_and_device_get_gives_numpy():
    source = np.ones(2)
    tree = plait.device_put({"x": source, "n": 3}, plait.devices()[0])
    source[0] = 5
    assert all(isinstance(leaf, plait.Array) for leaf in tree.values())
    back = plait.device_get(tree | {"label": "text"})
    assert (type(back["x"]), back["x"].tolist(), back["label"]) == (np.ndarray, [1, 1], "text")
    assert plait.grad(lambda x: plait.device_put(x) ** 2)(3.0) == 6


def test_names_and_contexts_change_nothing():
    @plait.named_scope("outer")
    def f(x):
        with plait.named_scope("inner"), plait.default_matmul_precision("highest"):
            return plait.named_call(pnp.sin, name="sine")(x)

    with plait.default_device(plait.devices()[0]), plait.enable_x64():
        assert str(plait.make_jaxpr(f)(1.0)) == str(plait.make_program(pnp.sin)(1.0))
    assert plait.effects_barrier() is None
    assert plait.checkpoint(f, policy=plait.checkpoint_policies.dots_saveable)(0.0) == 0
    assert plait.typeof(np.ones(2, "f4")) == plait.ShapeDtypeStruct((2,), "f4")


def test_disable_jit_allows_python_branches_for_a_while():
    magnitude = plait.jit(lambda x: x if x > 0 else -x)
    with plait.disable_jit():
        assert magnitude(pnp.asarray(-2.0)) == 2
    with pytest.raises(plait.errors.TracerBoolConversionError):
        magnitude(-2.0)


def test_compile_time_values_outlive_the_trace():
    tables = []

    def f(x):
        with plait.ensure_compile_time_eval():
            tables.append(lax.map(pnp.exp, pnp.arange(3.0)))
            scaled = x * tables[0]
        return scaled.sum()

    assert plait.jit(plait.grad(f))(2.0) == pytest.approx(np.exp(np.arange(3.0)).sum())
    np.testing.assert_allclose(tables[0], np.exp(np.arange(3.0)))


def test_array_like_works_with_isinstance():
    assert all(isinstance(x, plait.typing.ArrayLike) for x in (1, np.ones(1), pnp.ones(1)))
    assert not isinstance([1], plait.typing.ArrayLike)


def test_compiling_ahead_of_the_first_call(monkeypatch):
    @plait.jit(static_argnums=0, static_argnames="sign")
    def power(n, x, shift, sign):
        return sign * x["base"] ** n + shift

    lowered = power.lower(3, {"base": plait.ShapeDtypeStruct((2,), "float32")}, 1.0, sign=-1)
    assert "f32[2]" in lowered.as_text()
    compiled = lowered.compile()
    monkeypatch.setattr("plait.engine.runtime.executable.Executable.__init__", None)
    assert compiled({"base": np.float32([2, 3])}, 1.0).tolist() == [-7, -26]


@pytest.mark.parametrize("option", ["debug_nans", "log_compiles"])
def test_a_context_restores_its_option(option):
    with pytest.raises(KeyError), getattr(plait, option)():
        assert getattr(plait.config, option)
        raise KeyError
    assert not getattr(plait.config, option)


def test_tracers_can_be_told_from_actual_arrays():
    def doubled_if_traced(x):
        return 2 * x if isinstance(x, plait.core.Tracer) else x

    assert doubled_if_traced(pnp.ones(())) == doubled_if_traced(1.0) == 1
    assert plait.jit(doubled_if_traced)(1.0) == plait.grad(doubled_if_traced)(1.0) == 2


def test_named_checkpoint_policies_change_no_result():
    def f(x):
        return pnp.sin(plait.ad_checkpoint.checkpoint_name(x * x, "square"))

    policy = plait.checkpoint_policies.save_only_these_names("square")
    assert plait.grad(plait.checkpoint(f, policy=policy))(2.0) == pytest.approx(4 * np.cos(4))


def test_canonical_dtypes_have_64_bits_unless_fewer_are_asked_for():
    found = map(plait.dtypes.canonicalize_dtype, (float, int, pnp.float32))
    assert list(found) == [np.float64, np.int64, np.float32]


def test_a_compiled_function_takes_only_arguments_like_those_it_was_lowered_for():
    jitted = plait.jit(lambda x, scale: x * scale)
    single, compiled = np.ones(2, np.float32), jitted.lower(np.ones(2, np.float32), 2.0).compile()
    for other in (np.ones(2, np.int32), np.ones(3, np.float32)):
        jitted(other, 2.0)
        with pytest.raises(TypeError, match="compiled for other arguments: argument x is"):
            compiled(other, 2.0)
    for scale in (np.array(3.0), 3.0) * 2:
        assert compiled(single, scale).tolist() == [3, 3]
        assert compiled(single, scale).dtype == np.float32
        assert jitted(single, scale).dtype == (single * scale).dtype


@pytest.mark.parametrize("static", [{"static_argnames": "powr"}, {"static_argnums": 2}])
def test_a_static_argument_must_exist(static):
    with pytest.raises(ValueError, match=r"Its parameters are \(x, power\)"):
        plait.jit(plait.grad(lambda x, power: x**power), **static)
    assert plait.jit(lambda *args, **kwargs: 1, **static)() == 1


def test_a_wrapper_may_add_a_static_parameter():
    @functools.wraps(pnp.sin)
    def repeated(x, times):
        return [x] * times

    assert len(plait.jit(repeated, static_argnames="times")(1.0, times=2)) == 2
    assert len(plait.jit(repeated, static_argnums=np.int64(1))(1.0, 3)) == 3


def test_a_custom_rule_runs_at_once_under_ensure_compile_time_eval():
    size = plait.custom_jvp(lambda x: x if x > 0 else -x)
    size.defjvps(lambda dx, _, x: 2 * dx if x > 0 else -2 * dx)
    doubled_slope = plait.custom_jvp(lambda x: x)
    doubled_slope.defjvps(lambda dx, *_: 2 * dx)

    def function(x):
        with plait.ensure_compile_time_eval():
            return float(size(-3.0)) * float(plait.grad(size)(-3.0)) * doubled_slope(x)

    assert plait.grad(plait.jit(function))(1.0) == -12
