"""The walk over a PyTensor graph that records it as a plait program."""

from __future__ import annotations

import operator
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import ScalarOp
from pytensor.tensor.elemwise import Elemwise

from plait.engine.base.errors import PlaitError, UnsupportedError
from plait.engine.base.state import blaming, state
from plait.engine.control.cond import Branches
from plait.engine.core.array import Array, as_array
from plait.engine.core.sizes import conform
from plait.engine.ir import BOOL, INDEX, Size, Source
from plait.engine.ir.kinds import is_integer, kind_of
from plait.engine.primitives.conversions import converted
from plait.pytensor._host import Objects, perform
from plait.pytensor._rules import Site, host_name, rule_for
from plait.pytensor._values import cast, constant, declared_shape, is_array, is_scalar

Values = MutableMapping[Any, Any]


class Translation:
    """What the graphs of one function share.

    Attributes:
        inner_graph: Gives the rewritten body of an Op that has one.
        fallbacks: For each Op that runs through `perform`, by name, the reason.
        stretches: Whether Ops broadcast a run-time size of 1 where NumPy does.
        has_assumed: Whether, without `stretches`, it took such a size for something other than 1.
    """

    def __init__(self, inner_graph: Callable[[Any], Any], stretches: bool = False) -> None:
        self.stretches, self.has_assumed = stretches, False
        self.inner_graph = cache(inner_graph)
        self.objects = Objects()
        self.fallbacks: dict[str, str] = {}

    def graph(self, inputs: Sequence[Any], outputs: Sequence[Any], values: Sequence[Any]) -> list:
        """The values of `outputs`, when `inputs` have `values`."""
        return _Walk(self, inputs, outputs).evaluate(
            outputs, dict(zip(inputs, values, strict=True))
        )

    def constant(self, variable: Any) -> Any:
        data = variable.data
        if is_array(variable):
            return constant(data, variable.type.dtype)
        if isinstance(data, slice):
            bounds = (data.start, data.stop, data.step)
            return slice(*(x if x is None else constant(x, INDEX) for x in bounds))
        return None if data is None else self.objects.constant(data)

    def by_rule(self, node: Any, inputs: Sequence[Any], op: Any = None) -> list[Any]:
        """The outputs of `node`, as the rule for its Op, or for `op`, gives them."""
        op = op or node.op
        rule = rule_for(op)
        if rule is None:
            raise UnsupportedError(f"there is no translation of {type(op).__name__}.")
        if not rule.takes_handles:
            given = [x for x, value in zip(node.inputs, inputs, strict=True) if _is_held(value)]
            if foreign := [x for x in (*given, *node.outputs) if not is_array(x)]:
                raise UnsupportedError(f"there are no arrays of the type {foreign[0].type}.")
        site = Site(op, node, self, _widened(op, node.inputs, inputs))
        results = rule.function(site, *inputs)
        results = results if isinstance(results, list | tuple) else [results]

        def typed(variable: Any, x: Array) -> Array:
            declared = np.dtype(variable.type.dtype)
            # An integer has become real, a real number complex, or a count wider.
            is_wider = kind_of(x.dtype) != kind_of(declared) or is_integer(x.dtype)
            stays = (rule.widens and is_wider) or x.dtype == site.widened.get(declared, declared)
            return cast(x, x.dtype if stays else declared)

        return [
            typed(variable, as_array(value)) if is_array(variable) else value
            for variable, value in zip(node.outputs, results, strict=True)
        ]

    def apply(self, node: Any, inputs: Sequence[Any]) -> list[Any]:
        earlier = len(self.fallbacks)
        try:
            return list(map(_sharpened, node.outputs, self.by_rule(node, inputs)))
        except PlaitError as error:
            if is_scalar(node.outputs[0]) and any(getattr(x, "ndim", 0) for x in inputs):
                raise  # It is part of an Elemwise, which must fall back whole.
            # An error that is the graph's own fault is raised by `perform`, if it ever runs.
            for inner in list(self.fallbacks)[earlier:]:
                del self.fallbacks[inner]
            self.fallbacks[str(node.op)] = str(error).splitlines()[0]
            return perform(node, inputs, self.objects)


