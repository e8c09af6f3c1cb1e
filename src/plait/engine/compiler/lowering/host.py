"""Operations without native code: compiled code hands their arrays to `evaluate` in Python."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from plait.engine.compiler.lowering.frames import Context
from plait.engine.ir import INDEX, ArrayType, Equation
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.scalars import call
from plait.engine.kernel.views import View


def _array_at(address: int, type: ArrayType) -> np.ndarray:
    shape: Any = type.shape
    size = math.prod(shape) * type.dtype.itemsize
    return np.ndarray(shape, type.dtype, memoryview((ctypes.c_char * size).from_address(address)))


class HostCall:
    """Takes the values of the equation's sizes, then the addresses of its operands and results."""

    def __init__(self, equation: Equation) -> None:
        self.operation = equation.operation
        self.types = [x.type for x in (*equation.operands, *equation.results)]
        self.arity = len(equation.operands)
        mentioned = [var for type in self.types for var in type.variables]
        self.sizes = list(dict.fromkeys([*self.operation.size_variables, *mentioned]))

    def __call__(self, *words: int) -> None:
        value_of = dict(zip(self.sizes, words, strict=False)).__getitem__
        arrays = [
            _array_at(address, type.substitute(value_of))
            for address, type in zip(words[len(self.sizes) :], self.types, strict=True)
        ]
        operands = arrays[: self.arity]
        for operand in operands:
            operand.flags.writeable = False
        with np.errstate(all=None if self.operation.calls_python else "ignore"):
            results = self.operation.substitute(value_of).evaluate(*operands)
        results = results if self.operation.multiple_results else [results]
        for target, result in zip(arrays[self.arity :], results, strict=True):
            target[...] = result


def lower_on_host(context: Context) -> list[View]:
    handler = HostCall(context.equation)
    current.module.note("callback", handler.operation.name)
    operands = [memory.dense(context.operand(k)) for k in range(handler.arity)]
    results = [
        context.new_result(k, accept=lambda view: view.is_dense)
        for k in range(len(context.result_types))
    ]
    values = [context.frame.values[var][()] for var in handler.sizes]
    values += [view.pointer for view in (*operands, *results)]
    words = memory.empty([len(values)], INDEX)
    for k, value in enumerate(values):
        words[k] = value
    site = current.module.site(handler)
    status = call("plait_call_back", INT32, control.CALL, site, words.pointer, len(values))
    control.fail_if(~status.equals(0))
    return results
