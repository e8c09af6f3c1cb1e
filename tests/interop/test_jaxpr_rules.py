"""Each rule for JAX's primitives, with XLA as the oracle."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.interpreters import mlir

import plait
from plait.engine import tuning
from plait.interop._jaxprs.rules import RULES
from tests.child import in_child
from tests.interop.jax_programs import PROGRAMS, rng

MANUAL = Path(__file__).parents[2] / "docs" / "jax-programs.md"


def plain(x):
    is_key = jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(x) if is_key else x)


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.setattr(tuning, "LONGEST_TRIVIAL_JAXPR", -1)

    def compare(function, *arguments, tolerance=2e-5):
        wanted = jax.tree.leaves_with_path(jax.jit(function)(*arguments))
        with plait.interop.enable() as log:
            found = jax.tree.leaves(jax.jit(function)(*arguments))
        assert not log.left_to_xla
        assert log.compiled
        for ours, (path, theirs) in zip(found, wanted, strict=True):
            assert jax.typeof(ours) == jax.typeof(theirs)
            ours, theirs, place = plain(ours), plain(theirs), jax.tree_util.keystr(path)
            if jnp.issubdtype(theirs.dtype, jnp.inexact):
                scale = np.abs(theirs[np.isfinite(theirs)]).clip(max=10).max(initial=0)
                ours, theirs = (x.astype(np.result_type(x, np.float32)) for x in (ours, theirs))
                np.testing.assert_allclose(
                    ours, theirs, tolerance, tolerance * scale, err_msg=place
                )
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=place)

    return compare


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_xlas(name, compare):
    function, arguments = PROGRAMS[name]
    compare(function, *arguments)


@pytest.mark.parametrize("name", ["functions_of_integers", "random_bits", "random_draws"])
def test_results_are_xlas_in_64_bits(name, compare, x64):
    function, arguments = PROGRAMS[name]
    compare(function, *(x.astype(f"{x.dtype.kind}8") for x in arguments), tolerance=1e-9)


def test_the_high_half_of_a_64_bit_product(compare, x64):
    x, y = rng.integers(-(2**63), 2**63, (2, 50))
    compare(lambda x, y: [lax.mulhi(x.astype(t), y.astype(t)) for t in ("i8", "u8")], x, y)


def test_the_older_way_to_draw_bits(compare):
    with jax.threefry_partitionable(False):
        compare(*(lambda f, arguments: (f, *arguments))(*PROGRAMS["random_bits"]))


def random_slices(rng):
    """An operand, its indices, the dimension numbers and the sizes of a general gather."""
    shape = rng.choice([1, 3, 5, 14], rng.integers(1, 4))
    roles = rng.choice(["batch", "collapsed", "window", "window"], len(shape))
    sizes = [
        rng.choice([1, n, (n + 1) // 2]) if r == "window" else 1
        for r, n in zip(roles, shape, strict=True)
    ]
    batch, collapsed = (tuple(np.flatnonzero(roles == r).tolist()) for r in ("batch", "collapsed"))
    indexed = [int(a) for a in rng.permutation(len(shape)) if a not in batch and rng.random() < 0.7]
    # XLA makes only one of several updates that have no index at all.
    outer = [*shape[list(batch)], *rng.choice([1, 1, 2, 15], rng.integers(0, 2) * bool(indexed))]
    order = rng.permutation(len(outer))
    indices = rng.integers(-1, 6, (*np.array(outer, int)[order], len(indexed))).astype(np.int32)
    count = sum(roles == "window")
    offsets = tuple(np.sort(rng.permutation(count + len(outer))[:count]).tolist())
    places = tuple(np.argsort(order)[: len(batch)].tolist())
    return (
        rng.normal(size=shape).astype(np.float32),
        indices,
        (offsets, collapsed, tuple(indexed), batch, places),
        sizes,
    )


@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_general_gathers_and_scatters(mode, compare):
    generator = np.random.default_rng(len(mode))
    cases = [random_slices(generator) for _ in range(25)]

    def run(operands):
        results = []
        for (x, indices), (_, _, numbers, sizes) in zip(operands, cases, strict=True):
            parts = lax.gather(
                x,
                indices,
                lax.GatherDimensionNumbers(*numbers),
                tuple(map(int, sizes)),
                mode=mode,
                fill_value=7,
            )
            scatters = (
                (lax.scatter_add, parts),
                (lax.scatter_min, -parts),
                (lax.scatter, 0 * parts + 1),
            )
            results += [
                parts,
                *(
                    f(x, indices, new, lax.ScatterDimensionNumbers(*numbers), mode=mode)
                    for f, new in scatters
                ),
            ]
        return results

    compare(run, [case[:2] for case in cases])


@in_child  # Libraries that other tests import have primitives too.
def test_every_primitive_has_a_rule_or_is_listed():
    table = MANUAL.read_text().split("## What stays with XLA")[1].split("\n## ")[0]
    listed = [re.compile(name.replace("*", ".*")) for name in re.findall(r"`([\w*-]+)`", table)]
    lowerings = mlir._lowerings | mlir._platform_specific_lowerings["cpu"]
    own = {p.name: e.rule for p, e in lowerings.items() if not p.name.startswith("plait")}
    by_python = {name for name, f in own.items() if "lower_fun" in getattr(f, "__qualname__", "")}
    lacking = own.keys() - RULES.keys() - by_python - {"ragged_dot_general", "random_gamma_grad"}
    assert not sorted(name for name in lacking if not any(x.fullmatch(name) for x in listed))
