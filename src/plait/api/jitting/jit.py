"""`jit`: trace once for each signature, and run as one native function."""

from __future__ import annotations

import copy
import inspect
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

from plait.api.jitting import lowering
from plait.api.jitting.lowering import Lowered, Staged, call_with_places, with_stand_ins
from plait.api.jitting.recompiles import Signature, differences, log_trace
from plait.api.jitting.shortcuts import rebuilder, unpacker
from plait.api.signatures import Flattened, ShapeDtypeStruct, named_arrays, wraps
from plait.engine.base.caches import Cache, cache_of
from plait.engine.base.collector import collector_paused
from plait.engine.base.config import config
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.base.state import state, using
from plait.engine.base.tracebacks import trim
from plait.engine.control.call import Call, close_call
from plait.engine.control.region import last
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.primitive import apply
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import INDEX, ArrayType, Dim, Size
from plait.engine.ir.caching import cached_property, exact_key
from plait.engine.runtime.executable import Executable

_TRACES_KEPT = 1024
# Beside its traces a function has, under the options of a wrapper, the latest shortcuts.
_SHORTCUTS_TRIED = 16


class Traced:
    """A function's program for one signature."""

    def __init__(self, call: Call, captured: list[Array], flat: Flattened) -> None:
        self.call, self.captured = call, captured
        self.arguments, self.results, self.weak = flat.arguments, flat.results, flat.weak
        self.shortcut: Any = None  # Unpacks arguments, runs the code, and rebuilds the result.

    def without_shortcut(self) -> Traced:
        twin = copy.copy(self)
        twin.shortcut = None
        return twin

    def result_shapes(self) -> Any:
        def described(output: Any, weak: bool) -> ShapeDtypeStruct:
            shape = [dim if isinstance(dim, int) else None for dim in output.type.shape]
            return ShapeDtypeStruct(shape, output.type.dtype, weak_type=weak)

        outputs: Any = self.call.program.outputs
        return self.results.unflatten(map(described, last(len(self.weak), outputs), self.weak))

    def is_reusable(self) -> bool:
        """Not if it holds traced values, or rules that were not asked what they capture."""
        operations = (equation.operation for equation in self.call.program.walk())
        lacks_captures = state.is_discovering and any(x.has_custom_rule for x in operations)
        return not (self.captured or lacks_captures)

    def __call__(self, operands: Sequence[Array]) -> Any:
        outputs = last(len(self.weak), apply(self.call, [*self.captured, *operands]))
        return self.results.unflatten(map(Array.with_weak_type, outputs, self.weak))


def _as_tuple(option: Any) -> tuple[Any, ...]:
    is_single = isinstance(option, str | Integral)
    selectors = () if option is None else (option,) if is_single else option
    return tuple(x if isinstance(x, str) else operator.index(x) for x in selectors)


def _is_axis_list(entry: Any) -> bool:
    is_sequence = isinstance(entry, tuple | list)
    return is_sequence and all(name is None or isinstance(name, str) for name in entry)


