"""The parameters of an exported function, and the code that passes them on to its program."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from plait.engine.compiler.lowering.entry import Layout
from plait.engine.compiler.lowering.frames import Frame
from plait.engine.ir import BOOL, INDEX, ArrayType, Program
from plait.engine.ir.kinds import is_complex, is_half
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import BYTE, load, store
from plait.engine.kernel.builder import Module, building
from plait.engine.kernel.instructions import INT32, POINTER
from plait.engine.kernel.scalars import Scalar, address, call, constant, parameter
from plait.engine.kernel.views import Buffer, View
from plait.engine.primitives.checks import NEGATIVE_SIZE


class Role(enum.Enum):
    SIZE = "the extent of a named axis, by value"
    NUMBER = "an argument without axes, by value"
    ARGUMENT = "the address of an argument"
    RESULT = "the address of memory for a result"
    NEW_RESULT = "where to put the address of a result that the function allocates"
    SHAPE = "where to put that result's extents"


class Parameter(NamedTuple):
    """`position` is that among the program's inputs, or among its outputs."""

    role: Role
    position: int
    type: ArrayType


def parameters_of(program: Program, size_count: int) -> list[Parameter]:
    """All but the scratch memory. The program's first `size_count` inputs are named sizes."""
    parameters, named = [], set(program.inputs[:size_count])
    for k, var in enumerate(program.inputs):
        is_number = not (var.type.ndim or is_complex(var.type.dtype) or is_half(var.type.dtype))
        role = Role.SIZE if k < size_count else Role.NUMBER if is_number else Role.ARGUMENT
        parameters.append(Parameter(role, k, var.type))
    for k, output in enumerate(program.outputs):
        is_known = named.issuperset(output.type.variables)
        roles = [Role.RESULT] if is_known else [Role.NEW_RESULT, Role.SHAPE]
        parameters += [Parameter(role, k, output.type) for role in roles]
    return parameters


def _new_parameter(given: Parameter) -> Scalar:
    if given.role not in (Role.SIZE, Role.NUMBER):
        return parameter(POINTER)
    return parameter(BYTE if given.type.dtype == BOOL else given.type.dtype)


def _apart_from(results: Sequence[Scalar], argument: View) -> Scalar:
    """The address of `argument`, or of a copy if one of the `results` would overwrite it."""
    is_shared = reduce(lambda a, b: a | b, (x.equals(argument.base) for x in results))
    (pointer,) = control.branch(
        is_shared, lambda: [memory.duplicate(argument).pointer], lambda: [argument.base]
    )
    return pointer


def _addresses_of_inputs(program: Program, values: dict[Parameter, Scalar]) -> list[Scalar]:
    sizes, addresses = Frame(program), []
    results: dict[ArrayType, list[Scalar]] = {}
    for given, value in values.items():
        if given.role is Role.RESULT:
            results.setdefault(given.type, []).append(value)
    for (role, position, type), value in list(values.items())[: len(program.inputs)]:
        if role is Role.ARGUMENT:
            if type in results:
                view = View(Buffer(), value, type.dtype, sizes.shape(type.shape))
                value = _apart_from(results[type], view)
            addresses.append(value)
            continue
        number = memory.tabulate((), lambda _, value=value: value)  # type: ignore[misc]
        if role is Role.SIZE:
            control.check(value >= 0, NEGATIVE_SIZE, value)
            sizes.values[program.inputs[position]] = number
        addresses.append(memory.in_memory(number, value.dtype).pointer)
    return addresses


def with_c_entry(
    inner: Module, program: Program, layout: Layout, parameters: Sequence[Parameter]
) -> Module:
    """A module whose entry takes the `parameters`, and calls that of the program's module."""
    with building(inner.target) as module:
        module.functions, module.sites, module.limits = inner.functions, inner.sites, inner.limits
        values = {given: _new_parameter(given) for given in parameters}
        store(control.CALL, 0, constant(0))  # The status.
        for given, value in values.items():
            if given.role is Role.NEW_RESULT:
                store(value, 0, address(None))
        cells = memory.empty([layout.size], INDEX).pointer
        constants = [memory.table(literal.value).pointer for literal in layout.constants]
        for cell, pointer in enumerate([*_addresses_of_inputs(program, values), *constants]):
            store(cells, cell, pointer)
        for given, value in values.items():
            if given.role is Role.RESULT:
                store(cells, layout.output_cells[given.position], value)
        inner.entry.can_fail = True
        entry: Any = inner.entry
        control.fail_if(~call(entry, INT32, control.CALL, cells).equals(0))
        for (role, position, type), value in values.items():
            if role is Role.NEW_RESULT:
                store(value, 0, load(cells, layout.output_cells[position], POINTER))
            for axis in range(type.ndim if role is Role.SHAPE else 0):
                store(value, axis, load(cells, layout.output_cells[position] + 1 + axis, INDEX))
    return module
