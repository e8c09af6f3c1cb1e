"""Random programs on arrays of every size class, compiled against run on NumPy.

They aim at fusion and at the reuse of memory: values are used again after they have been updated,
viewed, carried through loops and returned twice. `PLAIT_ARRAY_PROGRAMS` sets how many run.
"""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax

EXTENTS = (1, 2, 3, 5, 8, 17, 40, 130)


class Writer:
    """Draws a program from a seed, the same one each time that it is traced or run."""

    def __init__(self, seed, values, depth=0):
        self.random, self.values, self.depth = random.Random(seed), list(values), depth

    def any(self):
        return self.values[-1 - min(int(self.random.expovariate(0.4)), len(self.values) - 1)]

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def like(self, x):
        """Some value, brought to the shape of `x`. It depends on ranks alone, not on extents."""
        y = self.any()
        if y.tags == x.tags:
            return y.array
        kept = [
            axis for axis, tag in enumerate(y.tags) if tag in x.tags and tag not in y.tags[:axis]
        ]
        core = y.array.mean([axis for axis in range(y.ndim) if axis not in kept])
        places = [x.tags.index(y.tags[axis]) for axis in kept]
        core = core.transpose(np.argsort(places).tolist())
        absent = [axis for axis in range(x.ndim) if axis not in places]
        return pnp.broadcast_to(pnp.expand_dims(core, absent), x.array.shape)

    def arithmetic(self, x):
        y = self.like(x)
        choices = [lambda a: a + y, lambda a: pnp.sin(a) * y, lambda a: pnp.where(a > 0.123, y, -a)]
        return x.holding(self.random.choice(choices)(x.array))

    def reduce(self, x):
        axis = self.axis(x)
        function = self.random.choice([pnp.mean, pnp.max])
        return Tagged(function(x.array, axis), x.tags[:axis] + x.tags[axis + 1 :])

    def transpose(self, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        return Tagged(x.array.transpose(order), [x.tags[axis] for axis in order])

    def contract(self, x):
        y = self.any()
        shared = [tag for tag in x.tags if tag in y.tags]
        if not shared or x.ndim + y.ndim > 5:
            return x
        a, b = x.tags.index(shared[0]), y.tags.index(shared[0])
        tags = x.tags[:a] + x.tags[a + 1 :] + y.tags[:b] + y.tags[b + 1 :]
        return Tagged(pnp.tanh(pnp.tensordot(x.array, y.array, (a, b)) / 20), tags)

    def shift(self, x):
        axis = self.axis(x)
        choices = [pnp.flip, lambda a, k: pnp.roll(a, 1, k), lambda a, k: pnp.cumsum(a, k) / 20]
        return x.holding(self.random.choice(choices)(x.array, axis))

    def update(self, x):
        lead, y = (slice(None),) * self.axis(x), self.like(x)
        n = x.array.shape[len(lead)]
        lanes = pnp.arange(n) * 7 % n
        to, source = self.random.choice(
            [(0, -1), (slice(1, None), slice(-1)), (lanes // 2, lanes), (n // 2, 0)]
        )
        place = x.array.at[(*lead, to)]
        return x.holding(self.random.choice([place.set, place.add])(y[(*lead, source)]))

    def flatten(self, x):
        return x.holding(x.array.T.reshape(-1)[::-1].reshape(x.array.shape))

    def _block(self, likes):
        seed, outer = self.random.random(), list(self.values)

        def block(*extra):
            inner = Writer(seed, outer + list(extra), self.depth + 1)
            inner.write(3)
            return [inner.like(x) for x in likes]

        return block

    def loop(self, x):
        state = [x, self.any()]
        block, steps = self._block(state), self.random.randrange(4)

        def step(arrays):
            return block(*map(Tagged.holding, state, arrays))

        start = [s.array for s in state]
        if self.random.random() < 0.5:
            last = lax.fori_loop(0, steps, lambda _, arrays: step(arrays), start)
        else:
            last = lax.while_loop(
                lambda s: s[0] < steps, lambda s: (s[0] + 1, step(s[1])), (0, start)
            )[1]
        self.values.append(state[1].holding(last[1]))
        return x.holding(last[0])

    def scan(self, x):
        carry, row = self.any(), Tagged(x.array[0], x.tags[1:])
        block, adds = self._block([carry, row]), self.random.random() < 0.5

        def step(total, array):
            new, y = block(*[carry.holding(total)] * (not adds), row.holding(array))
            return total + new / 20 if adds else pnp.sin(new) / 2, pnp.sin(y)

        total, ys = lax.scan(step, carry.array, x.array, reverse=self.random.random() < 0.3)
        self.values.append(carry.holding(total))
        return x.holding(ys)

    def branch(self, x):
        blocks = self._block([x]), self.random.choice([self._block([x]), lambda: [x.array]])
        return x.holding(lax.cond(self.any().array.sum() > 0.0123, *blocks)[0])

    def write(self, count):
        plain = [
            "arithmetic",
            "arithmetic",
            "reduce",
            "transpose",
            "contract",
            "shift",
            "update",
            "update",
            "flatten",
        ]
        for _ in range(count):
            x, name = (
                self.any(),
                self.random.choice(plain + ["loop", "scan", "branch"] * (not self.depth)),
            )
            self.values.append(getattr(self, name)(x) if x.ndim else self.arithmetic(x))


class Tagged:
    """An array, with a name for the extent of each axis."""

    def __init__(self, array, tags):
        self.array, self.tags, self.ndim = array, tuple(tags), len(tags)

    def holding(self, array):
        return Tagged(array, self.tags)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_ARRAY_PROGRAMS", "40"))))
def test_compiled_program_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    extents = dict(
        zip("abc", rng.choice(EXTENTS[:-1], 2).tolist() + [int(rng.choice(EXTENTS))], strict=True)
    )
    tags = [tuple(rng.permutation(list("abc"))[:rank].tolist()) for rank in (1, 3, 2, 2)]
    arrays = [rng.normal(size=[extents[tag] for tag in names]) for names in tags]

    def program(*arrays):
        writer = Writer(seed, map(Tagged, arrays, tags))
        writer.write(8)
        return [writer.values[-1].array, writer.any().array, writer.any().array]

    def gradient(*arrays):
        return plait.grad(lambda xs: sum(pnp.sin(y).sum() for y in program(*xs)))(arrays)

    function = gradient if seed % 3 == 0 else program
    dynamic = {k: tuple(t if t != "b" else None for t in names) for k, names in enumerate(tags)}
    originals = [x.copy() for x in arrays]
    found = plait.jit(function, dynamic_axes=dynamic if seed % 4 == 0 else None)(*arrays)
    with plait.disable_jit():
        expected = function(*map(pnp.asarray, arrays))
    for got, wanted in zip([*found, *arrays], [*expected, *originals], strict=True):
        assert_allclose(got, wanted, rtol=1e-8, atol=1e-8)
