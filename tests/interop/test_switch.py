"""What `enable` takes from XLA, what it leaves there, and how JAX's programs then behave."""

import gc
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait.interop import _private, _switch, as_jax, disable, enable, register_rule
from plait.interop._jaxprs.rules import RULES, Rule

pytestmark = pytest.mark.usefixtures("x32")


@pytest.fixture
def log():
    with enable() as log:
        yield log


def thrice(step, x):
    return lax.fori_loop(0, 3, lambda _, value: step(value), x)


def names(entries):
    return [entry.name for entry in entries]


def test_the_switch_holds_from_enable_to_disable():
    doubled = jax.jit(lambda x: thrice(lambda v: 2 * v, x))

    def is_plaits():
        assert doubled(1.0) == 8
        return "@plait" in doubled.lower(1.0).as_text()

    assert not is_plaits()
    with enable():
        with enable() as inner:
            assert is_plaits()
        assert is_plaits()
    assert not is_plaits()
    enable()
    disable()
    assert not is_plaits()
    assert names(inner.compiled) == ["jit(<lambda>)"]


def test_loops_outside_jit_are_taken_and_trivial_programs_are_counted(log):
    total = lax.scan(lambda c, r: (c + r, c), 0.0, jnp.arange(5.0))[0]
    assert (total, total.dtype, isinstance(total, jax.Array)) == (10, np.float32, True)
    assert (names(log.compiled), log.left_to_xla) == (["jit(scan)"], [])
    assert log.trivial > 0


def test_trivial_programs_go_to_the_compiler_that_is_done_sooner(log):
    def is_plaits(function, x):
        return "@plait" in jax.jit(lambda x: function(x)).lower(x).as_text()

    assert is_plaits(jnp.exp, np.ones(10))
    assert not is_plaits(jnp.exp, np.ones(10**6))
    assert not is_plaits(jnp.fft.fft, np.ones(8))
    assert not is_plaits(lambda x: x.astype(jnp.float8_e5m2), np.ones(8))
    assert (log.compiled, log.left_to_xla) == ([], [])


def test_a_large_donated_array_is_updated_in_place(log):
    offsets = np.arange(100, dtype=np.float32)

    def step(table, untouched, i):
        row = thrice(lambda v: v + offsets, table[i - 1])
        table = lax.cond(i > 0, lambda t: t.at[i].set(row), lambda t: t, table).at[0].add(offsets)
        return table, untouched, thrice(lambda v: v + table[i], table[0])

    step, state = jax.jit(step, donate_argnums=(0, 1)), (jnp.ones((500, 100)), jnp.ones(10**5))
    calls = [line for line in step.lower(*state, 1).as_text().split("\n") if "@plait" in line]
    results = "".join(line.rpartition("->")[2] for line in calls)
    assert (len(calls), "500x" in results, "100000x" in results) == (2, False, False)
    table, untouched, row = step(*state, 1)
    assert_array_equal(table[:3], [1 + offsets, 1 + 3 * offsets, np.ones(100)])
    assert_array_equal(row, 4 + 10 * offsets)
    assert_array_equal(untouched, 1)


def test_a_logarithm_undoes_an_exponential_that_would_overflow(log):
    assert thrice(lambda x: jnp.log(jnp.exp(x)), jnp.array([200.0, -200.0])).tolist() == [200, -200]


def test_the_call_has_the_names_of_the_scopes_in_it_for_jaxs_profiler(log):
    step = jax.named_call(jnp.sin, name="step")
    solve = jax.jit(jax.named_call(lambda x: thrice(step, x), name="solve"))
    assert "solve+step" in solve.lower(1.0).compile().as_text()


def test_what_has_no_rule_stays_with_xla_until_it_gets_one(log):
    halve = Primitive("halve")
    halve.def_abstract_eval(lambda x: x)
    mlir.register_lowering(halve, lambda c, x: mlir.lower_fun(lambda v: [v / 2])(c, x))
    assert thrice(halve.bind, 8.0) == 1
    assert [entry.reason for entry in log.left_to_xla] == ["it uses halve"]
    assert "it uses halve" in repr(log)
    register_rule(halve)(lambda x: x / 2)
    assert thrice(halve.bind, 16.0) == 2
    assert (len(log.compiled), len(log.left_to_xla)) == (1, 1)