def _widened(op: Any, variables: Sequence[Any], values: Sequence[Any]) -> dict[np.dtype, np.dtype]:
    """The declared and the actual dtype of values that come from a rule that `widens`."""
    found = {
        np.dtype(variable.type.dtype): value.dtype
        for variable, value in zip(variables, values, strict=True)
        if is_array(variable) and value.dtype != variable.type.dtype
    }
    if isinstance(op, ScalarOp | Elemwise):  # Its truth values really are such, and may be masks.
        found.pop(BOOL, None)
    return found


def _is_held(value: Any) -> bool:
    return value is not None and not isinstance(value, slice)


def _sharpened(variable: Any, value: Any) -> Any:
    """`value`, with static sizes wherever PyTensor knows them."""
    if not is_array(variable) or is_scalar(variable) or not value.type.variables:
        return value
    pairs = zip(declared_shape(variable), value.type.shape, strict=True)
    return conform(value, tuple(n if n is not None and type(d) is Size else d for n, d in pairs))


def _source(node: Any) -> Source:
    """The line that built `node`, if rewrites have not lost it."""
    for stack in getattr(node.outputs[0].tag, "trace", ())[:1]:
        if stack:
            return Source(*stack[-1][:3])
    return state.source or Source("<PyTensor graph>", 0, type(node.op).__name__)


class _Walk:
    """One graph. What only one side of an `IfElse` needs is computed inside that branch."""

    def __init__(self, translation: Translation, inputs: Sequence[Any], outputs: Sequence[Any]):
        self.translation = translation
        self.nodes = list(toposort(outputs, blockers=inputs))
        # For each node, a bit for every node that is sure to run if it does.
        self.certain: dict[Any, int] = {}
        if any(_is_choice(node) for node in self.nodes):
            for position, node in enumerate(self.nodes):
                if _is_choice(node):
                    on_true, on_false = map(self._needs, _sides(node))
                    needs = self._needs(node.inputs[:1]) | (on_true & on_false)
                else:
                    needs = self._needs(node.inputs)
                self.certain[node] = needs | 1 << position

    def _needs(self, variables: Sequence[Any]) -> int:
        return reduce(operator.or_, (self.certain.get(x.owner, 0) for x in variables), 0)

    def _read(self, variable: Any, values: Values) -> Any:
        if variable not in values and isinstance(variable, Constant):
            values[variable] = self.translation.constant(variable)
        return values[variable]

    def evaluate(self, outputs: Sequence[Any], values: Values) -> list[Any]:
        needed = self._needs(outputs) if self.certain else -1
        for position, node in enumerate(self.nodes):
            if needed >> position & 1 and node.outputs[0] not in values:
                with blaming(_source(node)):
                    if _is_choice(node):
                        results = self._choose(node, values)
                    else:
                        inputs = [self._read(x, values) for x in node.inputs]
                        results = self.translation.apply(node, inputs)
                values.update(zip(node.outputs, results, strict=True))
        return [self._read(x, values) for x in outputs]

    def _choose(self, node: Any, values: Values) -> list[Array]:
        index = converted(converted(self._read(node.inputs[0], values), BOOL), INDEX)
        sides = [partial(self.evaluate, side, ChainMap({}, values)) for side in _sides(node)]
        branches = Branches(sides[::-1])
        dtypes = [
            np.promote_types(x.dtype, y.dtype) for x, y in zip(*branches.results, strict=True)
        ]
        results = branches.select(index, lambda xs: list(map(cast, xs, dtypes)))
        return list(map(_sharpened, node.outputs, results))


def _is_choice(node: Any) -> bool:
    return "IfElse" in map(host_name, type(node.op).__mro__)


def _sides(node: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """What an `IfElse` returns if its condition holds, and if not."""
    middle = 1 + len(node.outputs)
    return node.inputs[1:middle], node.inputs[middle:]
