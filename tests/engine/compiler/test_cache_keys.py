"""A result depends on the arguments of its call, and not on the calls before it."""

import collections
import dataclasses
import pickle
import threading
import warnings

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import extend, lax
from plait.engine.base.overrides import ignoring_warnings


@plait.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    value: float
    factor: float = dataclasses.field(metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Times:
    factor: float

    def __call__(self, x):
        return x * self.factor


REBUILDS = {
    "jit": lambda tree: plait.jit(lambda x: x)(tree),
    "grad": plait.grad(lambda tree: sum(plait.tree.leaves(tree))),
    "vmap": plait.vmap(lambda x: x, None, None, axis_size=2),
    "scan": lambda tree: lax.scan(lambda c, _: (c, None), tree, length=2)[0],
    "cond": lambda tree: lax.cond(True, lambda x: x, lambda x: x, tree),
    "map": lambda tree: plait.tree.map(abs, tree),
    "map_with_path": lambda tree: plait.tree.map_with_path(lambda _, x: x, tree),
    "device_put": plait.device_put,
}


@pytest.mark.parametrize("name", REBUILDS)
def test_dicts_are_rebuilt_sorted_and_ordered_dicts_as_they_were(name):
    pairs = {"b": 1.0, "a": 1.0}
    kinds = [dict(pairs), collections.defaultdict(list, pairs), collections.OrderedDict(pairs)]
    (rebuilt,) = REBUILDS[name](({"z": kinds, "y": {2: 1.0, "x": 1.0, 1: 1.0}},))
    assert list(rebuilt) == ["y", "z"] and list(rebuilt["y"]) == [1, 2, "x"]
    assert ["".join(x) for x in rebuilt["z"]] == ["ab", "ab", "ba"]
    assert rebuilt["z"][1].default_factory is list


def test_the_order_of_a_dict_in_an_earlier_call_does_not_matter():
    stack = plait.jit(lambda d: pnp.stack(list(d.values())))
    for given in ({"b": 2.0, "a": 1.0}, {"a": 1.0, "b": 2.0}) * 2:
        assert stack(given).tolist() == [1, 2]


HOLDERS = {
    "static field": (lambda x: x.value * x.factor, (), lambda k: Scaled(np.int8(100), k)),
    "key": (lambda d: next(k * x for k, x in d.items()), (), lambda k: {k: np.int8(100)}),
    "static dataclass": (lambda f: f(pnp.int8(100)), 0, Times),
    "static set": (lambda s: pnp.int8(100) * max(s), 0, lambda k: frozenset([k])),
    "static tuple": (lambda s: pnp.int8(100) * s[0][0], 0, lambda k: ((k,),)),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_equal_values_that_behave_differently_are_told_apart(name):
    function, static, holding = HOLDERS[name]
    compiled = plait.jit(function, static_argnums=static)
    for number in (2, 2.0, 1, True, 0.0, -0.0, np.float32(0), -np.float32(0)) * 2:
        expected = np.asarray(function(plait.tree.map(_as_plait, holding(number))))
        found = np.asarray(compiled(holding(number)))
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def _as_plait(x):
    return pnp.asarray(x) if isinstance(x, np.int8) else x


def test_equal_callable_objects_that_behave_differently_are_told_apart():
    wrappers = [plait.jit(Times(2)), plait.jit(Times(2.0))]
    assert [float(f(np.int8(100))) for f in wrappers] == [-56, 200]


def test_parameters_of_a_primitive_are_told_apart_by_their_sign_at_zero():
    class Over(extend.Elementwise):
        divisor: float

        def evaluate(self, x):
            return x / self.divisor

    both = plait.jit(lambda x: (Over(0.0)(x), Over(-0.0)(x)))
    assert list(map(float, both(1.0))) == [np.inf, -np.inf]
    for zero in (0.0, -0.0):
        assert lax.map(Over(zero), np.ones(200))[0] == np.copysign(np.inf, zero)


def test_a_static_nan_is_traced_once():
    traces = []
    fill = plait.jit(lambda value: traces.append(1) or pnp.full(2, value), static_argnums=0)
    assert all(np.isnan(fill(float("nan"))).all() for _ in range(3))
    assert len(traces) == 1


@pytest.mark.parametrize("outer", [lambda f: f, lambda f: plait.jit(f, dynamic_axes={0: ("n",)})])
def test_jit_sees_the_size_of_a_named_axis(outer):
    share = plait.jit(lambda x: x / lax.axis_size("lanes"))
    for lanes in (2, 5):
        assert outer(plait.vmap(share, axis_name="lanes"))(pnp.ones(lanes))[0] == 1 / lanes
    with pytest.raises(plait.ArgumentError, match="no vmap in progress"):
        share(pnp.ones(()))


def test_a_custom_rule_sees_the_named_axis_of_its_call():
    @plait.custom_vjp
    def averaged_slope(x):
        return x

    averaged_slope.defvjp(lambda x: (x, None), lambda _, g: (lax.pmean(g, "lanes"),))

    def loss(x):
        return plait.vmap(averaged_slope, axis_name="lanes")(x) @ np.array([1.0, 3.0])

    slopes = plait.vmap(plait.grad(loss), axis_name="lanes")(np.ones((5, 2)))
    assert slopes.tolist() == [[2, 2]] * 5


def test_a_function_that_is_first_traced_inside_a_rule_has_a_derivative():
    @plait.jit
    def with_slope(x, slope):
        identity = plait.custom_jvp(lambda y: y)
        identity.defjvp(lambda primals, tangents: (primals[0], slope * tangents[0]))
        return identity(x)

    outer = plait.custom_jvp(lambda x: x)
    outer.defjvp(lambda primals, tangents: (with_slope(primals[0], 1.0), tangents[0]))
    plait.jit(outer)(1.0)
    assert plait.grad(with_slope)(1.0, 3.0) == 3


@pytest.mark.parametrize("size", [3, 1000])
def test_a_callback_that_refills_an_argument_does_not_change_the_call(size):
    buffer = np.ones(size)

    @plait.jit
    def total(tree):
        plait.debug.callback(lambda: buffer.fill(2))
        return tree["x"].sum()

    for _ in range(3):
        buffer.fill(1)
        assert total({"x": buffer}) == size


def test_a_callback_may_change_the_container_of_the_arguments():
    values = [1.0, 2.0]

    @plait.jit
    def total(xs):
        plait.debug.callback(values.pop)
        return sum(xs)

    assert (total(values), total(values)) == (3, 1)


def test_a_constant_that_changes_during_a_trace_is_read_at_each_use():
    buffer = np.zeros(1000)

    def reciprocals(x):
        parts = []
        for value in (0.0, -0.0, 4.0, 4.0):
            buffer.fill(value)
            parts.append((x / buffer)[0])
        return pnp.stack(parts)

    assert plait.jit(reciprocals)(1.0).tolist() == [np.inf, -np.inf, 0.25, 0.25]


def test_a_nan_in_an_eager_loop_is_blamed_on_that_loop():
    lax.fori_loop(0, 500, lambda _, x: pnp.log(x), 10.0)
    with plait.debug_nans(), pytest.raises(plait.NanError, match=r"pnp.log\(y\)"):
        lax.fori_loop(0, 500, lambda _, y: pnp.log(y), 10.0)


def test_an_unpickled_argument_takes_the_short_cut(monkeypatch):
    doubled, x = plait.jit(lambda x: 2 * x), np.ones(3)
    doubled(pickle.loads(pickle.dumps(x)))
    monkeypatch.setattr(doubled, "prepare", None)
    assert doubled(x).tolist() == doubled(pickle.loads(pickle.dumps(x))).tolist() == [2] * 3


def overlap(context):
    """Enter it on another thread, then on this one, and leave it in the same order."""
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with context():
            entered.set()
            may_leave.wait(0.1)

    (thread := threading.Thread(target=other)).start()
    entered.wait()
    with context():
        may_leave.set()
        thread.join()
        yield


@pytest.mark.parametrize("option", ["disable_jit", "debug_nans", "log_compiles"])
def test_contexts_that_overlap_in_two_threads_leave_no_setting_behind(monkeypatch, option):
    monkeypatch.setattr(plait.config, option, False)
    assert [getattr(plait.config, option) for _ in overlap(getattr(plait, option))] == [True]
    assert not getattr(plait.config, option)


def test_threads_leave_no_filter_of_warnings_behind():
    before = list(warnings.filters)
    list(overlap(ignoring_warnings))
    assert warnings.filters == before


def test_equal_ranges_with_other_bounds_are_traced_apart():
    scaled = plait.jit(lambda x, steps: x * steps.stop, static_argnums=1)
    assert [scaled(1.0, range(0, stop, 2)) for stop in (3, 4)] == [3, 4]