def test_a_parameter_that_a_rule_does_not_know_leaves_the_program_to_xla(log, monkeypatch):
    monkeypatch.setitem(RULES, "round", Rule(lambda x: x, False))
    assert thrice(jnp.round, 1.4) == 1
    assert "round with rounding_method" in log.left_to_xla[0].reason


def test_an_exported_program_is_xlas(log):
    exported = jax.export.export(jax.jit(lambda x: thrice(jnp.sin, x)))(1.0)
    assert "@plait" not in exported.mlir_module()
    assert log.left_to_xla[0].reason == "it is being exported"


@pytest.mark.parametrize("is_sound", [True, False])
def test_an_untested_version_of_jax_must_pass_a_self_check(log, monkeypatch, is_sound):
    monkeypatch.setattr(_private, "TESTED_VERSIONS", ())
    monkeypatch.setattr(_switch, "_fault_of_this_jax", _switch._fault_of_this_jax.__wrapped__)
    if not is_sound:
        monkeypatch.setitem(RULES, "xor", RULES["or"])
    assert thrice(lambda v: v + 1, 0) == 3
    assert (len(log.compiled), len(log.left_to_xla)) == (is_sound, not is_sound)


def test_callbacks_run_in_order_and_may_use_jax(log):
    seen = []

    def record(x):
        seen.append(float(thrice(lambda v: v + x, jnp.zeros(300)).sum()) / 900)
        return x + 1

    def step(x):
        jax.debug.callback(lambda v: seen.append(-float(v)), x, ordered=True)
        return io_callback(record, jax.typeof(x), x, ordered=True)

    assert jax.jit(lambda x: thrice(step, x))(jnp.float32(1)) == 4
    assert seen == [-1, 1, -2, 2, -3, 3]
    assert not log.left_to_xla


def test_a_callbacks_error_reaches_the_caller(log):
    def fail(x):
        raise KeyError("no such \N{DEGREE SIGN}")

    with pytest.raises(Exception, match="no such \N{DEGREE SIGN}"):
        thrice(lambda x: jax.pure_callback(fail, jax.typeof(x), x), jnp.ones(2)).block_until_ready()
    assert log.compiled


def test_donated_repeated_and_returned_arguments(log):
    def step(a, b, c):
        return thrice(lambda v: v[::-1] + b, a), b, b, c

    b = jnp.arange(40.0)
    results = jax.jit(step, donate_argnums=(0, 2))(jnp.zeros(40), b, jnp.ones(40))
    assert_array_equal(results, [b + 39, b, b, np.ones(40)])


def test_code_outlives_its_caches_and_serves_several_threads(log):
    table = np.arange(1000, dtype=np.float32)
    compiled = jax.jit(lambda x: thrice(lambda v: v + table, x).sum()).lower(table).compile()
    jax.clear_caches()
    plait.clear_caches()
    gc.collect()
    found = {}

    def call(k):
        found[k] = [float(compiled(np.full(1000, k, np.float32))) for _ in range(20)]

    threads = [threading.Thread(target=call, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: [3 * 499500 + 1000 * k] * 20 for k in range(4)}


def test_plaits_functions_join_the_program_around_them(log):
    positive_sum = as_jax(lambda x: pnp.sum(x[x > 0] ** 2))
    slope = jax.jit(jax.grad(lambda x: thrice(lambda v: v + positive_sum(x), 0.0)))
    assert_allclose(slope(jnp.array([-1.0, 2.0])), [0, 12])
    assert slope.lower(jnp.ones(2)).as_text().count("@plait") == 1


def test_as_jax_calls_no_python():
    text = jax.jit(as_jax(pnp.sin)).lower(1.0).as_text()
    assert "@plait" in text
    assert "callback" not in text
