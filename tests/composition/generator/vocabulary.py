"""The names that generated functions use, once in plait and once in NumPy with Python loops."""

import math

import numpy as np

import plait
import plait.numpy as pnp
from plait import lax
from tests.quantum.oracles.generated import circuit_in_numpy, circuit_in_plait

TALLIES = []


def pattern(xp, shape):
    return ((xp.arange(math.prod(shape)) * 7 & 31) / 17 - 0.83).reshape(shape)


def wave(x):
    """Bounded and smooth like a sine, and far quicker to compile."""
    return 1.5 * x / (1 + x * x)


def _shared(xp):
    def total(x, axis=None):
        axes = range(x.ndim) if axis is None else np.atleast_1d(axis)
        return xp.sum(x, axis) / xp.sqrt(2.0 + 2 * math.prod(x.shape[a] for a in axes))

    return {"xp": xp, "total": total, "wave": wave, "pattern": lambda shape: pattern(xp, shape)}


def _record(number):
    TALLIES.append(int(number))


# plait. The bodies of the first three functions hide their derivatives, so the rules must be used.


@plait.custom_jvp
def _sine_by_jvp(x):
    return lax.stop_gradient(pnp.sin(x))


@plait.custom_jvp
def _sine_on_host(x):
    return plait.pure_callback(np.sin, x, x)


@plait.custom_vjp
def _tanh_by_vjp(x):
    return lax.stop_gradient(pnp.tanh(x))


_sine_by_jvp.defjvp(lambda x, dx: (_sine_by_jvp(*x), pnp.cos(*x) * dx[0]))
_sine_on_host.defjvp(lambda x, dx: (_sine_on_host(*x), _sine_on_host(x[0] + np.pi / 2) * dx[0]))
_tanh_by_vjp.defvjp(lambda x: (_tanh_by_vjp(x),) * 2, lambda y, dy: (dy * (1 - y**2),))


def jit(f, **options):
    """`plait.jit`, which still traces when `config.disable_jit` has programs run on NumPy."""
    jitted = plait.jit(f, **options)

    def interpreted(*arguments):
        traced, operands = jitted.prepare(arguments, {})
        return traced(operands)

    return interpreted if plait.config.disable_jit else jitted


def _with_jvp(f):
    ruled = plait.custom_jvp(f)
    ruled.defjvp(lambda primals, tangents: plait.jvp(f, primals, tangents))
    return ruled


def _with_vjp(f):
    ruled = plait.custom_vjp(f)
    ruled.defvjp(lambda x: plait.vjp(f, x), lambda pullback, cotangent: pullback(cotangent))
    return ruled


_FROM_LAX = (
    "cond switch scan fori_loop while_loop map dynamic_slice_in_dim dynamic_update_slice_in_dim"
)
IN_PLAIT = {
    **_shared(pnp),
    **{name: getattr(lax, name) for name in _FROM_LAX.split()},
    "circuit": circuit_in_plait,
    "vmap": plait.vmap,
    "jit": jit,
    "checkpoint": plait.checkpoint,
    "with_jvp": _with_jvp,
    "with_vjp": _with_vjp,
    "sine_by_jvp": _sine_by_jvp,
    "sine_on_host": _sine_on_host,
    "tanh_by_vjp": _tanh_by_vjp,
    "at": lambda x: x.at,
    "tally": lambda number: plait.io_callback(_record, None, number),
}

# NumPy


class _At:
    def __init__(self, x, index=None):
        self.x, self.index = np.array(x), index

    def __getitem__(self, index):
        return _At(self.x, index)

    def set(self, new):
        self.x[self.index] = new
        return self.x

    def add(self, new):
        np.add.at(self.x, self.index, new)
        return self.x

    def max(self, new):
        np.maximum.at(self.x, self.index, new)
        return self.x


def _fori_loop(lower, upper, body, state, checkpoint=False):
    for i in range(lower, upper):
        state = body(i, state)
    return state


def _while_loop(goes_on, body, state, checkpoint=False):
    while goes_on(state):
        state = body(state)
    return state


def _scan(body, carry, rows, reverse=False, checkpoint=False):
    if not len(rows):  # A trial step gives the shape, and its effects are taken back.
        count = len(TALLIES)
        shape = np.shape(body(carry, np.zeros(rows.shape[1:]))[1])
        del TALLIES[count:]
        return carry, np.zeros((0, *shape))
    order, ys = slice(None, None, -1 if reverse else 1), []
    for row in rows[order]:
        carry, y = body(carry, row)
        ys.append(y)
    return carry, np.stack(ys[order])


def _map(f, rows):
    return _scan(lambda _, row: (None, f(row)), None, rows)[1]


def _window(x, start, size, axis):
    start = min(start, x.shape[axis] - size)
    return (slice(None),) * axis + (slice(start, start + size),)


IN_NUMPY = {
    **_shared(np),
    **dict.fromkeys(["jit", "checkpoint", "with_jvp", "with_vjp"], lambda f: f),
    "cond": lambda holds, first, second, x: (first if holds else second)(x),
    "switch": lambda k, branches, x: branches[min(k, len(branches) - 1)](x),
    "circuit": circuit_in_numpy,
    "scan": _scan,
    "fori_loop": _fori_loop,
    "while_loop": _while_loop,
    "map": _map,
    "vmap": lambda f: lambda rows: _map(f, rows),
    "dynamic_slice_in_dim": lambda x, *place: x[_window(x, *place)],
    "dynamic_update_slice_in_dim": lambda x, new, start, axis: _At(x)[
        _window(x, start, new.shape[axis], axis)
    ].set(new),
    "sine_by_jvp": np.sin,
    "sine_on_host": np.sin,
    "tanh_by_vjp": np.tanh,
    "at": _At,
    "tally": _record,
}


def define(source, names, single=np.float64):
    """The function that `source` defines. `single` is the dtype of its narrow arithmetic."""
    namespace = {**names, "single": single}
    exec(compile(source, "<generated>", "exec"), namespace)
    return namespace["f"]
