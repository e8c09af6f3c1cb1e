"""A harness for table-driven tests of array functions.

    TABLE = [
        Entry("cumsum", case(real(3, 4), axis=1), case(whole(5)), edge(real(0))),
        Entry("relu", case(real(5)), reference=lambda x: np.maximum(x, 0)),
    ]

    @pytest.mark.parametrize("entry", TABLE, ids=str)
    def test_function(entry):
        entry.check(pnp, np)

    def test_every_function_has_an_entry():
        assert_covered(pnp.__all__, TABLE)

NumPy arrays among a case's arguments are traced, in lists, tuples and keywords too; all else is
static, and `Fixed(array)` makes an array so. Each case is compared with the reference in value,
shape and dtype: eagerly, compiled, with run-time sizes and under `vmap`. Its `jvp` is compared with
differences of the reference, its `vjp` with the `jvp`, and its second derivative with differences
of the first. All of an entry's cases share one compilation. Smooth cases also run eagerly in
float16 and bfloat16.
"""

import operator
import warnings
import zlib
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
import optree

import plait

STEP = 1e-6
HALVES = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
_WIDER_THAN_HALF = "histogram", "irfft", "hfft"  # These give float32 for 16-bit arguments.
_rng = np.random.default_rng(0)


def seed(name):
    """Restart the sample values, so that a table's do not depend on the tables loaded before."""
    global _rng
    _rng = np.random.default_rng(zlib.crc32(name.encode()))


def real(*shape, low=-2.0, high=2.0, dtype=np.float64):
    return np.asarray(_rng.uniform(low, high, shape), dtype)


def positive(*shape, dtype=np.float64):
    return real(*shape, low=0.3, high=3.0, dtype=dtype)


def cplx(*shape, dtype=np.complex128):
    return np.asarray(real(*shape) + 1j * real(*shape), dtype)


def whole(*shape, low=-9, high=9, dtype=np.int64):
    """Integers from `low` to `high`, both included."""
    return np.asarray(_rng.integers(low, high, shape, endpoint=True), dtype)


def truth(*shape):
    return np.asarray(_rng.random(shape) < 0.5)


@dataclass
class Fixed:
    """An argument that is passed as it is, although it holds arrays."""

    value: object


class Case:
    def __init__(self, args, kwargs, smooth, batches=True):
        self._leaves, self._structure = optree.tree_flatten((args, kwargs))
        self.arrays = [x for x in self._leaves if isinstance(x, np.ndarray)]
        # Single precision is too coarse for differences.
        self.varied = [k for k, x in enumerate(self.arrays) if smooth and x.dtype.char in "dD"]
        self.smooth, self.batches = smooth, batches

    def call(self, function, arrays):
        """The leaves of the result, with `arrays` in place of the case's own."""
        supply = iter(arrays)
        leaves = [
            next(supply) if isinstance(x, np.ndarray) else x.value if isinstance(x, Fixed) else x
            for x in self._leaves
        ]
        args, kwargs = self._structure.unflatten(leaves)
        return optree.tree_leaves(function(*args, **kwargs))

    def inexact_results(self, function, arrays, *varied):
        """`call` as a function from the varied arguments to the inexact results."""
        changed = dict(zip(self.varied, varied, strict=True))
        results = self.call(function, [changed.get(k, x) for k, x in enumerate(arrays)])
        return [y for y in results if np.dtype(getattr(y, "dtype", type(y))).kind in "fc"]

    def other_lane(self):
        return [
            np.asarray(x * (63 / 64), x.dtype) if self.smooth and x.dtype.kind in "fc" else x
            for x in self.arrays
        ]


def case(*args, **kwargs):
    """Arguments near which the function is smooth."""
    return Case(args, kwargs, smooth=True)


def edge(*args, **kwargs):
    """Arguments at which only values are checked: ties, jumps, infinities, NaN."""
    return Case(args, kwargs, smooth=False)


def ragged(*args, **kwargs):
    """As `edge`, for arguments whose values decide the result's shape, which rules out `vmap`."""
    return Case(args, kwargs, smooth=False, batches=False)


def _like(arrays, number):
    rng = np.random.default_rng(number)
    draws = [rng.normal(size=(2, *np.shape(x))) for x in arrays]
    return [
        np.asarray(d[0] + 1j * d[1] if np.iscomplexobj(x) else d[0], np.asarray(x).dtype)
        for x, d in zip(arrays, draws, strict=True)
    ]


