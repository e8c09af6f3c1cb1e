"""Python builtins that run compiled code: the tables for `native/entry.ll`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from plait.engine.compiler.lowering.entry import is_preallocated, layout
from plait.engine.ir import Program
from plait.engine.runtime import support

Entry = Callable[[list[Any]], Any]
_TAKES_ONE_OBJECT = 0x8  # METH_O
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _method() -> int:
    method = _MethodDef(b"compiled", support.address("plait_enter"), _TAKES_ONE_OBJECT)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))  # Builtins point to it until the end.
    return ctypes.addressof(method)


def make_entry(
    program: Program,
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

    places = layout(program)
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
        drop = 0 if is_preallocated(type) else support.address("plait_drop_block")
        outputs.append((cell, type.ndim, reference(type.dtype), drop, *wrapping))
    counts = len(inputs), len(outputs), len(cells)
    tables = map(pointer, (cells, inputs, outputs))
    description = np.array([code.address, id(handler), *counts, *tables, code.is_brief], np.int64)
    return _new_builtin(_method(), (description, alive), None)
