"""A repeated call skips the general path, but never mistakes another signature for its own."""

import collections
import dataclasses

import numpy as np
import pytest

import plait
from plait.api.jitting.jit import Jitted

Point = collections.namedtuple("Point", "x y")


@plait.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    value: float
    factor: int = dataclasses.field(metadata={"static": True})


@pytest.fixture
def general_calls(monkeypatch):
    calls, prepare = [], Jitted.prepare
    monkeypatch.setattr(Jitted, "prepare", lambda *args: calls.append(1) or prepare(*args))
    return calls


def test_similar_trees_are_told_apart(general_calls):
    describe = plait.jit(
        lambda tree: (plait.tree.map(abs, tree), len(str(plait.tree.structure(tree))))
    )
    one = np.ones(2)
    trees = [(one, 2), [one, 2], Point(one, 2), (one, 2.0), (one, None), (one, (2,)), (one,), one]
    trees += [{"a": one}, {"b": one}, {"a'\n": one}, Scaled(one, 2), Scaled(one, 30), np.ones(3)]
    for tree in trees * 2:
        copy, length = describe(tree)
        assert plait.tree.structure(copy) == plait.tree.structure(tree)
        assert length == len(str(plait.tree.structure(tree)))
    assert len(general_calls) == len(trees)


def test_static_and_keyword_arguments_are_told_apart(general_calls):
    function = plait.jit(lambda x, mode, y=0.0: x * len(repr(mode)) + y, static_argnames="mode")
    for _ in range(2):
        assert [function(1.0, mode) for mode in (1, 1.0, True, -0.0, 0.0)] == [1, 3, 4, 4, 3]
        assert function(1.0, mode=1) == 1
        assert function(y=5.0, mode=1, x=2.0) == 7
    assert len(general_calls) == 7
    with pytest.raises(ValueError, match="hashable"):
        function(1.0, np.ones(2))


def test_run_time_sizes_need_no_general_call(general_calls):
    function = plait.jit(lambda x, y: (x + y, x[x > 0]), dynamic_axes={0: ("n",), 1: ("n",)})
    for n in (3, 50, 0, 7):
        total, positive = function(np.arange(n), np.ones(n))
        assert (total.tolist(), positive.tolist()) == ([*range(1, n + 1)], [*range(1, n)])
    assert len(general_calls) == 1
    with pytest.raises(plait.ShapeError, match="size 3 in one place and 4"):
        function(np.arange(3), np.ones(4))
