"""A generated function under a stack of transformations, checked one level at a time.

The function is compared with NumPy. Each level is then compared with what the level below gives:
for a map, lane by lane; for a derivative, by central differences and the adjoint identity. Effects
must happen as often as they do below.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

import plait
import plait.numpy as pnp
from tests.composition.generator import ties  # noqa: F401  It adds kinds of statement.
from tests.composition.generator.statements import write_function
from tests.composition.generator.vocabulary import IN_NUMPY, IN_PLAIT, TALLIES, define, jit, pattern
from tests.composition.oracles import budget_of

ROUNDING, TRUNCATION, SINGLE_ROUNDING = 1e-9, 2e-6, 1e-3
# A jump or a kink may lie within one of these steps, but hardly within all. The last two are for
# large arrays: near ties in a sort need a shorter step, and rounding that adds up a longer one.
STEPS = (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 3e-5)
FORWARD, REVERSE = ("jvp", "linearize", "jacfwd"), ("grad", "grad", "grad", "vjp", "jacrev")
PLAIN, MAPS = ("jit", "jit with dynamic axes", "checkpoint"), ("vmap", "vmap", "vmap", "map")
MOST_LANES, HIGHEST_ORDER = 40, 4
TINY_BUDGETS = (0, 300, 5000)  # Bytes.
SIMILAR_CALLS_EVERY = 8
STATEMENTS_BY_ORDER = (12, 8, 4, 2, 2, 1)  # A derivative or a tiny budget multiplies the code.


class Case(NamedTuple):
    """A map in `stack` is (name, lanes, the axis of each argument). The first is innermost."""

    source: str
    shapes: tuple
    stack: tuple
    seed: int
    budget: int | None = None  # What reverse mode may save of a loop, if not the default.


def _draw_stack(random):
    stack, lanes_so_far = [], 1
    for _ in range(random.randint(1, 3)):
        name = random.choice(PLAIN + MAPS + FORWARD + REVERSE)
        if name in MAPS:
            lanes = min(random.choice([1, 2, 3, 4, 9, 19]), MOST_LANES // lanes_so_far)
            axes = [random.choice([0, 0, -1, None]) for _ in range(3)]
            lanes_so_far *= lanes
            name = (name, lanes, (0, *axes[1:]) if axes == [None] * 3 else tuple(axes))
        stack.append(name)
    return [*stack, random.choice(["jit"] * 8 + [PLAIN[1]] * 2 + ["grad", "jvp", "checkpoint"])]


def draw_case(random, most_statements=STATEMENTS_BY_ORDER[0], highest_order=HIGHEST_ORDER):
    """A case, and the features that it has."""
    stack = _draw_stack(random)
    while (order := sum(step in FORWARD + REVERSE for step in stack)) > highest_order:
        stack = _draw_stack(random)
    is_tight = any(step in REVERSE for step in stack) and random.random() < 0.3
    statements = min(most_statements, STATEMENTS_BY_ORDER[order + is_tight])
    source, shapes, features = write_function(random, statements)
    case = Case(source, shapes, tuple(stack), random.randint(0, 10**6))
    if is_tight and "control flow" in features:
        return case._replace(budget=random.choice(TINY_BUDGETS)), features | {"a tiny budget"}
    return case, features


def _direction(xp, x, phase=0.0):
    return (0.5 - phase) * x + pattern(xp, x.shape)


def _score(xp, outputs):
    return sum(xp.sum(y * pattern(xp, y.shape)) for y in outputs)


def _lane(arguments, axes, i):
    return [x if a is None else x.take(i, a) for x, a in zip(arguments, axes, strict=True)]


def transformed(f, step, arguments):
    """`step` of `f`, again as a function from `(x, w, n)` to a tuple of arrays."""

    def derivative(x, w, n):
        def g(x, w):
            return f(x, w, n)

        dx, dw = _direction(pnp, x), _direction(pnp, w)
        match step:
            case "jvp":
                return plait.jvp(g, (x, w), (dx, dw))[1]
            case "linearize":
                return plait.linearize(g, x, w)[1](dx, dw)
            case "jacfwd":
                return tuple(
                    y.sum(-1)
                    for y in plait.jacfwd(lambda t: g(x + t[0] * dx, w + t[1] * dw))(pnp.zeros(2))
                )
            case "grad":
                return plait.grad(lambda x, w: _score(pnp, g(x, w)), (0, 1))(x, w)
            case "vjp":
                outputs, pullback = plait.vjp(g, x, w)
                return pullback(tuple(pattern(pnp, y.shape) for y in outputs))
        scores = lambda x, w: pnp.stack([_score(pnp, [y]) for y in g(x, w)])  # noqa: E731
        return tuple(rows.sum(0) for rows in plait.jacrev(scores, (0, 1))(x, w))

    match step:
        case ("vmap", _, axes):
            return plait.vmap(f, axes)
        case ("map", lanes, axes):
            return lambda *xs: plait.lax.map(lambda i: f(*_lane(xs, axes, i)), pnp.arange(lanes))
        case "jit":
            return jit(f)
        case "jit with dynamic axes":
            names = [tuple(f"n{n}" if n != 1 else None for n in x.shape) for x in arguments]
            return jit(f, dynamic_axes=dict(enumerate(names)))
        case "checkpoint":
            return plait.checkpoint(f)
    return derivative


def _outcome(f, arguments):
    """The results of `f`, and its effects."""
    TALLIES.clear()
    return [np.asarray(y) for y in f(*arguments)], Counter(TALLIES)


def _in_plait(f):
    return lambda *arguments: f(*map(pnp.asarray, arguments))


def _agree(actual, expected, tolerance, scale=0.0):
    return all(
        a.shape == np.shape(e)
        and np.all(abs(a - e) <= tolerance * (1 + scale + np.max(abs(e), initial=0)))
        for a, e in zip(actual, expected, strict=True)
    )


def _differences(f, arguments, phase, step):
    x, w, n = arguments
    dx, dw = _direction(np, x, phase), _direction(np, w, phase)
    ahead, behind = (_outcome(f, (x + h * dx, w + h * dw, n))[0] for h in (step, -step))
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def _paired(gradients, arguments, phase):
    pairs = zip(gradients, arguments[:2], strict=True)
    return [np.asarray(sum(np.sum(g * _direction(np, x, phase)) for g, x in pairs))]


def _check_level(below, step, arguments, found):
    """`found` is the outcome of `step` of the function `below`."""
    results, effects = found
    if isinstance(step, tuple):
        lanes = [_outcome(below, _lane(arguments, step[2], i)) for i in range(step[1])]
        expected = [np.stack(ys) for ys in zip(*(ys for ys, _ in lanes), strict=True)]
        expected_effects = sum((counts for _, counts in lanes), Counter())
    else:
        expected, expected_effects = _outcome(below, arguments)
    assert effects == expected_effects, f"the effects of {step} differ"
    scale = max(np.max(abs(y), initial=0) for y in expected)
    if step in FORWARD:
        slopes = (_differences(below, arguments, 0.0, h) for h in STEPS)
        assert any(_agree(results, s, TRUNCATION, scale) for s in slopes), f"{step} differs"
    elif step in REVERSE:
        for phase in (0.0, 2.0):
            paired = _paired(results, arguments, phase)
            slopes = ([_score(np, _differences(below, arguments, phase, h))] for h in STEPS)
            assert any(_agree(paired, s, TRUNCATION, scale) for s in slopes), f"{step} differs"
    else:
        assert _agree(results, expected, ROUNDING), f"{step} differs"


def _check_adjoint_identity(below, arguments, gradients):
    slopes = _outcome(jit(transformed(below, "jvp", arguments)), arguments)[0]
    scale = max(np.max(abs(y), initial=0) for y in slopes)
    paired = _paired(gradients, arguments, 0.0)
    assert _agree(paired, [_score(np, slopes)], ROUNDING, scale), "the adjoint identity fails"


def _spread(arguments, step, rng):
    """Arguments for the lanes of a map."""

    def varied(x):
        return rng.integers(0, 5, x.shape) if x.dtype.kind == "i" else rng.uniform(-1, 1, x.shape)

    return [
        x if axis is None else np.stack([x, *(varied(x) for _ in range(step[1] - 1))], axis)
        for x, axis in zip(arguments, step[2], strict=True)
    ]


def _check_similar_calls(source, arguments, rng):
    """Calls of one compiled function that differ in one thing each, which a cache could miss."""
    f, oracle = define(source, IN_PLAIT), define(source, IN_NUMPY)
    compiled = jit(lambda named: f(*reversed(named.values())))  # A dict arrives sorted.
    x, w, n = arguments
    for named in (
        {"x": x, "w": w, "n": n},
        {"n": n, "w": w, "x": x},
        {"x": np.array(x, order="F"), "w": w, "n": n},
        {"x": x, "w": rng.uniform(-1, 1, w.shape), "n": n},
        {"x": x, "w": w, "n": int(n + 1) % 5},
    ):
        given = [named[name] for name in "xwn"]
        _check_level(oracle, "a similar call", given, _outcome(compiled, [named]))


def check(case):
    """Raise if plait gets `case` wrong."""
    with budget_of(case.budget):
        _check_levels(case)


def _check_levels(case):
    rng = np.random.default_rng(case.seed)
    arguments = [*(rng.uniform(-1, 1, shape) for shape in case.shapes), rng.integers(0, 5, ())]
    f, narrow = define(case.source, IN_PLAIT), define(case.source, IN_PLAIT, np.float32)
    below = jit(f)
    _check_level(
        define(case.source, IN_NUMPY), "the function", arguments, _outcome(below, arguments)
    )
    if case.seed % SIMILAR_CALLS_EVERY == 0:
        _check_similar_calls(case.source, arguments, rng)
    for level, step in enumerate(case.stack, 1):
        arguments = _spread(arguments, step, rng) if isinstance(step, tuple) else arguments
        inner = f
        f, narrow = (transformed(g, step, arguments) for g in (f, narrow))
        # Only the top level runs as it is. The others are called often, so they are compiled.
        current = _in_plait(f) if level == len(case.stack) else jit(f)
        found = _outcome(current, arguments)
        _check_level(below, step, arguments, found)
        if step in REVERSE and not set(REVERSE) & set(case.stack[: level - 1]):
            _check_adjoint_identity(inner, arguments, found[0])
        below = current
    if "single" in case.source:
        rounded = _outcome(_in_plait(narrow), arguments)[0]
        assert _agree(rounded, found[0], SINGLE_ROUNDING), "single precision differs"
