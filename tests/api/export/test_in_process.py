"""`cfunc` has the code of a saved library, so it can show what that does without a C compiler."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import lax, random
from tests.api.export import models

RNG = np.random.default_rng(0)


def call(function, *values):
    """The status and the message. The scratch memory is unaligned, dirty, and has a margin."""
    memory = np.full(function.scratch_bytes + 136, 0xA5, np.uint8)
    scratch = memory[8:].ctypes
    status = function(scratch, *(x.ctypes if isinstance(x, np.ndarray) else x for x in values))
    message = function.message(scratch).decode()
    assert set(memory[:8]) == set(memory[-128:]) == {0xA5}
    return status, message


def assert_same_as_jit(function, *arguments):
    """For results of static shape. It gives the export."""
    exported = plait.export_c(function, *arguments)
    expected = list(map(np.asarray, plait.tree.leaves(plait.jit(function)(*arguments))))
    results = [np.zeros(x.shape, x.dtype) for x in expected]
    assert call(exported.cfunc(), *plait.tree.leaves(arguments), *results) == (0, "")
    for got, wanted in zip(results, expected, strict=True):
        assert_array_equal(got, wanted)
    return exported


def circuit(name, wires):
    @qml.qnode(qml.device(name, wires=wires))
    def energy(angles):
        for wire in range(wires):
            qml.RY(angles[wire], wire)
            qml.CNOT([wire, (wire + 1) % wires])
            if name == "default.mixed":
                qml.AmplitudeDamping(0.1, wire)
        return qml.expval(qml.Z(0) @ qml.X(1))

    return energy


def sampled(key, angle):
    @qml.qnode(qml.device("default.qubit", wires=2, seed=key), shots=100)
    def shots():
        qml.RX(angle, 0)
        return qml.sample(wires=0)

    return shots()


def exchanged_carries(x):
    def step(pair, k):
        a, b = pair
        return lax.cond(k % 2, lambda: (b[::-1] + a, a), lambda: (pnp.sin(a), b.T)), a[0, 0]

    return lax.scan(step, (x, 2 * x), np.arange(5))


MATRIX, TABLE = RNG.normal(size=(130, 130)), RNG.normal(size=1000)
STATIC = {
    "large carries": (exchanged_carries, MATRIX),
    "their gradient": (plait.grad(lambda x: exchanged_carries(x)[0][0].sum()), MATRIX),
    "tasks": (lambda x: (pnp.exp(x).sum(0), pnp.cumsum(x, 1) @ x.T), RNG.normal(size=(300, 500))),
    "a large constant": (lambda k: pnp.asarray(TABLE)[k] * TABLE, 5),
    "a long function": (lambda x: pnp.linalg.inv(x @ x.T + np.eye(8)), MATRIX[:8, :8].copy()),
    "factorizations": (lambda x: (pnp.linalg.svd(x), pnp.linalg.eig(x)), MATRIX[:5, :5].copy()),
    "random numbers": (lambda key: random.gamma(key, 2.0, (50,)), np.array([1, 2], np.uint32)),
    "a noisy circuit": (plait.grad(circuit("default.mixed", 5)), TABLE[:5]),
    "shots": (sampled, np.array([1, 2], np.uint32), 1.0),
    "nothing": (lambda x: (x[:0], None), np.ones(3)),
}


@pytest.mark.parametrize("name", STATIC)
def test_static_sizes_give_the_bits_of_jit_without_allocating(name):
    assert not assert_same_as_jit(*STATIC[name]).allocates


def test_a_loop_of_unknown_length_keeps_its_steps_on_the_heap():
    assert not assert_same_as_jit(models.square_root, 2.0).allocates
    assert assert_same_as_jit(models.slope, 2.0).allocates


def test_every_dtype_passes_in_and_out():
    names = "bool int8 uint8 int16 uint32 int64 uint64 float32 float64 float16 complex64"
    scalars = [np.array(-3).astype(name) for name in names.split()]
    exported = plait.export_c(lambda *xs: [x * x for x in xs], *scalars)
    assert "bool argument_0," in exported.header("f")
    given = [*(x.item() for x in scalars[:-2]), *scalars[-2:]]
    results = list(map(np.zeros_like, scalars))
    assert call(exported.cfunc(), *given, *results) == (0, "")
    assert results == [np.array(9).astype(x.dtype) for x in scalars]


@pytest.mark.parametrize("size", [5, 50_000, "n"])
def test_results_may_overwrite_any_arguments_of_their_type(size):
    axes = dict.fromkeys("xy", ("n",)) if size == "n" else None
    swap = plait.jit(lambda x, y: (y[::-1], pnp.cumsum(x)), dynamic_axes=axes)
    x, y = RNG.normal(size=(2, 70 if axes else size))
    expected, function = swap(x, y), plait.export_c(swap, x, y).cfunc()
    assert call(function, *[70] * bool(axes), x, y, x, y) == (0, "")
    assert_array_equal([x, y], expected)


def test_a_result_of_run_time_size_is_the_callers_to_free():
    function = plait.export_c(lambda n: pnp.arange(pnp.minimum(n, 9)), 1).cfunc()
    block, shape = ctypes.POINTER(ctypes.c_int64)(), np.zeros(1, np.int64)
    for n in (0, 4):
        assert call(function, n, ctypes.byref(block), shape) == (0, "")
        assert block[: shape[0]] == list(range(n))
        function.free(block)


def test_static_arguments_are_fixed_and_stand_ins_serve_as_examples():
    power = plait.jit(lambda x, n, scale: scale * x**n, static_argnames="n")
    exported = plait.export_c(power, plait.ShapeDtypeStruct((2,), np.float32), 3, scale=1.0)
    result = np.zeros(2, np.float32)
    assert call(exported.cfunc(), np.array([2, 3], np.float32), 10.0, result) == (0, "")
    assert result.tolist() == [80, 270]


def checked(x, y, count):
    plait.debug.check(x > 0, "größe {x:.1f} of {}, {{{}}} %s", y, count, x=x)
    return x


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (
            checked,
            (-0.125, np.float32(0.1), np.uint64(2**63)),
            f"größe -0.125 of 0.1, {{{2**63}}} %s",
        ),
        (lambda n: pnp.zeros(n).cumsum()[-1], (2**60,), "cannot allocate -1 bytes for an array."),
        (lambda n: np.int8(1) + n, (300,), "Python integers from 300 to 300 do not all fit int8."),
    ],
)
def test_messages_show_their_values(function, values, message):
    exported = plait.export_c(function, *values).cfunc()
    status, text = call(exported, *(np.array(x).item() for x in values), np.zeros(1))
    assert (status, text.splitlines()[0]) == (1, message)
    assert 'File "test_in_process.py"' in text


def test_a_negative_size_is_refused():
    total = plait.jit(pnp.sum, dynamic_axes={0: ("n",)})
    function = plait.export_c(total, np.ones(3)).cfunc()
    assert call(function, -2, np.ones(3), np.zeros(1)) == (1, "a size or length of -2 is negative.")


def test_a_device_without_a_seed_draws_from_the_system():
    function = plait.export_c(lambda angle: sampled(None, angle), 1.0).cfunc()
    first, second = np.zeros((2, 100), np.int64)
    assert call(function, 1.5, first) == call(function, 1.5, second) == (0, "")
    assert (first != second).any()


def test_threads_call_at_once_with_scratch_memory_of_their_own():
    function = plait.export_c(lambda x: pnp.sort(x @ x, axis=0).sum(1), MATRIX).cfunc()

    def work(k):
        result = np.zeros(130)
        assert call(function, k * MATRIX, result) == (0, "")
        assert_allclose(result, k * k * np.sort(MATRIX @ MATRIX, 0).sum(1), atol=1e-7)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))


def test_numba_calls_it():
    numba = pytest.importorskip("numba")
    slope = plait.export_c(models.slope, 1.0).cfunc()
    size = slope.scratch_bytes

    @numba.njit
    def total(values):
        scratch, result, so_far = np.empty(size, np.uint8), np.empty(1), 0.0
        for value in values:
            so_far += slope(scratch.ctypes, value, result.ctypes) + result[0]
        return so_far

    assert total(np.array([4.0, 25.0])) == pytest.approx(0.35)
