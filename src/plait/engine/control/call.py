"""The call of a compiled function.

Each rule makes another compiled function and remembers it, so that transforming a jitted function
eagerly compiles once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from plait.engine.base.caches import Cache, cache_of
from plait.engine.base.config import config
from plait.engine.base.lists import compact, cut, expand, merge, present, separate
from plait.engine.base.state import hooks, state, using
from plait.engine.control.callbacks import PythonCall
from plait.engine.control.nan_search import run_watching_nans
from plait.engine.control.region import Region, SizedAxis, expose_sizes, last
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Linear, Sample, apply
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import INDEX, ArrayType, Dim, Literal, Program, Size, Var
from plait.engine.ir.fingerprint import fingerprint
from plait.engine.transforms.batching import batch_program, mapped_inputs
from plait.engine.transforms.forward import Flat, jvp_program
from plait.engine.transforms.halves import Unzipped, save_all_but_views
from plait.engine.transforms.reverse import is_linear, transpose_program

_CALLS_KEPT = 256
_calls = Cache(_CALLS_KEPT)


def close_call(recording: Recording, outputs: Sequence[Array]) -> tuple[Call, list[Array]]:
    """The call of what `recording` holds, and the captured values that are its first operands."""
    (extended,), sized = expose_sizes([recording], [outputs])
    program, captured = recording.finish(extended)
    return Call(sized, program), captured


class Call(Region):
    program: Program

    @property
    def subprograms(self) -> tuple[Program, ...]:
        return (self.program,)

    def with_programs(self, programs: Sequence[Program], sized: tuple[SizedAxis, ...]) -> Call:
        return Call(sized, programs[0])

    def prune(self, used: Sequence[bool], keep_checks: bool) -> Any:
        key = ("pruned call", tuple(used), keep_checks)
        if key not in self.program.derived:
            self.program.derived[key] = super().prune(used, keep_checks)
        return self.program.derived[key]

    def execute(self, *operands: Array) -> Sequence[Array]:
        if config.disable_jit or state.trace.interprets or not self.program.equations:
            return run(self.program, operands)
        if config.debug_nans:
            return run_watching_nans(self.program, operands)
        return hooks.run_natively(self.program, operands)

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return run(self.program, operands)

    def derived(self, key: Hashable, build: Callable[[Recording], Any]) -> tuple[Any, Any]:
        """A function that runs what `build` records, and whatever else `build` returns."""
        if key not in self.program.derived:
            with using(Recording(EAGER, embed=True)) as recording:
                outputs, extra = build(recording)
                self.program.derived[key] = close_call(recording, outputs)[0], len(outputs), extra
        call, count, extra = self.program.derived[key]
        return lambda *operands: last(count, apply(call, operands)), extra

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        active = present(tangents)

        def build(recording: Recording) -> Any:
            inputs = recording.new_inputs_like(self.program.inputs, {})
            slopes = [recording.new_input(x.type) for x in compress(inputs, active)]
            results, slopes = jvp_program(self.program, inputs, expand(active, slopes))
            return results + compact(slopes), present(slopes)

        joint, nonzero = self.derived(("jvp", *active), build)
        results, slopes = cut(joint(*primals, *compact(tangents)), len(nonzero))
        return results, expand(nonzero, slopes)

    def split(self, trace: Any, operands: Sequence[Array]) -> Sequence[Array]:
        if trace.is_staged:  # The enclosing program decides what is saved.
            with using(trace):
                return run(self.program, operands)
        flags = list(map(trace.is_linear, operands))
        if (key := ("halves", *flags)) not in self.program.derived:
            unzipped = Unzipped(self.program, flags)
            halves = unzipped.divide(unzipped.linear_outputs, save_all_but_views)
            self.program.derived[key] = halves, unzipped.linear_outputs
        halves, linear_outputs = self.program.derived[key]
        known, linear = separate(flags, operands)

        def build(recording: Recording) -> Any:
            return run(halves.known, recording.new_inputs_like(halves.known.inputs, {})), None

        with using(trace.parent):
            outputs = self.derived(("known", *flags), build)[0](*known)
        results, saved = cut(outputs, linear_outputs.count(False))
        slopes = trace.record(Call((), halves.linear), [*known, *saved, *linear])
        return merge(linear_outputs, results, slopes)

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Any]:
        flags, given = is_linear(operands), present(cotangents)
        known_vars, linear_vars = separate(flags, self.program.inputs)

        def build(recording: Recording) -> Any:
            sizes: dict[Var, Dim] = {}
            known = recording.new_inputs_like(known_vars, sizes)
            linear = [Linear(var.type.substitute(sizes.__getitem__)) for var in linear_vars]
            types = [
                x.type.substitute(sizes.__getitem__) for x in compress(self.program.outputs, given)
            ]
            incoming = expand(given, list(map(recording.new_input, types)))
            transpose_program(self.program, merge(flags, known, linear), incoming)
            return compact(x.total for x in linear), present(x.total for x in linear)

        backward, nonzero = self.derived(("transpose", *flags, *given), build)
        totals = backward(*separate(flags, operands)[0], *compact(cotangents))
        return expand(flags, expand(nonzero, totals))

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        is_dynamic = isinstance(batch_size, Size)

        def build(recording: Recording) -> Any:
            count = batch_size
            if is_dynamic:
                count = Size.of(recording.new_input(ArrayType((), INDEX)).variable)
            inputs = mapped_inputs(recording, self.program.inputs, mapped, count)
            return batch_program(self.program, count, inputs, mapped)

        batched, flags = self.derived(("batch", is_dynamic or (batch_size,), *mapped), build)
        if any(flags[size] for _, _, size in self.sized):
            return None
        return batched(*[size_array(batch_size)] * is_dynamic, *operands), flags

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x, y: call_of(lambda z: [x * z], [y.type])(y), "f64[n] f64[n]")]


def _holds_data(program: Program) -> bool:
    atoms = [*program.outputs, *(x for equation in program.walk() for x in equation.operands)]
    return any(isinstance(atom, Literal) and atom.is_large for atom in atoms)


def _lives_for_good(value: Any) -> bool:
    """Whether it is plain data, or a function that a module defines."""
    is_named = isinstance(value, FunctionType | BuiltinFunctionType | np.ufunc | type)
    is_global = is_named and "<" not in getattr(value, "__qualname__", "")
    return is_global or isinstance(value, str)


def _cache_for(program: Program) -> Cache:
    """An entry keeps its callbacks and constants alive, so it belongs to the newest of those."""
    owners: list[Any] = []
    for equation in program.walk():
        if isinstance(operation := equation.operation, PythonCall):
            owners += getattr(operation.function, "parts", [operation.function])
        elif isinstance(operation, Call) and _holds_data(operation.program):
            owners.append(operation.program)
    caches = [cache_of(x, "calls", _CALLS_KEPT) for x in owners if not _lives_for_good(x)]
    return max(caches, key=lambda cache: cache.number, default=_calls)


def call_of(function: Flat, types: Sequence[ArrayType]) -> Flat:
    """`function`, compiled. Equal functions share their code, and that of their derivatives."""
    with using(state.trace.nested_recording(embed=True)) as recording:
        outputs = function(*map(recording.new_input, types))
        call, captured = close_call(recording, outputs)
    # A fingerprint leaves out rules, and the lines that a `NanError` names.
    has_rules = any(equation.operation.has_custom_rule for equation in call.program.walk())
    if not (has_rules or config.debug_nans):
        cache, key = _cache_for(call.program), (fingerprint(call.program), call.sized)
        call = cache.remember(key, cache.get(key, call))
    return lambda *operands: last(len(outputs), apply(call, [*captured, *operands]))
