"""Reports on compiled programs, for tests of their structure."""

from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp


def explained(function, *args, **options):
    compiled = plait.jit(function, **options)
    with plait.disable_jit():
        expected = function(*plait.tree.map(pnp.asarray, args))
    for got, wanted in zip(*map(plait.tree.leaves, (compiled(*args), expected)), strict=True):
        assert_allclose(got, wanted, rtol=1e-9, atol=1e-9)
    report = plait.explain(compiled)(*args)
    assert report.callbacks == []
    return report


def inside_loops(report, kind):
    return [step.description for step in report.steps if step.kind == kind and step.depth]
