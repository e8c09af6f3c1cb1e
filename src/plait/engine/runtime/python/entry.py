"""Python builtins that run compiled code: the tables for `entry.ll`."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from plait.engine.compiler.lowering.entry import Layout
from plait.engine.core.array import Array, Constant
from plait.engine.ir import Program
from plait.engine.runtime import linking

Entry = Callable[[list[Any]], Any]
_TAKES_ONE_OBJECT = 0x8  # METH_O
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # Places in NumPy's table of C functions.


def _slot_offset(name: str) -> int:
    probe, marker = object.__new__(Array), object()
    setattr(probe, name, marker)
    words = (ctypes.c_size_t * (Array.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(id(marker))


def _objects() -> list[int]:
    """The fields of `%Objects`."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = linking.capsule_pointer(capsule, None)
    api = (ctypes.c_size_t * (_SET_BASE_OBJECT + 1)).from_address(table)
    kinds = [Array, Constant, np.ndarray, float, int]
    objects = [*kinds, False, True, None, np.dtype(np.float64), np.dtype(np.int64)]
    return [*map(id, objects), api[_NEW_FROM_DESCR], api[_SET_BASE_OBJECT]]


PART = linking.Part(
    ("native/call", "python/hooks", "python/entry"),
    ("plait_enter",),
    {
        "HEADER_BYTES": object.__basicsize__,
        "KIND_OFFSET": object.__basicsize__ - 8,
        "DTYPE_KIND_OFFSET": object.__basicsize__ + 8,
        "DENSE_AND_ALIGNED": 0x101,
        "WRITABLE": 0x400,
    }
    | {f"{name.upper()}_OFFSET": _slot_offset(name) for name in ("contents", "type", "weak_type")},
    lambda: {"plait_objects": _objects()},
)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _method() -> int:
    method = _MethodDef(b"compiled", linking.address("plait_enter", PART), _TAKES_ONE_OBJECT)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))  # Builtins point to it until the end.
    return ctypes.addressof(method)


def make_entry(
    program: Program,
    places: Layout,
    code: Any,
    handler: Callable[[int, int, int], None],
    weak_inputs: Sequence[bool] | None,
    weak_outputs: Sequence[bool] | None,
) -> Entry:
    """A builtin from a list of arguments to a list of results.

    With `weak_inputs` it checks its arguments, which may be `Array`s, ndarrays and Python numbers,
    and returns `None` unless they are the program's. Without, it trusts them to be dense ndarrays.
    With `weak_outputs` results of static shape are `Array`s; all others are ndarrays.
    """
    alive: list[Any] = [code, handler]

    def pointer(array: Any, dtype: Any = np.int64) -> int:
        alive.append(np.require(array, dtype, ["C", "A"]))
        return alive[-1].ctypes.data

    def reference(thing: Any) -> int:
        alive.append(thing)
        return id(thing)

    cells = [0] * len(program.inputs) + [pointer(c.value, None) for c in places.constants]
    inputs, outputs = [], []
    for k, var in enumerate(program.inputs):
        if weak_inputs is None:
            inputs.append((-1, 0, 0, 0))
        else:
            shape = var.type.substitute(lambda size: ~program.inputs.index(size)).shape
            form = var.type.ndim, pointer(shape), reference(var.type.dtype)
            inputs.append((*form, id(bool(weak_inputs[k]))))
    for k, (output, cell) in enumerate(zip(program.outputs, places.output_cells, strict=True)):
        type = output.type
        cells += [0, *(dim if isinstance(dim, int) else 0 for dim in type.shape)]
        wrapping = 0, 0
        if weak_outputs is not None and not type.variables:
            wrapping = reference(type), id(bool(weak_outputs[k]))
        release = 0 if places.preallocated[k] else linking.address("plait_release")
        outputs.append((cell, type.ndim, reference(type.dtype), release, *wrapping))
    counts = len(inputs), len(outputs), len(cells)
    tables = map(pointer, (cells, inputs, outputs))
    description = np.array([code.address, id(handler), *counts, *tables, code.is_brief], np.int64)
    return _new_builtin(_method(), (description, alive), None)
