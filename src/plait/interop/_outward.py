"""plait functions under JAX's transformations, as a primitive of JAX's.

plait differentiates and vectorises the function. Only the last step differs between `as_jax` and
`to_jax`: a call of plait's native code, or a translation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

import plait
from plait.api.jitting.jit import Jitted
from plait.api.signatures import type_of, wraps
from plait.engine.base.caches import cache_of
from plait.engine.base.errors import (
    CheckError,
    DerivativeError,
    DTypeError,
    Failure,
    IntegerOverflowError,
    UnsupportedError,
)
from plait.engine.base.lists import compact, cut, expand, present
from plait.engine.base.state import ignoring_budget, using
from plait.engine.core.array import Array, as_array
from plait.engine.core.traces import EAGER
from plait.engine.ir import INDEX, ArrayType, Program
from plait.engine.ir.kinds import is_floating
from plait.engine.primitives.conversions import wrapped
from plait.engine.primitives.narrowing import require_fit
from plait.engine.transforms.forward import replay
from plait.interop._derivable import Derivable, Flags
from plait.interop._effects import split_at_effects
from plait.interop._jaxprs.rules import rule
from plait.interop._to_jax.walk import translation
from plait.interop._trees import SIGNATURES_KEPT, Outline, Static, take_apart
from plait.interop._xla import XlaProgram

NATIVE, TRANSLATED = Primitive("plait_native"), Primitive("plait_translated")
_TOO_WIDE = Failure(
    IntegerOverflowError,
    "a result has integers from {} to {}, which do not fit JAX's 32 bits.",
    "Turn jax_enable_x64 on.",
)


def _program(function: Derivable, operands: Sequence[Any]) -> Program:
    """What `function` does for operands of these shapes and dtypes."""
    examples = [Array(None, type_of(x)) for x in operands]
    with using(EAGER):
        program = function.compiled.prepare(examples, {})[0].call.program
    for output in program.outputs:
        if output.type.variables:
            raise UnsupportedError(
                f"JAX cannot take a result of run-time size, {output.type}.",
                "Reduce it, or pad it to a fixed size, before it is returned.",
            )
    return program


def _struct(type: ArrayType) -> Any:
    return jax.core.ShapedArray(type.shape, type.dtype)


def _must_run(program: Program) -> bool:
    """JAX would drop a call that only checks, since nothing uses it, unless it is an effect."""
    return program.has_effects or (program.can_fail and not program.outputs)


def _abstract_eval(primitive: Primitive, *operands: Any, function: Derivable) -> Any:
    program, effects = _program(function, operands), frozenset[Any]()
    if _must_run(program):
        staged: Any = partial(_translated_staged, function=function)
        if primitive is NATIVE:
            staged = jax.ffi.ffi_call("plait", [], has_side_effect=True)
        with jax.enable_x64(True):
            effects = jax.make_jaxpr(staged)(*operands).effects
    return [_struct(output.type) for output in program.outputs], effects


def _run(function: Derivable, operands: Sequence[Any]) -> list[np.ndarray]:
    with using(EAGER):
        return [x.contents for x in function.compiled(*map(np.asarray, operands))]


def _native_now(*operands: Any, function: Derivable) -> Any:
    _program(function, operands)
    with jax.enable_x64(True):  # What a derivative keeps of an effect may have 64 bits.
        return list(map(jnp.asarray, _run(function, operands)))


def _native_lowering(context: Any, *operands: Any, function: Derivable) -> Any:
    program = _program(function, context.avals_in)
    if XlaProgram not in program.derived:
        program.derived[XlaProgram] = XlaProgram(program, keeps_subnormals=True)
    return program.derived[XlaProgram].lower(context, *operands, has_effects=_must_run(program))


@rule(NATIVE, TRANSLATED)
def _inlined(*operands: Array, function: Derivable) -> Sequence[Array]:
    """In a program that plait compiles anyway, the function is a part like any other."""
    return function.compiled(*operands)


def _raise_failure(function: Derivable, *operands: Any) -> NoReturn:
    """A translation tells only that a check has failed, so plait runs into that check itself."""
    _run(function, operands)
    raise CheckError(
        f"a check in {function} failed under to_jax, but not when plait ran it again.",
        "It must depend on rounding, or on random numbers that have no key.",
    )


def _translated_now(*operands: Any, function: Derivable) -> Any:
    with jax.enable_x64(True):
        results, passed = translation(_program(function, operands)).compiled(*operands)
    return results if passed else _raise_failure(function, *operands)


def _translated_staged(*operands: Any, function: Derivable) -> Any:
    """XLA can raise only from a call of Python, which it makes only if a check has failed."""
    results, passed = translation(_program(function, operands))(*operands)
    if passed is True:
        return results

    def fail() -> Any:
        report = partial(_raise_failure, function)
        if not results:
            return jax.debug.callback(report, *operands) or []
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results]
        return jax.pure_callback(report, types, *operands)

    return jax.lax.cond(passed, lambda: results, fail)


def _translated_for_export(*operands: Any, function: Derivable) -> Any:
    """An exported function cannot call Python, so only NaN can tell of a failed check."""
    results, passed = translation(_program(function, operands))(*operands)
    if passed is True:
        return results
    if not (results and all(map(_is_inexact, results))):
        raise UnsupportedError(
            f"{function} has a check, whose failure jax.export could report only as NaN.",
            'Return only floating-point arrays, or index with mode="clip", which has no check.',
        )
    return [jnp.where(passed, x, np.nan) for x in results]


def _translated_lowering(context: Any, *operands: Any, function: Derivable) -> Any:
    is_export = context.module_context.lowering_parameters.for_export
    staged = _translated_for_export if is_export else _translated_staged
    with jax.enable_x64(True):
        return mlir.lower_fun(staged)(context, *operands, function=function)


def _is_inexact(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _gradient_in_one_run(function: Derivable, primals: Any, active: Flags) -> Derivable | None:
    """For a real scalar, such as a log-density, whose derivative is then a dot product."""
    types = [output.type for output in _program(function, primals).outputs]
    if len(types) != 1 or types[0].shape or not is_floating(types[0].dtype):
        return None
    try:
        _program(both := function.with_gradient(active), primals)
    except DerivativeError:  # It may still have a forward derivative.
        return None
    return both


def _with_effects_once(name: str, program: Program, active: Flags) -> Sequence[Derivable]:
    if (key := (split_at_effects, active)) not in program.derived:
        halves = split_at_effects(program, active)
        if any(output.type.variables for output in halves[0].outputs):
            raise UnsupportedError(
                f"the derivative of {name} needs results of an effect in a loop of run-time "
                "length, and JAX cannot keep those.",
                "Give the loop a static length, or take the derivative inside, with plait.",
            )
        program.derived[key] = [Derivable(plait, replay(half), name) for half in halves]
    return program.derived[key]


def _jvp(primitive: Primitive, primals: Any, tangents: Any, *, function: Derivable) -> Any:
    tangents = [None if isinstance(t, ad.Zero) or not _is_inexact(t) else t for t in tangents]
    active = tuple(present(tangents))
    both = None
    if primitive is NATIVE and any(active):  # XLA itself shares the work of a translation.
        both = _gradient_in_one_run(function, primals, active)
    if both is not None:
        value, *gradients = primitive.bind(*primals, function=both)
        terms = [jnp.sum(g * t).real for g, t in zip(gradients, compact(tangents), strict=True)]
        return [value], [sum(terms[1:], terms[0]).astype(value.dtype)]
    program = _program(function, primals)
    wanted = tuple(any(active) and output.type.is_inexact for output in program.outputs)
    forward, tangent = function, function.tangent(active, wanted)
    if program.has_effects and any(wanted):
        forward, tangent = _with_effects_once(function.name, program, active)
    results, saved = cut(primitive.bind(*primals, function=forward), len(wanted))
    slopes = ()
    if any(wanted):
        slopes = primitive.bind(*primals, *saved, *compact(tangents), function=tangent)
    return results, [
        ad.Zero(jax.typeof(x).to_tangent_aval()) if slope is None else slope
        for x, slope in zip(results, expand(wanted, slopes), strict=True)
    ]


def _transpose(primitive: Primitive, cotangents: Any, *operands: Any, function: Derivable) -> Any:
    cotangents = [None if isinstance(c, ad.Zero) else c for c in cotangents]
    if not any(present(cotangents)):
        return [None] * len(operands)
    linear = tuple(map(ad.is_undefined_primal, operands))
    transposed, taken = function.transposed(linear, tuple(present(cotangents)))
    known = [
        jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x
        for x in compress(operands, taken)
    ]
    return expand(linear, primitive.bind(*known, *compact(cotangents), function=transposed))


def _batch(primitive: Primitive, operands: Any, axes: Any, *, function: Derivable) -> Any:
    results = primitive.bind(*operands, function=function.batched(tuple(axes)))
    return results, [0] * len(results)


for _primitive in (NATIVE, TRANSLATED):
    _primitive.multiple_results = True
    _primitive.def_effectful_abstract_eval(partial(_abstract_eval, _primitive))
    ad.primitive_jvps[_primitive] = partial(_jvp, _primitive)
    ad.primitive_transposes[_primitive] = partial(_transpose, _primitive)
    batching.primitive_batchers[_primitive] = partial(_batch, _primitive)
NATIVE.def_impl(_native_now)
TRANSLATED.def_impl(_translated_now)
mlir.register_lowering(NATIVE, _native_lowering, platform="cpu")
mlir.register_lowering(TRANSLATED, _translated_lowering)


def _for_jax(result: Any, is_wide: bool) -> Array:
    """`result` in the width that JAX is set to."""
    x = as_array(result)
    if is_wide:
        return x
    if x.dtype == np.uint64:
        raise DTypeError(
            "a uint64 result, such as a random key, would lose half of its bits in JAX.",
            "Return plait.random.key_data(key), or turn jax_enable_x64 on.",
        )
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(x.dtype))
    if x.dtype == INDEX:
        require_fit(x, dtype, _TOO_WIDE)
    return wrapped(x, dtype)


class _Flat:
    """A function of trees on their arrays, which remembers the outline of its result."""

    def __init__(
        self, function: Any, primitive: Primitive, arguments: Outline, avals: Any, is_wide: bool
    ) -> None:
        def flat(*arrays: Array) -> list[Array]:
            # plait's weak numbers have 64 bits.
            weak = [is_wide and aval.weak_type for aval in avals]
            args, kwargs = arguments.filled(map(Array.with_weak_type, arrays, weak))
            with ignoring_budget(primitive is TRANSLATED):  # Checkpoints need run-time sizes.
                outputs, self.results = take_apart(function(*args, **kwargs))
            return [_for_jax(x, is_wide).with_weak_type(False) for x in outputs]

        self.derivable = Derivable(plait, flat, getattr(function, "__name__", "function"))
        _program(self.derivable, avals)


def _with_static_marked(function: Any, args: Any, kwargs: Any) -> Any:
    static = function._separate(args, kwargs)[1] if isinstance(function, Jitted) else ()
    return (
        tuple(Static(x) if place in static else x for place, x in enumerate(args)),
        {name: Static(x) if name in static else x for name, x in kwargs.items()},
    )


def exported(function: Callable[..., Any], primitive: Primitive) -> Callable[..., Any]:
    cache = cache_of(function, "for JAX", SIGNATURES_KEPT)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, arguments = take_apart(_with_static_marked(function, args, kwargs))
        arrays = [jnp.asarray(x.read("JAX") if isinstance(x, Array) else x) for x in leaves]
        avals = tuple(map(jax.typeof, arrays))
        key = primitive, arguments, avals, jax.enable_x64.value
        flat = cache.remember(key, cache.get(key) or _Flat(function, *key))
        if primitive is TRANSLATED:  # What has no translation is named now, not when JAX compiles.
            translation(_program(flat.derivable, avals))
        return flat.results.filled(primitive.bind(*arrays, function=flat.derivable))

    return call
