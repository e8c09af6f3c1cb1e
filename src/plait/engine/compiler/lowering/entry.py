"""The outermost function of a program's code, and how a call passes its arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.compiler.lowering.equations import lower_program
from plait.engine.compiler.lowering.frames import (
    OWN_BLOCK,
    Frame,
    deliver,
    take_blocks,
    temporaries,
)
from plait.engine.compiler.lowering.timing import Clocks
from plait.engine.ir import INDEX, ArrayType, Literal, Program
from plait.engine.ir.fingerprint import fingerprint, is_passed
from plait.engine.kernel.access import load_unchanging, offset_pointer, store
from plait.engine.kernel.builder import Module, building
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.memory import GUARDED, byte_count, in_registers
from plait.engine.kernel.scalars import call, lift, parameter
from plait.engine.kernel.target import Target
from plait.engine.kernel.views import Buffer, View


def _is_worth_preallocating(type: ArrayType) -> bool:
    size = type.estimated_size * type.dtype.itemsize
    return not (type.variables or GUARDED) and size <= tuning.LARGEST_PREALLOCATED


class Layout(NamedTuple):
    """The cells of a call, in order.

    They hold the address of each input, then that of each constant, and then for each output its
    address and its extents. The caller provides the memory of the outputs that are `preallocated`.
    For the others the code hands over a block.
    """

    constants: Sequence[Literal]
    output_cells: Sequence[int]
    preallocated: Sequence[bool]
    size: int

    @classmethod
    def of(cls, program: Program, fills_buffers: bool = False) -> Layout:
        """For a simplified program. Later passes keep its layout."""
        constants = list(filter(is_passed, fingerprint(program).externals))
        cell, cells = len(program.inputs) + len(constants), []
        for output in program.outputs:
            cells.append(cell)
            cell += 1 + output.type.ndim
        given = [fills_buffers or _is_worth_preallocating(x.type) for x in program.outputs]
        return cls(constants, cells, given, cell)


def _lower_entry(program: Program, places: Layout, module: Module) -> None:
    cells = parameter(POINTER)
    sizes = Frame(program)

    def view_at(cell: int, type: ArrayType, writable: bool = False) -> View:
        base = load_unchanging(cells, cell, POINTER)
        return View(Buffer(writable=writable), base, type.dtype, sizes.shape(type.shape))

    inputs: list[Any] = []
    for cell, var in enumerate(program.inputs):
        inputs.append(view_at(cell, var.type))
        if var.type.key == ((), INDEX):
            inputs[-1] = sizes.values[var] = in_registers(inputs[-1])
    for cell, literal in enumerate(places.constants, len(inputs)):
        module.passed_constants[literal] = view_at(cell, literal.type)
    types = [output.type for output in program.outputs]
    homes = {
        k: view_at(cell, type, writable=True)
        for k, (cell, type) in enumerate(zip(places.output_cells, types, strict=True))
        if places.preallocated[k]
    }
    handed = [k for k in range(len(types)) if k not in homes]
    with temporaries():
        frame = lower_program(program, inputs, [homes.get(k, OWN_BLOCK) for k in range(len(types))])
        outputs = frame.outputs()
        blocks = [outputs[k] for k in handed]
        deliver(list(homes.values()), [outputs[k] for k in homes], blocks)
        slots = take_blocks(blocks, [types[k].dtype for k in handed])
    for k, slot in zip(handed, slots, strict=True):
        shape = frame.shape(types[k].shape)
        cell, size = places.output_cells[k], byte_count(shape, types[k].dtype.itemsize)
        slot.is_handed_over = True
        call("plait_hand_over", None, slot.address, size, offset_pointer(cells, cell, INDEX))
        for axis, extent in enumerate(shape if types[k].variables else (), cell + 1):
            store(cells, axis, lift(extent))


def _outlined_bodies(program: Program) -> set[Program]:
    """The sub-programs that become functions: the frequent ones, and those among many others."""
    uses: Counter[Program] = Counter()
    crowded: set[Program] = set()
    pending = [program]
    while pending:
        inner = [body for e in pending.pop().equations for body in e.operation.subprograms]
        pending += [body for body in dict.fromkeys(inner) if body not in uses]
        uses.update(inner)
        if len(inner) > tuning.MOST_INLINED_LOOPS:
            crowded.update(inner)
    return crowded | {body for body, count in uses.items() if count >= tuning.FEWEST_SHARED_USES}


def lower(program: Program, places: Layout, target: Target, clocks: Clocks | None) -> Module:
    """The code of a fused program. Its entry takes the cells of `places`."""
    with building(target) as module:
        module.outlined_bodies = _outlined_bodies(program)
        if clocks is not None:
            module.watch = clocks.around
        _lower_entry(program, places, module)
    return module
