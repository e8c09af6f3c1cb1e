"""Every primitive's samples, through every rule, at static, run-time and zero sizes."""

import importlib
import pkgutil
import re

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
from plait import lax
from plait.engine.core.primitive import Primitive, Sample
from plait.engine.ir.types import SHORT_NAMES
from plait.engine.primitives.reductions import Reduce
from plait.engine.primitives.shapes import Broadcast

DTYPES = {name: dtype for dtype, name in SHORT_NAMES.items()}
# `n`, and whether it is a run-time size. 3 fits in registers; 70 needs loops and a partial vector.
SIZES = [(3, False), (70, False), (0, False), (19, True), (0, True)]
LANES = 3
PACKAGES = ("plait.engine.primitives", "plait.engine.control", "plait.numpy")


def is_concrete(kind):
    """A leaf, or a primitive that is used itself although others refine it, as `Reduce` is."""
    is_public = not kind.__name__.startswith("_")
    return not kind.__subclasses__() or (is_public and "samples" in vars(kind) and kind.samples())


def concrete_primitives():
    for package in PACKAGES:
        for module in pkgutil.walk_packages(
            importlib.import_module(package).__path__, f"{package}."
        ):
            importlib.import_module(module.name)
    found, pending = [], [Primitive]
    while pending:
        children = pending.pop().__subclasses__()
        pending += children
        found += filter(is_concrete, children)
    homes = ("plait.engine.core", *PACKAGES)
    return sorted({kind for kind in found if kind.__module__.startswith(homes)}, key=str)


def lane_sums(x):
    """A sum over lanes, and its derivative inside the `vmap`, which leaves only `Reduce`s."""

    def lane(row):
        total, pullback = plait.vjp(lambda r: lax.psum(r * r, "lanes"), row)
        return total, pullback(row)[0]

    return plait.vmap(lane, axis_name="lanes")(x)


def lane_extremes(x):
    return plait.vmap(lambda row: (lax.pmax(row, 0), lax.pmin(row, 0)), axis_name=0)(x)


def gathered(x):
    return plait.vmap(lambda row: lax.all_gather(row, 0) * row, axis_name=0)(x)


CASES = [
    pytest.param(kind, sample, id=f"{kind.__name__}-{k}")
    for kind in concrete_primitives()
    for k, sample in enumerate(kind.samples())
] + [
    pytest.param(Reduce, Sample(lane_sums, "f64[n,2]"), id="AcrossExamples-0"),
    pytest.param(Reduce, Sample(lane_sums, "c128[3,n]"), id="AcrossExamples-1"),
    pytest.param(Reduce, Sample(lane_extremes, "f64[4,n]"), id="AcrossExamples-2"),
    pytest.param(Broadcast, Sample(gathered, "f64[n,2]"), id="AllExamples-0"),
]


def operand_specs(sample):
    for dtype, dims in re.findall(r"(\w+)\[(.*?)\]", sample.operands):
        yield DTYPES[dtype], dims.split(",") if dims else []


def draw(sample, n, rng):
    operands = []
    for dtype, dims in operand_specs(sample):
        shape = [n if dim == "n" else int(dim) for dim in dims]
        if dtype.kind == "b":
            values = rng.random(shape) < 0.5
        elif dtype.kind in "iu":
            limits = np.iinfo(dtype)
            low, high = max(int(sample.low), limits.min), min(int(sample.high), limits.max)
            values = rng.integers(low, high, shape, dtype, endpoint=True)
        else:
            values = rng.uniform(sample.low, sample.high, shape)
            if dtype.kind == "c":
                values = values + 1j * rng.uniform(sample.low, sample.high, shape)
        operands.append(np.asarray(values, dtype))
    return operands


def as_function(sample):
    def function(*operands):
        results = sample.function(*map(plait.numpy.asarray, operands))
        return list(results) if isinstance(results, tuple | list) else [results]

    return function


def compiled(function, sample, dynamic):
    axes = [tuple(d if d == "n" else None for d in dims) for _, dims in operand_specs(sample)]
    return plait.jit(function, dynamic_axes=dict(enumerate(axes)) if dynamic else None)


def is_single(sample):
    return bool(re.search("f32|c64", sample.operands))


def assert_same(actual, expected, single, slack=1.0):
    assert len(actual) == len(expected)
    for got, wanted in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind in "fc":
            tolerance = slack * (2e-5 if single or wanted.dtype.char in "fF" else 1e-12)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
            assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, wanted)


def test_every_primitive_has_samples():
    lacking = [kind.__name__ for kind in concrete_primitives() if not kind.samples()]
    # The first two exist only inside a vmap, so `CASES` adds them. The last only ever raises.
    assert sorted(lacking) == ["AcrossExamples", "AllExamples", "NoDerivative"]


@pytest.mark.parametrize(("kind", "sample"), CASES)
def test_compiled_code_matches_numpy(kind, sample):
    function, rng = as_function(sample), np.random.default_rng(0)
    program = plait.make_program(function)(*draw(sample, 3, rng))
    assert any(type(equation.operation) is kind for equation in program.walk())
    for n, dynamic in SIZES:
        operands = draw(sample, n, rng)
        assert_same(
            compiled(function, sample, dynamic)(*operands), function(*operands), is_single(sample)
        )


