"""`plait export module:function`, whose arguments are described in text."""

from __future__ import annotations

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from plait.api.export.exported import CExport, export_c
from plait.api.jitting.jit import Jitted
from plait.api.signatures import ShapeDtypeStruct
from plait.engine.base.errors import ArgumentError
from plait.engine.core import pytrees
from plait.engine.ir.types import SHORT_NAMES

_DTYPES = {"bf16": "bfloat16", "bfloat16": "bfloat16"} | {
    name: dtype.name for dtype, short in SHORT_NAMES.items() for name in (short, dtype.name)
}
_HOW_TO_DESCRIBE = (
    "Describe each argument by a type such as f64, 'f64[4,4]' or 'i32[n]', by a variable of the "
    "module, or by a tuple, list or dict of those."
)


def _import(place: str) -> ModuleType:
    """A module of the current folder or of the installation, or the file at a path."""
    folder, name = os.path.split(place.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        raise ArgumentError(f"there is no module {place!r}.") from None


def _variable(module: ModuleType, name: str) -> Any:
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            raise ArgumentError(f"the module {module.__name__} has no {name!r}.")
        found = getattr(found, part)
    return found


def _extent(node: ast.expr) -> int | str:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    raise ValueError


def _described(node: Any, module: ModuleType) -> Any:
    """A pytree of examples and `ShapeDtypeStruct`s. The extent of a dynamic axis is its name."""
    match node:
        case ast.Name(name):
            return (
                ShapeDtypeStruct((), _DTYPES[name]) if name in _DTYPES else _variable(module, name)
            )
        case ast.Subscript(ast.Name(name), axes) if name in _DTYPES:
            extents = axes.elts if isinstance(axes, ast.Tuple) else [axes]
            return ShapeDtypeStruct(list(map(_extent, extents)), _DTYPES[name])
        case ast.Tuple(items) | ast.List(items):
            children = [_described(item, module) for item in items]
            return tuple(children) if isinstance(node, ast.Tuple) else children
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {ast.literal_eval(key or ""): _described(x, module) for key, x in pairs}
    return ast.literal_eval(node)


def _parsed(text: str, module: ModuleType) -> Any:
    try:
        return _described(ast.parse(text.strip().replace("[]", "[()]"), mode="eval").body, module)
    except ArgumentError as error:
        raise ArgumentError(str(error).splitlines()[0], _HOW_TO_DESCRIBE) from None
    except (SyntaxError, ValueError, TypeError):
        raise ArgumentError(f"{text!r} describes no argument.", _HOW_TO_DESCRIBE) from None


def _namesakes(function: Callable[..., Any], module: ModuleType) -> list[Any]:
    """For each parameter without a default, the module's variable of the same name."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if missing := [name for name in names if not hasattr(module, name)]:
        raise ArgumentError(f"nothing gives the type of {', '.join(missing)}.", _HOW_TO_DESCRIBE)
    return [getattr(module, name) for name in names]


def _axis_names(leaf: Any) -> tuple[str | None, ...]:
    return tuple(n if isinstance(n, str) else None for n in getattr(leaf, "shape", ()))


def _with_any_extents(leaf: Any) -> Any:
    if not any(_axis_names(leaf)):
        return leaf
    return ShapeDtypeStruct([2 if isinstance(n, str) else n for n in leaf.shape], leaf.dtype)


def export_named(
    name: str, descriptions: Sequence[str], output: str | None, target: str | None, cpu: str | None
) -> tuple[CExport, Sequence[Path]]:
    """Export and save the function `module:function`. The result includes the files' paths."""
    place, _, attribute = name.rpartition(":")
    if not (place and attribute) or Path(place).name.startswith("."):
        raise ArgumentError(f"{name!r} names no function.", "Write it as module:function.")
    function = _variable(module := _import(place), attribute)
    if not callable(function):
        raise ArgumentError(f"{name} is a {type(function).__name__}, not a function.")
    examples = [_parsed(text, module) for text in descriptions] or _namesakes(function, module)
    try:
        inspect.signature(function).bind(*examples)
    except TypeError as error:
        raise ArgumentError(f"these arguments do not fit {name}: {error}.") from None
    dynamic_axes = {
        k: pytrees.map_leaves(_axis_names, example)
        for k, example in enumerate(examples)
        if any(any(_axis_names(leaf)) for leaf in pytrees.flatten(example)[0])
    }
    if dynamic_axes:
        jitted = function if isinstance(function, Jitted) else Jitted(function, (), None)
        function = Jitted(jitted.function, jitted.static, jitted.dynamic_axes | dynamic_axes)
    arguments = pytrees.map_leaves(_with_any_extents, examples)
    exported = export_c(function, *arguments, target=target, cpu=cpu)
    return exported, exported.save(attribute.rpartition(".")[2] if output is None else output)
