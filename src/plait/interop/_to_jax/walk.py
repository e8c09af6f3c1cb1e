"""A walk over a simplified program that does in JAX what each equation says."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from plait.engine.base.errors import UnsupportedError
from plait.engine.base.state import blaming, using
from plait.engine.compiler.passes.simplify import simplify
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive
from plait.engine.core.traces import EAGER, stage
from plait.engine.ir import INDEX, ArrayType, Atom, Dim, Equation, Program, Size, Var, substitute
from plait.engine.ir.caching import cached_property
from plait.interop._to_jax import arrays, elementwise, linalg  # noqa: F401  (They hold the rules.)
from plait.interop._to_jax.rules import CHECKS, TRANSLATIONS, rule_for

_KEEP_IT_NATIVE = "as_jax runs any plait function, on the CPU."


def _run_time_size(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"to_jax cannot translate {name}, as the size of its result is known only at run time.",
        "Use numpy.where in place of a mask, and for reverse mode a loop of static length. "
        + _KEEP_IT_NATIVE,
    )


def _may_not_end(program: Program) -> bool:
    loops = (e.operation for e in program.walk() if isinstance(e.operation, Loop))
    return any(not isinstance(loop.length, int) for loop in loops)


def _can_run_in_lockstep(body: Program) -> bool:
    """Under `jax.vmap` each example takes every branch, even one that would never end."""
    conds = (e.operation for e in body.walk() if isinstance(e.operation, Cond))
    return not (body.has_effects or any(_may_not_end(b) for cond in conds for b in cond.branches))


class _Walk:
    """Values are JAX's, or NumPy's while they are constant. `passed` is whether all checks held."""

    def __init__(self, program: Program, operands: Sequence[Any]) -> None:
        self.values: dict[Var, Any] = dict(zip(program.inputs, operands, strict=True))
        self.passed: Any = True
        for equation in program.equations:
            with blaming(equation.source):
                self._step(equation)
        self.outputs = list(map(self._read, program.outputs))

    def _read(self, atom: Atom) -> Any:
        return self.values[atom] if isinstance(atom, Var) else atom.value

    def _size(self, var: Var) -> Any:
        value = self.values[var]
        return int(value) if isinstance(value, np.ndarray) else value

    def _note(self, passed: Any) -> None:
        if passed is not True:
            self.passed = passed if self.passed is True else self.passed & passed

    def _static_type(self, var: Var, name: str) -> ArrayType:
        shape = [substitute(dim, self._size) for dim in var.type.shape]
        if not all(isinstance(dim, int) for dim in shape):
            raise _run_time_size(name)
        return var.type.with_shape(shape)

    def _step(self, equation: Equation) -> None:
        primitive = equation.operation.substitute(self._size)
        operands = list(map(self._read, equation.operands))
        if isinstance(primitive, Loop):
            results = self._loop(primitive, operands)
        elif isinstance(primitive, Cond):
            results = self._branch(primitive, *operands)
        else:
            types = [self._static_type(var, primitive.name) for var in equation.results]
            results = self._first_order(primitive, operands, types)
        self.values.update(zip(equation.results, results, strict=True))
        # A size that a loop or a branch yields has turned out to be static.
        sizes: dict[Dim, Var] = {Size.of(var): var for var in equation.results}
        for var, value in zip(equation.results, results, strict=True):
            for dim, extent in zip(var.type.shape, value.shape, strict=True):
                if dim in sizes:
                    self.values[sizes[dim]] = np.array(extent, INDEX)

    def _first_order(self, primitive: Any, operands: list[Any], types: Any) -> list[Any]:
        if type(primitive).__module__.startswith("plait.quantum"):
            importlib.import_module("plait.interop._to_jax.circuits")
        translate = rule_for(TRANSLATIONS, primitive)
        if translate is None and type(primitive).expand is not Primitive.expand:
            return self._expanded(
                lambda *arrays: pytrees.flatten(primitive.expand(*arrays))[0], operands
            )
        if check := rule_for(CHECKS, primitive):
            self._note(jnp.all(check(primitive, *operands)))
        if translate and all(type.size == 0 for type in types):
            return [np.zeros(type.shape, type.dtype) for type in types]
        results = translate(primitive, *operands) if translate else NotImplemented
        if results is NotImplemented:
            raise UnsupportedError(f"to_jax cannot translate {primitive.name}.", _KEEP_IT_NATIVE)
        results = results if primitive.multiple_results else [results]
        return [
            x if x.dtype == type.dtype else x.astype(type.dtype)
            for x, type in zip(results, types, strict=True)
        ]

    def _expanded(self, function: Callable[..., Sequence[Array]], operands: Any) -> list[Any]:
        with using(EAGER):
            types = [ArrayType(x.shape, np.dtype(x.dtype)) for x in operands]
            program = stage(function, types, embed=True)[0]
        inner = _Walk(simplify(program), operands)
        self._note(inner.passed)
        return inner.outputs

    def _branch(self, cond: Cond, index: Any, *operands: Any) -> list[Any]:
        shapes = set()

        def taking(branch: Program) -> Callable[[], Any]:
            def take() -> Any:
                inner = _Walk(branch, operands)
                shapes.add(tuple(x.shape for x in inner.outputs))
                if len(shapes) > 1:
                    raise _run_time_size(cond.name)
                return inner.outputs, inner.passed

            return take

        outputs, passed = lax.switch(index, list(map(taking, cond.branches)))
        self._note(passed if cond.can_fail else True)
        return outputs

    def _loop(self, loop: Loop, operands: Sequence[Any]) -> list[Any]:
        if loop.sized:
            raise _run_time_size("a loop whose carry changes its size")
        captured, carries, rows = loop.operand_parts(operands)

        def step(state: Any, position: Any) -> Any:
            (current, passed), (index, row) = state, position
            inner = _Walk(loop.body, [*captured, index, *current, *row])
            following, stacked, joined = loop.output_parts(inner.outputs)
            return (following, jnp.logical_and(passed, inner.passed)), (stacked, joined)

        # After a failed check the operands mean nothing, so a loop on them might never end.
        start = (carries, jnp.asarray(self.passed))
        if isinstance(loop.length, int):
            sizes, ((carries, passed), (stacked, joined)) = [], _scan(loop, step, start, rows)
        elif len(loop.body.outputs) == loop.carried:
            steps, (carries, passed) = _repeat(loop, step, start, rows)
            sizes, stacked, joined = [steps] * (loop.length is None), [], []
        else:
            raise _run_time_size("a loop that keeps a value from each step")
        self._note(passed if loop.can_fail else True)
        joined = [lax.collapse(x[::-1] if loop.reverse else x, 0, 2) for x in joined]
        return [*sizes, *(np.array(len(x), INDEX) for x in joined), *carries, *stacked, *joined]


def _scan(loop: Loop, step: Any, start: Any, rows: Sequence[Any]) -> Any:
    positions = jnp.arange(loop.length), rows
    if loop.carried or not _can_run_in_lockstep(loop.body):
        return lax.scan(step, start, positions, reverse=loop.reverse)
    (_, passed), outputs = jax.vmap(step, (None, 0))(start, positions)
    return ([], passed.all()), outputs


def _repeat(loop: Any, step: Any, start: Any, rows: Sequence[Any]) -> Any:
    """A loop whose number of steps is known only at run time."""

    def goes_on(counted: Any) -> Any:
        steps, (carries, passed) = counted
        return passed & (carries[0] if loop.length is None else steps < loop.length)

    def advance(counted: Any) -> Any:
        steps, state = counted
        index = loop.length - 1 - steps if loop.reverse else steps
        return steps + 1, step(state, (index, [jnp.asarray(x)[index] for x in rows]))[0]

    return lax.while_loop(goes_on, advance, (np.array(0, INDEX), start))


class Translation:
    """From a program's inputs to its outputs, and whether its checks held. It needs 64 bits."""

    def __init__(self, program: Program) -> None:
        def translated(*operands: Any) -> list[Any]:
            walk = _Walk(simplify(program), operands)
            self.has_checks = walk.passed is not True
            return [walk.passed, *walk.outputs]

        examples = [jax.ShapeDtypeStruct(x.type.shape, x.type.dtype) for x in program.inputs]
        with jax.enable_x64(True):
            self.jaxpr = jax.make_jaxpr(translated)(*examples)

    def __call__(self, *operands: Any) -> tuple[list[Any], Any]:
        passed, *outputs = jaxpr_as_fun(self.jaxpr)(*operands)
        return outputs, passed if self.has_checks else True

    @cached_property
    def compiled(self) -> Any:
        return jax.jit(self.__call__)


def translation(program: Program) -> Translation:
    if Translation not in program.derived:
        program.derived[Translation] = Translation(program)
    return program.derived[Translation]