@pytest.mark.parametrize(("kind", "sample"), CASES)
def test_vmap_matches_a_loop(kind, sample):
    function, rng = as_function(sample), np.random.default_rng(1)
    count = len(list(operand_specs(sample)))
    patterns = [[True] * count] + [[k == j for k in range(count)] for j in range(count)][
        : count * (count > 1)
    ]
    for n in (3, 0):
        for mapped in patterns:
            lanes = [draw(sample, n, rng) for _ in range(LANES)]
            lanes = [
                [x if m else y for x, y, m in zip(lane, lanes[0], mapped, strict=True)]
                for lane in lanes
            ]
            operands = [np.stack(xs) if m else xs[0] for *xs, m in zip(*lanes, mapped, strict=True)]
            expected = [
                np.stack(ys) for ys in zip(*(function(*lane) for lane in lanes), strict=True)
            ]
            batched = plait.vmap(function, [0 if m else None for m in mapped])
            assert_same(batched(*operands), expected, is_single(sample))
            if all(mapped):
                axes = {
                    k: ("lanes", *("n" if d == "n" else None for d in dims))
                    for k, (_, dims) in enumerate(operand_specs(sample))
                }
                assert_same(
                    plait.jit(batched, dynamic_axes=axes)(*operands), expected, is_single(sample)
                )


def inexact(values):
    return [x for x in values if x.dtype.kind in "fc"]


def of_inexact(function, operands):
    """`function` of just its inexact operands, giving just its inexact results."""

    def restricted(*values):
        rest = iter(values)
        return inexact(function(*(next(rest) if x.dtype.kind in "fc" else x for x in operands)))

    return restricted


def random_like(values, rng):
    parts = [rng.normal(size=(2, *x.shape)) for x in values]
    return [
        np.asarray(p[0] + 1j * p[1] if x.dtype.kind == "c" else p[0], x.dtype)
        for p, x in zip(parts, values, strict=True)
    ]


def pairing(left, right):
    return sum(np.sum(np.asarray(a) * np.asarray(b)).real for a, b in zip(left, right, strict=True))


@pytest.mark.parametrize(
    ("kind", "sample"), [c for c in CASES if re.search(r"\b[fc]\d", c.values[1].operands)]
)
def test_derivatives_match_differences_and_each_other(kind, sample):
    function, rng, single = as_function(sample), np.random.default_rng(2), is_single(sample)
    for n, dynamic in [(3, False), (0, False), (9, True)]:
        operands = draw(sample, n, rng)
        primals, restricted = inexact(operands), of_inexact(function, operands)
        tangents, weights = random_like(primals, rng), random_like(restricted(*primals), rng)
        slopes = plait.jvp(restricted, primals, tangents)[1]
        if not single and all(x.dtype.char in "dD" for x in slopes):
            step = 1e-6
            ahead, behind = (
                restricted(*(x + s * t for x, t in zip(primals, tangents, strict=True)))
                for s in (step, -step)
            )
            differences = [
                (np.asarray(a) - np.asarray(b)) / (2 * step)
                for a, b in zip(ahead, behind, strict=True)
            ]
            assert_same(slopes, differences, single, slack=1e6)

        def pulled(*values, weights=weights):
            results, pullback = plait.vjp(of_inexact(function, values), *inexact(values))
            return pullback(
                [plait.numpy.asarray(w) + 0 * y for w, y in zip(weights, results, strict=True)]
            )

        narrow = single or any(x.dtype.char in "fF" for x in slopes)
        for backward in (pulled, compiled(pulled, sample, dynamic)):
            scale = 1 + pairing(map(np.abs, weights), map(np.abs, slopes))
            found, wanted = pairing(backward(*operands), tangents), pairing(weights, slopes)
            assert abs(found - wanted) <= scale * (1e-5 if narrow else 1e-11)


def first_real_samples():
    """For each primitive, its first sample with real operands and no complex ones."""
    found = {}
    for kind, sample in (c.values for c in CASES):
        if re.search(r"\bf\d", sample.operands) and not re.search(r"\bc\d", sample.operands):
            found.setdefault(kind.__name__, sample)
    return found


@pytest.mark.parametrize(("name", "sample"), first_real_samples().items())
def test_half_precision_agrees_with_double(name, sample):
    """Each primitive gets one of the two dtypes, as only conversions tell them apart."""
    dtype = np.dtype(np.float16 if len(name) % 2 else ml_dtypes.bfloat16)
    function, rng = as_function(sample), np.random.default_rng(3)
    given = [x.astype(dtype) if x.dtype.kind == "f" else x for x in draw(sample, 5, rng)]

    def values_and_slopes(*operands):
        results, pullback = plait.vjp(lambda *xs: function(*xs), *operands)
        return [*results, *pullback(results)]

    wide = [x.astype(float) if x.dtype == dtype else x for x in given]
    expected = values_and_slopes(*wide)
    for way in (values_and_slopes, plait.jit(values_and_slopes)):
        for got, wanted in zip(
            map(np.asarray, way(*given)), map(np.asarray, expected), strict=True
        ):
            if wanted.dtype.kind in "fc":
                tolerance = 8 * float(ml_dtypes.finfo(dtype).eps)
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
                assert_allclose(got.astype(complex), wanted, tolerance, tolerance * scale)
