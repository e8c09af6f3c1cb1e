"""Running a jaxpr on plait's arrays, in whatever trace is current."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

from plait.api.vmap import vmap
from plait.engine.base.state import is_library_file, state
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform
from plait.engine.ir import ArrayType, Dim, Source
from plait.engine.primitives.conversions import wrapped
from plait.engine.primitives.shapes import reshape
from plait.interop import _private as private
from plait.interop._jaxprs.rules import RULES
from plait.interop._jaxprs.values import Untranslatable, constant, dim_of_symbol, type_of

_LOOKED_THROUGH = ("convert_element_type", "exp")  # See `Walk.operand_of`.
_is_users: dict[str, bool] = {}


def _source(traceback: Any) -> Source | None:
    """The innermost line that is neither JAX's nor plait's."""
    for code, position in zip(*traceback.raw_frames(), strict=True) if traceback else ():
        if (file := code.co_filename) not in _is_users:
            _is_users[file] = private.is_user_file(file) and not is_library_file(file)
        if _is_users[file]:
            return Source(file, traceback.code_addr2line(code, position), code.co_name)
    return None


class Equation:
    """What a rule may ask about its equation. `original` is JAX's."""

    def __init__(self, walk: Walk, original: Any, types: Sequence[ArrayType]) -> None:
        self.walk, self.original, self.types = walk, original, types
        self.run = walk.run

    def on_elements(self, jaxpr: Any, operands: Sequence[Array]) -> list[Array]:
        """A jaxpr of scalars, applied to the elements of arrays of one shape."""
        shape, size = operands[0].type.shape, operands[0].type.size
        results = vmap(lambda *scalars: self.run(jaxpr, scalars))(
            *(reshape(x, [size]) for x in operands)
        )
        return [reshape(x, shape) for x in results]

    def traced(self, function: Callable[..., Any], avals: Any = None) -> Any:
        """The jaxpr of a JAX function of the operands, or of arguments of `avals`."""
        avals = [x.aval for x in self.original.invars] if avals is None else avals
        with self.walk.tracing(), jax.core.eval_context():
            return jax.make_jaxpr(function)(*avals)


class Walk:
    """Translates only what running a program takes. `sizes` gives JAX's symbolic ones, by name."""

    is_differentiable = False

    def __init__(self, sizes: Mapping[str, Dim] = {}) -> None:
        self.sizes = sizes
        # By a result's identity: the primitive, its operand, and the result, to keep it alive.
        self._origins: dict[int, tuple[str, Array, Array]] = {}

    def operand_of(self, primitive: str, x: Array) -> Array | None:
        """If `x` came from that primitive, its operand. XLA rewrites a few pairs of operations."""
        name, operand, _ = self._origins.get(id(x), (None, None, None))
        return operand if name == primitive else None

    def tracing(self) -> Any:
        """The context in which JAX traces a function."""
        return jax.enable_x64(jax.enable_x64.value)

    def with_jax_derivative(self, equation: Equation, function: Any, operands: Any) -> Any:
        """`function(*operands)`, for an equation whose derivative is not that of its parts."""
        return function(*operands)

    def without_rule(self, equation: Equation, operands: Any, error: Untranslatable) -> Any:
        raise error

    def _with_dims(self, value: Any) -> Any:
        if jax.export.is_symbolic_dim(value):
            return dim_of_symbol(value, self.sizes)
        return tuple(map(self._with_dims, value)) if type(value) in (tuple, list) else value

    def _by_rule(self, equation: Equation, operands: list[Array]) -> Sequence[Any]:
        primitive, parameters = equation.original.primitive, equation.original.params
        if (rule := RULES.get(primitive) or RULES.get(primitive.name)) is None:
            return expanded(equation, operands)
        parameters = rule.select(primitive.name, parameters)
        if self.sizes:
            parameters = {name: self._with_dims(value) for name, value in parameters.items()}
        results = rule.function(*[equation] * rule.takes_equation, *operands, **parameters)
        return results if isinstance(results, tuple | list) else [results]

    def _results(self, equation: Equation, operands: list[Array]) -> list[Array]:
        try:
            results = self._by_rule(equation, operands)
        except Untranslatable as error:
            results = self.without_rule(equation, operands, error)
        return [
            x if x.type.key == type.key and not x.weak_type else _as_type(x, type)
            for x, type in zip(results, equation.types, strict=True)
        ]

    def run(self, jaxpr: Any, arguments: Sequence[Array]) -> list[Array]:
        """The results of a jaxpr, which may be a closed one."""
        constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        types = [[type_of(x.aval, self.sizes) for x in e.outvars] for e in jaxpr.eqns]
        values = {v: constant(x, v.aval) for v, x in zip(jaxpr.constvars, constants, strict=True)}
        values.update(zip(jaxpr.invars, arguments, strict=True))

        def read(atoms: Sequence[Any]) -> list[Array]:
            return [constant(x.val, x.aval) if type(x) is Literal else values[x] for x in atoms]

        outer = state.source
        try:
            for original, own_types in zip(jaxpr.eqns, types, strict=True):
                state.source = _source(original.source_info.traceback) or outer
                operands = read(original.invars)
                results = self._results(Equation(self, original, own_types), operands)
                if (name := original.primitive.name) in _LOOKED_THROUGH:
                    self._origins.setdefault(id(results[0]), (name, operands[0], results[0]))
                values.update(zip(original.outvars, results, strict=True))
        finally:
            state.source = outer
        return read(jaxpr.outvars)


def _as_type(x: Array, type: ArrayType) -> Array:
    if x.ndim != type.ndim or not (
        x.type.variables or type.variables or x.type.shape == type.shape
    ):
        raise TypeError(f"a rule gave {x.type} where JAX has {type}")
    return conform(wrapped(x, type.dtype), type.shape)


def expanded(equation: Equation, operands: Sequence[Array]) -> Sequence[Array]:
    """The results of a primitive that JAX itself lowers by way of other primitives."""
    if (function := private.python_lowering(equation.original)) is None:
        raise Untranslatable(f"it uses {equation.original.primitive.name}")
    jaxpr = equation.traced(function)
    return equation.walk.with_jax_derivative(
        equation, lambda *xs: equation.run(jaxpr, xs), operands
    )
