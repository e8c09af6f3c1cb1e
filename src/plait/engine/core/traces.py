"""Traces decide what applying a primitive does: compute it now, or write it into a program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.errors import EscapedTracerError
from plait.engine.base.state import blaming, current_source, state, using
from plait.engine.core.array import Array, Constant
from plait.engine.core.nans import error_if_made
from plait.engine.core.pins import Pinned
from plait.engine.core.sizes import SizeValue
from plait.engine.core.undefined import Undefined
from plait.engine.core.widening import apply_widened, needs_widening
from plait.engine.ir import INDEX, ArrayType, Atom, Dim, Equation, Literal, Program, Size, Var
from plait.engine.ir.prune import needed_equations
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.ir.verify import verify


def escaped(array: Array) -> EscapedTracerError:
    return EscapedTracerError(
        f"a traced {array.type} escaped: it is used outside the transformation that made it.",
        "Return the value from the transformed function instead of storing it in a global, a "
        "list or an attribute.",
    )


class Trace:
    """One level of the stack of transformations that are in progress."""

    parent: Trace | None = None
    is_staged = False  # Whether values are unknown because a recording is below or at this level.
    interprets = False  # Whether calls and loops run an operation at a time, not natively.
    computes_constants = False  # Whether operations on actual values run at once, even if staged.

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        raise NotImplementedError

    def owns(self, array: Array) -> bool:
        return False

    def chain(self) -> Iterator[Trace]:
        trace: Trace | None = self
        while trace is not None:
            yield trace
            trace = trace.parent

    def size_value(self, size: Size) -> Array:
        """`size` as a traced integer."""
        if self.parent is None:
            raise escaped(Recorded(size.variables[0]))
        return self.parent.size_value(size)

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        """A recording for a sub-program of an operation of this trace."""
        return Recording(self, embed)


class Eager(Trace):
    """The bottom of the stack: compute with NumPy."""

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        values = [operand.contents for operand in operands]
        for operand in operands:
            if operand.contents is None:
                return self._apply_to_missing(primitive, operands, operand)
            # The first test only saves time.
            if operand.type.dtype.itemsize == 2 and needs_widening(primitive, operands):
                return apply_widened(self, primitive, operands)
        if primitive.subprograms:
            with using(self):
                return primitive.execute(*operands)
        types = primitive.result_type(*[operand.type for operand in operands])
        results = _evaluate_quietly(primitive, values)
        if primitive.multiple_results:
            arrays = [Array(np.asarray(x, t.dtype), t) for x, t in zip(results, types, strict=True)]
        else:
            arrays = [Array(np.asarray(results, types.dtype), types)]
            if types.estimated_size > tuning.LARGEST_PLAIN_EAGER_ARRAY:
                _keep_freed_pages()
        if config.debug_nans:
            self.watch_nans(primitive, operands, arrays)
        return arrays

    def watch_nans(self, primitive: Any, operands: Sequence[Array], results: Any) -> None:
        if error := error_if_made(primitive, operands, results):
            raise error

    def _apply_to_missing(self, primitive: Any, operands: Sequence[Array], missing: Array) -> Any:
        if isinstance(missing, Undefined):
            return missing.spread(primitive, operands)
        raise escaped(missing)


@cache
def _keep_freed_pages() -> None:
    """Spare the temporaries of eager code their page faults, which take longer than the work.

    glibc gives freed memory back to the system, beyond twice the largest block that was ever freed.
    This block is never touched.
    """
    np.empty(tuning.EAGER_KEPT_BYTES // 2, np.uint8)


@np.errstate(all="ignore")
def _evaluate_quietly(primitive: Any, values: Sequence[np.ndarray]) -> Any:
    return primitive.evaluate(*values)


EAGER = Eager()
type(state).trace = EAGER


class Recorded(Array):
    """The value of a variable of a program that is being recorded."""

    __slots__ = ("variable",)  # Not `var`, which is a method of arrays.

    def __init__(self, var: Var, weak_type: bool = False) -> None:
        self.contents = None
        self.type = var.type
        self.weak_type = weak_type
        self.variable = var

    def is_known(self) -> bool:
        return self.variable.scope.is_constant(self.variable)

    def known_value(self) -> np.ndarray | None:
        # A custom rule is traced apart from the recordings whose constants it may still read.
        value = self.variable.scope.compute(self.variable)
        if value is None and not any(trace.owns(self) for trace in state.trace.chain()):
            raise escaped(self)
        return value

    def read(self, purpose: str, smooth: bool = False) -> np.ndarray:
        value = super().read(purpose)
        if smooth:
            for captured in self.variable.scope.captures_behind(self.variable):
                captured.read(purpose, smooth)
        return value


def literal_array(literal: Literal) -> Array:
    return (Array if literal.value.ndim else Constant)(literal.value, literal.type)


def dim_of(array: Array) -> Dim:
    """An int64 scalar as a size, without looking at how it was computed."""
    if isinstance(array, Recorded):
        return Size.of(array.variable) if array.variable.equals is None else array.variable.equals
    return int(array.read("A size"))


class Recording(Trace):
    """Writes every operation into a program. Values from outside become extra inputs.

    With `embed`, constant arrays become literals instead. `revived` is the `captures` of a
    finished recording, which are in scope again, as this program's first inputs.
    """

    is_staged = True

    def __init__(
        self, parent: Trace, embed: bool = False, revived: dict[Var, Array] | None = None
    ) -> None:
        self.parent = parent
        self.embed = embed
        self.inputs: list[Var] = []
        self.equations: list[Equation] = []
        self.captures: dict[Var, Array] = {}
        self.definitions: dict[Var, Equation] = {}
        self.binders: dict[Hashable, Var] = {}
        self._shared: dict[Hashable, tuple[Var, ...]] = {}
        self._sizes: dict[Dim, Array] = {}
        self._constants: dict[Var, np.ndarray | None] = {}  # Functions of constants, once computed.
        self._pinned: dict[Var, Atom] = {}
        # Whether Python has read an integer that was computed here, as a constant mask's count.
        self.has_computed_a_size = False
        for var, array in (revived or {}).items():
            self._bind(var, array)

    def owns(self, array: Array) -> bool:
        mine = isinstance(array, Recorded) and array.variable.scope is self
        return mine or capture_key(array) in self.binders

    def new_input(self, type: ArrayType, weak_type: bool = False) -> Recorded:
        for var in type.variables:
            self.atom(Recorded(var))
        self.inputs.append(var := Var(type))
        var.scope = self
        return Recorded(var, weak_type)

    def new_inputs_like(self, variables: Iterable[Var], sizes: dict[Var, Dim]) -> list[Array]:
        """Inputs with the types of another program's, which `sizes` is extended to translate."""
        arrays: list[Array] = []
        for var in variables:
            arrays.append(array := self.new_input(var.type.substitute(sizes.__getitem__)))
            array.variable.label, array.variable.nonnegative = var.label, var.nonnegative
            sizes[var] = Size.of(array.variable)
        return arrays

    def atom(self, array: Array) -> Atom:
        """The operand that stands for `array` in this program."""
        if isinstance(array, Recorded):
            var = array.variable
            if var.scope is self:
                return var
            if var.equals is not None:
                # Captured, it would no longer be known to equal its polynomial.
                return Recording.size_value(self, var.equals).variable
        elif array.contents is not None:
            is_size = array.type.key == ((), INDEX)
            if self.embed or is_size or isinstance(array, Constant):
                return Literal(array.contents)
        return self.binders.get(capture_key(array)) or self._capture(array)

    def _capture(self, array: Array) -> Var:
        assert self.parent is not None
        if array.contents is None and not any(t.owns(array) for t in self.parent.chain()):
            raise escaped(array)
        for size in array.type.variables:
            self.atom(Recorded(size))
        if isinstance(array, Recorded):
            var = array.variable
        else:
            var = Var(array.type)
            var.scope = self
        return self._bind(var, array)

    def _bind(self, var: Var, array: Array) -> Var:
        self.binders[capture_key(array)] = var
        self.captures[var] = array
        if array.is_known():
            self._constants[var] = None
        return var

    def size_value(self, size: Any) -> Any:
        if size not in self._sizes:
            self._sizes[size] = self.record(SizeValue(size), ())[0].with_weak_type(True)
        return self._sizes[size]

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        return self.record(primitive, operands)

    def record(self, primitive: Any, operands: Sequence[Array]) -> list[Array]:
        atoms = tuple([self.atom(operand) for operand in operands])
        for size in primitive.size_variables:
            self.atom(Recorded(size))
        # Sharing repeated work here is also what gives equal selections equal sizes.
        pure = not (primitive.has_effects or primitive.calls_python)
        results = self._shared.get((primitive, atoms)) if pure else None
        if results is None:
            results = primitive.result_vars(atoms)
            equation = Equation(primitive, atoms, results, current_source())
            self.equations.append(equation)
            constant = pure and all(map(self._constants.__contains__, equation.uses))
            for var in results:
                var.scope = self
                self.definitions[var] = equation
                if constant:
                    self._constants[var] = None
            if pure:
                self._shared[primitive, atoms] = results
        return [Recorded(var) for var in results]

    def array(self, atom: Atom) -> Array:
        """The inverse of `atom`."""
        if isinstance(atom, Literal):
            return literal_array(atom)
        return self.captures[atom] if atom in self.captures else Recorded(atom)

    def captures_behind(self, var: Var) -> list[Array]:
        """The captured values that `var` is computed from."""
        if not self.captures:
            return []
        live = needed_equations(self.equations, [var], keep_checks=False, keep_effects=False)[1]
        return [array for capture, array in self.captures.items() if capture in live]

    def is_constant(self, var: Var) -> bool:
        return var in self._constants

    def compute(self, var: Var) -> np.ndarray | None:
        """The value of `var`, if it is a pure function of constants."""
        if var not in self._constants:
            return None
        self.has_computed_a_size |= var.type.key == ((), INDEX) and var in self.definitions
        pending = [var]
        while pending:
            if self._constants[last := pending[-1]] is not None:
                pending.pop()
            elif last in self.captures:
                self._constants[last] = self.captures[last].known_value()
            elif missing := [v for v in self.definitions[last].uses if self._constants[v] is None]:
                pending += missing
            else:
                self._compute_results(self.definitions[last])
        return self._constants[var]

    def _compute_results(self, equation: Equation) -> None:
        known: Any = self._constants
        primitive = equation.operation.substitute(lambda var: int(known[var]))
        operands = [Array(known[x]) if x in known else self.array(x) for x in equation.operands]
        with using(EAGER), blaming(equation.source):
            results = EAGER.apply(primitive, operands)
        operation, types = equation.operation, [x.type for x in equation.operands]
        is_exact = not operation.subprograms and operation.is_exact(*types)
        is_exact |= any(var.type.variables for var in equation.results)  # No literal has that type.
        for var, result in zip(equation.results, results, strict=True):
            self._constants[var] = result.contents
            if not is_exact:
                self._pinned[var] = self.atom(result)

    def _with_pins(self) -> list[Equation]:
        """The equations, with the very values that Python has seen where code might round apart."""
        equations = []
        for equation in self.equations:
            if self._pinned.keys().isdisjoint(equation.results):
                equations.append(equation)
                continue
            source = equation.source
            inner = {var: Var(var.type) for var in equation.results if var in self._pinned}
            results = [inner.get(var, var) for var in equation.results]
            equations.append(Equation(equation.operation, equation.operands, results, source))
            for var, computed in inner.items():
                equations.append(Equation(Pinned(), [self._pinned[var], computed], [var], source))
        return equations

    def finish(self, outputs: Sequence[Array]) -> tuple[Program, list[Array]]:
        """The program, whose inputs are the captured values and then the declared ones."""
        atoms = [self.atom(output) for output in outputs]
        equations = self._with_pins() if self._pinned else self.equations
        program = Program([*self.captures, *self.inputs], equations, atoms)
        captured = list(self.captures.values())
        self.close()
        if config.verify:
            verify(program)
        return program, captured

    def close(self) -> None:
        """Let go of everything, since variables outlive the recording that they point to."""
        self.__init__(EAGER)  # type: ignore[misc]


def capture_key(array: Array) -> Hashable:
    """What tells one value from another, whatever its `weak_type`."""
    if isinstance(array, Recorded):
        return array.variable
    return id(array.contents) if array.contents is not None else array.identity


def definition(array: Array) -> tuple[Any, Sequence[Array]]:
    """The primitive and operands that made `array`, or `(None, ())`."""
    if isinstance(array, Recorded):
        recording = array.variable.scope
        if (equation := recording.definitions.get(array.variable)) is not None:
            return equation.operation, [recording.array(atom) for atom in equation.operands]
    return None, ()


def stage(
    function: Callable[..., Sequence[Array]], types: Iterable[ArrayType], embed: bool = False
) -> tuple[Program, list[Array]]:
    """Record `function` on arguments of `types`; return the program and what it captured."""
    with using(state.trace.nested_recording(embed=embed)) as recording:
        return recording.finish(function(*[recording.new_input(type) for type in types]))


def mark_nonnegative(array: Array) -> Dim:
    """`array`, an int64 scalar that cannot be negative, as a size."""
    dim = dim_of(array)
    if isinstance(array, Recorded) and not is_nonnegative(dim) and array.variable.equals is None:
        array.variable.nonnegative = True
    return dim