class Jitted:
    """What `jit` returns."""

    def __init__(
        self, function: Callable[..., Any], static: tuple[Any, ...], dynamic_axes: Any
    ) -> None:
        wraps(function)(self)
        self.function, self.static, self.dynamic_axes = function, static, dict(dynamic_axes or {})
        self._options = repr((self.static, self.dynamic_axes))
        # Shared by all wrappers of a function, so that `jit(f)(x)` in a loop traces once.
        self.traces = cache_of(function, "traces", _TRACES_KEPT)
        if static:
            self._require_static_parameters()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        named: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            named = getattr(named, part, None)
        if named is self and self.__module__ != "__main__":
            return name
        function = self._stand_in if named is self else self.function
        return Jitted, (function, self.static, self.dynamic_axes)

    @cached_property
    def _stand_in(self) -> Callable[..., Any]:
        """A function of `__main__` has lost its name to its wrapper, so this has one of its own.

        `pickle` then sends it by name, and `cloudpickle` by value.
        """
        function = self.function
        stand_in = wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
        stand_in.__qualname__ += "._stand_in"
        return stand_in

    def clear_cache(self) -> None:
        self.traces.clear()

    def trace(self, *args: Any, **kwargs: Any) -> lowering.Traced:
        """Trace for these arguments, in which a `ShapeDtypeStruct` may stand for an array."""
        arguments, static = self._separate(args, kwargs)
        arguments = {place: with_stand_ins(x) for place, x in arguments.items()}
        given = static | arguments
        fixed = _Fixed(self.function, self.static, self.dynamic_axes)
        traced, _ = call_with_places(lambda *args, **kwargs: fixed.prepare(args, kwargs), given)
        staged = Staged(fixed, traced.call.program, arguments, static, traced.result_shapes())
        return lowering.Traced(staged)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        return self.trace(*args, **kwargs).lower()

    def eval_shape(self, *args: Any, **kwargs: Any) -> Any:
        return self.trace(*args, **kwargs).out_info

    def _parameters(self, follow_wrapped: bool = True) -> list[inspect.Parameter]:
        try:
            signature = inspect.signature(self.function, follow_wrapped=follow_wrapped)
        except ValueError:  # A builtin may take anything.
            signature = inspect.signature(lambda *args, **kwargs: None)
        return list(signature.parameters.values())

    @cached_property
    def _parameter_names(self) -> list[str]:
        return [p.name for p in self._parameters() if p.kind <= p.POSITIONAL_OR_KEYWORD]

    def _require_static_parameters(self) -> None:
        """A misspelt name would leave the argument traced. A wrapper may add parameters."""
        own = self._parameters(follow_wrapped=False)
        added = [p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        kinds = {p.name: p.kind for p in (*self._parameters(), *added)}
        for selector in self.static:
            if isinstance(selector, str):
                exists = selector in kinds or inspect.Parameter.VAR_KEYWORD in kinds.values()
            else:
                is_among = -len(kinds) <= selector < len(kinds)
                exists = is_among or inspect.Parameter.VAR_POSITIONAL in kinds.values()
            if not exists:
                raise ArgumentError(
                    f"{selector!r} is marked as static, but the function has no such parameter.",
                    f"Its parameters are ({', '.join(kinds)}).",
                )

    def _places(self, selector: int | str, args: Sequence[Any], kwargs: Any) -> list[int | str]:
        """Where in this call the argument is that `selector` numbers or names, if anywhere."""
        names = self._parameter_names
        if isinstance(selector, str):
            number, name = names.index(selector) if selector in names else len(args), selector
        else:
            number = selector + len(args) if selector < 0 else selector
            name = names[number] if 0 <= number < len(names) else ""
        return [number] if 0 <= number < len(args) else [name] if name in kwargs else []

    def _axis_names(self, arguments: dict[Any, Any], args: Any, kwargs: Any) -> list[Any]:
        """For each leaf, the names of its dynamic axes, or `None`."""
        prefix = dict.fromkeys(arguments)
        for selector, axes in self.dynamic_axes.items():
            places = [p for p in self._places(selector, args, kwargs) if p in arguments]
            if not places:
                raise ArgumentError(
                    f"dynamic_axes names {selector!r}, which is no traced argument."
                )
            prefix[places[0]] = axes
        return [
            names
            for place, value in arguments.items()
            for names in pytrees.broadcast_prefix(
                prefix[place], pytrees.flatten(value)[1], _is_axis_list
            )
        ]

    def _separate(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """The traced and the static arguments, by position or name."""
        arguments: dict[Any, Any] = dict(enumerate(args)) | dict(sorted(kwargs.items()))
        places = [p for selector in self.static for p in self._places(selector, args, kwargs)]
        return arguments, {place: arguments.pop(place) for place in dict.fromkeys(places)}

    def prepare(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Traced, list[Array]]:
        """The program for these arguments, and its operands."""
        arguments, static = self._separate(args, kwargs)
        leaves, treedef = pytrees.flatten(tuple(arguments.values()))
        arrays = named_arrays(leaves, lambda: self._leaf_names(arguments))
        sizes: dict[str, Dim] = {}
        shapes: list[Any] = [x.type.shape for x in arrays]
        if self.dynamic_axes:
            for k, names in enumerate(self._axis_names(arguments, args, kwargs)):
                if names is not None:
                    arrays[k], shapes[k] = _abstract(arrays[k], names, sizes)
        signature = tuple(
            (shape, x.dtype, x.weak_type) for shape, x in zip(shapes, arrays, strict=True)
        )
        named_axes = [
            (name, n if isinstance(n, int) else None) for name, (_, n) in state.named_axes.items()
        ]
        key = Signature(
            treedef,
            pytrees.overlooked_in(treedef),
            tuple(arguments),
            signature,
            exact_key(tuple(static.items())),
            state.mode,
            tuple(named_axes),
            state.ignores_budget,
        )
        traced = self._traced_for(key, arguments, static, list(sizes))
        return traced, [*map(size_array, sizes.values()), *arrays]

    def _traced_for(self, key: Signature, arguments: Any, static: Any, sizes: list[str]) -> Traced:
        try:
            traced = self.traces.get(key)
        except TypeError as error:
            raise ArgumentError(
                f"static arguments must be hashable, but {error}.",
                "Pass a tuple in place of a list, and do not mark arrays as static.",
            ) from None
        if traced is None:
            if config.log_compiles:
                log_trace(self, key, list(self.traces), self._leaf_names(arguments), static)

            def call(*values: Any) -> Any:
                given = static | dict(zip(arguments, values, strict=True))
                return call_with_places(self.function, given)

            traced = _trace(Flattened(call, key.treedef), key.leaves, sizes)
            if traced.is_reusable():
                self.traces.remember(key, traced)
        return traced

    def leaf_names(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
        """Such as "argument state['mean']", for each leaf that is not static."""
        return self._leaf_names(self._separate(args, kwargs)[0])

    def _leaf_names(self, arguments: dict[Any, Any]) -> list[str]:
        names = dict(enumerate(self._parameter_names))
        return [
            leaf
            for place, value in arguments.items()
            for leaf in pytrees.leaf_names(
                pytrees.flatten(value)[1], f"argument {names.get(place, place)}"
            )
        ]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if config.disable_jit:
                return self.function(*args, **kwargs)
            if state.trace is not EAGER or state.mode is not None or config.debug_nans:
                return Traced.__call__(*self.prepare(args, kwargs))
            for unpack, entry, rebuild in self.traces.get(self._options, ()):
                leaves = unpack(args, kwargs)
                if leaves is not None and (outputs := entry(leaves)) is not None:
                    return rebuild(outputs)
            return self._call_and_remember(args, kwargs)
        except Exception as error:
            trim(error)
            raise

    def _call_and_remember(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        traced, operands = self.prepare(args, kwargs)
        results = traced(operands)
        executable = traced.call.program.derived.get(Executable)
        if executable and not (traced.captured or state.named_axes):
            if traced.shortcut is None:
                arguments, static = self._separate(args, kwargs)
                if pytrees.flatten(tuple(arguments.values()))[1] != traced.arguments:
                    return results  # The call has changed one of its containers.
                program = executable.program
                weak = [*[False] * (len(program.outputs) - len(traced.weak)), *traced.weak]
                traced.shortcut = (
                    unpacker(len(args), arguments, static, program),
                    executable.checked_entry([x.weak_type for x in operands], weak),
                    rebuilder(traced.results, traced.weak, program.outputs),
                )
            others = [s for s in self.traces.get(self._options, ()) if s is not traced.shortcut]
            self.traces.remember(self._options, [traced.shortcut, *others][:_SHORTCUTS_TRIED])
        return results


class _Fixed(Jitted):
    """A lowered function: it takes only arguments like those of its first trace."""

    first: tuple[Signature, Traced] | None = None

    def _traced_for(self, key: Signature, arguments: Any, static: Any, sizes: list[str]) -> Traced:
        if self.first is None:
            self.first = key, super()._traced_for(key, arguments, static, sizes)
            self.traces = Cache(_TRACES_KEPT)  # Other wrappers' shortcuts take other arguments.
        lowered, traced = self.first
        if found := differences(
            key.strong(), lowered.strong(), self._leaf_names(arguments), static
        ):
            raise ArgumentError(
                f"this function was compiled for other arguments: {'; '.join(found)}.",
                "Convert the arguments, or call the jitted function, which compiles as needed.",
            )
        return self.traces.get(key) or self.traces.remember(key, traced.without_shortcut())


def _abstract(x: Array, names: Sequence[Any], sizes: dict[str, Dim]) -> tuple[Array, Any]:
    """`x`, checked against the sizes named so far, and its shape with names for dynamic axes."""
    if len(names) != x.ndim:
        raise ShapeError(
            f"dynamic_axes gives {tuple(names)} for an argument that is {x.type}.",
            "Give a name, or None, for each axis.",
        )
    pairs = list(zip(names, x.type.shape, strict=True))
    agreed = tuple(dim if name is None else sizes.setdefault(name, dim) for name, dim in pairs)
    for (name, dim), expected in zip(pairs, agreed, strict=True):
        if isinstance(dim, int) and isinstance(expected, int) and dim != expected:
            raise ShapeError(
                f"the dynamic axis {name!r} has size {expected} in one place and {dim} in another.",
                "Give axes that may differ different names.",
            )
    return conform(x, agreed), tuple(dim if name is None else name for name, dim in pairs)


def _trace(flat: Flattened, signature: Sequence[Any], size_names: Sequence[str]) -> Traced:
    with collector_paused(), using(Recording(state.trace, embed=True)) as recording:
        sizes = {}
        for name in size_names:
            var = recording.new_input(ArrayType((), INDEX)).variable
            var.label, var.nonnegative, sizes[name] = name, True, Size.of(var)
        inputs = [
            recording.new_input(ArrayType([sizes.get(dim, dim) for dim in shape], dtype), weak)
            for shape, dtype, weak in signature
        ]
        return Traced(*close_call(recording, flat(*inputs)), flat)


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    dynamic_axes: Mapping[Any, Any] | None = None,
    donate_argnums: Any = None,
    donate_argnames: Any = None,
    keep_unused: bool = False,
    inline: bool = False,
    device: Any = None,
    backend: str | None = None,
) -> Any:
    """Compile `fun` to native code, once for each combination of argument shapes and dtypes.

    Args:
        fun: A function of pytrees of arrays. Without it, `jit` returns a decorator.
        static_argnums: Arguments that stay Python values. Each new value compiles again.
        static_argnames: The same, by name.
        dynamic_axes: For an argument's position or name, a name or `None` for each axis. One
            compilation serves every size of a named axis; equal names have equal sizes.

    The other options are JAX's. They change no result, and plait has no use for them.

    Example:
        >>> total = plait.jit(lambda x: x.sum(), dynamic_axes={0: ("n",)})
        >>> float(total(pnp.ones(3))), float(total(pnp.ones(500)))
        (3.0, 500.0)
    """
    static = (*_as_tuple(static_argnums), *_as_tuple(static_argnames))
    if fun is None:
        return partial(Jitted, static=static, dynamic_axes=dynamic_axes)
    return Jitted(fun, static, dynamic_axes)