def _differences(function, point, direction):
    ahead, behind = (
        function(*[np.asarray(x + step * d) for x, d in zip(point, direction, strict=True)])
        for step in (STEP, -STEP)
    )
    return [
        (np.asarray(a) - np.asarray(b)) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)
    ]


def _pairing(left, right):
    return sum(np.sum(np.asarray(a) * np.asarray(b)).real for a, b in zip(left, right, strict=True))


def _quietly(function):
    def quiet(*args, **kwargs):
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return function(*args, **kwargs)

    return quiet


class Entry:
    """A function's name, which may have dots, and its cases.

    Args:
        reference: What it must agree with. By default the function of that name in the oracle.
        through: `through(f, *args)` is tested instead of `f(*args)`, for both functions.
        tolerance: Relative and absolute, in double precision. Single precision gets 2e-5 or more.
        slope_tolerance: The same for derivatives.
        same_dtype: If false, only the kind of dtype must agree.
        order: How many derivatives to check: 0, 1 or 2.
        run_time_sizes: Whether to try it with every size but 1 known only at run time.
        vmap: Whether to try it under `vmap`.
        traced: If false, it only runs eagerly, and its results may be any Python values.
    """

    def __init__(
        self,
        name,
        *cases,
        reference=None,
        through=None,
        tolerance=1e-12,
        slope_tolerance=1e-6,
        same_dtype=True,
        order=2,
        run_time_sizes=True,
        vmap=True,
        traced=True,
    ):
        assert cases, f"{name} has no cases"
        self.name, self.cases, self.reference, self.through = name, cases, reference, through
        self.tolerance, self.slope_tolerance = tolerance, slope_tolerance
        self.same_dtype, self.order, self.run_time_sizes = same_dtype, order, run_time_sizes
        self.vmap, self.traced = vmap, traced

    def __str__(self):
        return self.name

    def check(self, module, oracle=None):
        """Compare the function of this name in `module` with its reference."""
        find = operator.attrgetter(self.name)
        function, reference = find(module), self.reference or find(oracle)
        if self.through:
            function, reference = partial(self.through, function), partial(self.through, reference)
        reference = _quietly(reference)
        expected = [c.call(reference, c.arrays) for c in self.cases]
        for number, (c, values) in enumerate(zip(self.cases, expected, strict=True)):
            self._compare(c.call(function, c.arrays), values, f"case {number}, eagerly")
        if not self.traced:
            return
        for number, c in enumerate(self.cases):
            for dtype in HALVES if c.varied else ():
                self._check_half(c, function, reference, dtype, f"case {number}, {dtype}")
        inputs = [self._inputs(c, reference) for c in self.cases]
        for number, outputs in enumerate(self._run_compiled(function, inputs)):
            c, label = self.cases[number], f"case {number}"
            for way in outputs.keys() & {"compiled", "run-time sizes"}:
                self._compare(outputs[way], expected[number], f"{label}, {way}")
            if "vmap" in outputs:
                lanes = zip(expected[number], c.call(reference, c.other_lane()), strict=True)
                self._compare(outputs["vmap"], list(map(np.stack, lanes)), f"{label}, vmap")
            if "jvp" in outputs:
                self._check_derivatives(c, function, reference, inputs[number], outputs, label)

    def _check_half(self, c, function, reference, dtype, label):
        """Errors count against the largest element, since a formula's terms may cancel."""
        given = [x.astype(dtype) if x.dtype == float else x for x in c.arrays]
        expected = c.call(reference, [x.astype(float) if x.dtype == dtype else x for x in given])
        is_real = not any(np.iscomplexobj(x) or x.dtype == np.float32 for x in given)
        label, limit = f"{self.name}, {label}", 4 * float(ml_dtypes.finfo(dtype).eps)
        for got, wanted in zip(c.call(function, given), expected, strict=True):
            got, wanted = np.asarray(got), np.asarray(wanted)
            if got.dtype == dtype:
                wanted = _quietly(wanted.astype)(dtype)
            elif is_real and not self.name.startswith(_WIDER_THAN_HALF):
                assert got.dtype != np.float32, f"{label}: dtype float32"
            got, wanted = got.astype(complex), wanted.astype(complex)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
            np.testing.assert_allclose(got, wanted, limit, limit * scale, err_msg=label)

    def _inputs(self, c, reference):
        inputs = {"arrays": c.arrays}
        if self.vmap and c.batches and c.arrays:
            inputs["lanes"] = list(map(np.stack, zip(c.arrays, c.other_lane(), strict=True)))
        point = [c.arrays[k] for k in c.varied]
        if self.order and point and (results := c.inexact_results(reference, c.arrays, *point)):
            inputs["direction"], inputs["weights"] = _like(point, 1), _like(results, 2)
        return inputs

    def _run_compiled(self, function, inputs):
        sized = [x for c in self.cases for x in c.arrays] if self.run_time_sizes else []
        axes = {
            k: tuple(None if n == 1 else f"n{n}" for n in x.shape)
            for k, x in enumerate(sized, 1)
            if set(x.shape) - {1}
        }

        def everything(inputs, *sized):
            supply = iter(sized)
            outputs = list(map(partial(self._transformed, function), self.cases, inputs))
            for c, found in zip(self.cases, outputs, strict=True):
                if sized and c.arrays:
                    found["run-time sizes"] = c.call(function, [next(supply) for _ in c.arrays])
            return outputs

        return plait.jit(everything, dynamic_axes=axes)(inputs, *sized)

    def _transformed(self, function, c, inputs):
        outputs = {"compiled": c.call(function, inputs["arrays"])}
        if "lanes" in inputs:
            outputs["vmap"] = plait.vmap(partial(c.call, function))(inputs["lanes"])
        if "direction" in inputs:
            smooth = partial(c.inexact_results, function, inputs["arrays"])
            point, direction = [inputs["arrays"][k] for k in c.varied], inputs["direction"]
            outputs["jvp"] = _slopes(smooth, direction, *point)
            results, pullback = plait.vjp(smooth, *point)
            weights = [w.astype(y.dtype) for w, y in zip(inputs["weights"], results, strict=True)]
            outputs["vjp"] = pullback(weights)
            if self.order > 1:
                outputs["second"] = _slopes(partial(_slopes, smooth, direction), direction, *point)
        return outputs

    def _check_derivatives(self, c, function, reference, inputs, outputs, label):
        point, direction = [c.arrays[k] for k in c.varied], inputs["direction"]
        close = partial(self._compare, tolerance=self.slope_tolerance, dtypes=False)
        expected = _differences(partial(c.inexact_results, reference, c.arrays), point, direction)
        close(outputs["jvp"], expected, f"{label}, jvp")
        forward = _pairing(outputs["jvp"], inputs["weights"])
        close([_pairing(outputs["vjp"], direction)], [forward], f"{label}, vjp")
        if "second" in outputs:
            slopes = partial(_slopes, partial(c.inexact_results, function, c.arrays), direction)
            close(outputs["second"], _differences(slopes, point, direction), f"{label}, second")

    def _compare(self, actual, expected, label, tolerance=None, dtypes=True):
        label = f"{self.name}, {label}"
        assert len(actual) == len(expected), f"{label}: {len(actual)} results, not {len(expected)}"
        for got, wanted in zip(actual, expected, strict=True):
            if not self.traced and not isinstance(got, plait.Array):
                assert np.all(got == wanted), f"{label}: {got!r} is not {wanted!r}"
                continue
            got, wanted = np.asarray(got), np.asarray(wanted)
            assert got.shape == wanted.shape, f"{label}: shape {got.shape}, not {wanted.shape}"
            if dtypes:
                a, b = (x.dtype if self.same_dtype else x.dtype.kind for x in (got, wanted))
                assert a == b, f"{label}: dtype {got.dtype}, not {wanted.dtype}"
            if wanted.dtype.kind not in "fc":
                np.testing.assert_array_equal(got, wanted, label)
                continue
            limit = self.tolerance if tolerance is None else tolerance
            limit = max(limit, 2e-5) if got.dtype.char in "fF" else limit
            np.testing.assert_allclose(got, wanted, limit, limit, err_msg=label)


def each(names, *cases, **options):
    """The same entry for each of the `names`, which spaces separate."""
    return [Entry(name, *cases, **options) for name in names.split()]


def _slopes(function, direction, *point):
    return plait.jvp(function, tuple(point), tuple(direction))[1]


def assert_covered(names, table, exempt=()):
    """Each of `names` has an entry, or is `exempt` because another test covers it."""
    covered = {entry.name.split(".")[0] for entry in table} | {entry.name for entry in table}
    missing = sorted(set(names) - covered - set(exempt))
    assert not missing, f"no entry for {', '.join(missing)}"
