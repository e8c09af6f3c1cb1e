"""A simplified program as an LLVM module, and how a call passes its arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

from plait.engine.base.config import config
from plait.engine.compiler.lowering.equations import lower_program
from plait.engine.compiler.lowering.frames import (
    OWN_BLOCK,
    Frame,
    deliver,
    take_blocks,
    temporaries,
)
from plait.engine.compiler.lowering.timing import Clocks
from plait.engine.compiler.passes.folding import LARGEST_EMBEDDED
from plait.engine.compiler.passes.fuse import fuse
from plait.engine.compiler.passes.tiling import tile_stencils
from plait.engine.ir import INDEX, ArrayType, Literal, Program
from plait.engine.ir.verify import verify
from plait.engine.kernel.access import load, store
from plait.engine.kernel.code import Module, Target, building
from plait.engine.kernel.memory import GUARDED, byte_count, in_registers, trim
from plait.engine.kernel.scalars import POINTER, address, argument, lift
from plait.engine.kernel.views import Buffer, View

# The caller allocates results up to this many bytes. The code hands over blocks for larger ones.
_LARGEST_PREALLOCATED = -1 if GUARDED else 1 << 16


def is_passed(atom: object) -> bool:
    """Whether it is a constant too large to be part of the code."""
    return isinstance(atom, Literal) and atom.value.size > LARGEST_EMBEDDED


def is_preallocated(type: ArrayType) -> bool:
    return not type.variables and type.estimated_size * type.dtype.itemsize <= _LARGEST_PREALLOCATED


class Layout(NamedTuple):
    """The cells of a call: the address of each input, then of each constant, then for each output
    its address and its extents."""

    constants: list[Literal]
    output_cells: list[int]
    size: int


def _all_atoms(program: Program) -> list[object]:
    atoms: list[object] = [*program.outputs]
    for equation in program.equations:
        atoms += equation.operands
        for inner in equation.operation.subprograms:
            atoms += _all_atoms(inner)
    return atoms


def layout(program: Program) -> Layout:
    constants = list(dict.fromkeys(filter(is_passed, _all_atoms(program))))
    cell, cells = len(program.inputs) + len(constants), []
    for output in program.outputs:
        cells.append(cell)
        cell += 1 + output.type.ndim
    return Layout(constants, cells, cell)  # type: ignore[arg-type]


def _lower_entry(program: Program, places: Layout, module: Module) -> None:
    cells = argument("%cells", POINTER)
    sizes = Frame(program)

    def view_at(cell: int, type: ArrayType, writable: bool = False) -> View:
        base = load(cells, cell, POINTER)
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
        if is_preallocated(type)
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
        trim(slot, byte_count(shape, types[k].dtype.itemsize))
        words = [slot.read()[0], *map(lift, shape)]
        for cell, word in enumerate(words, places.output_cells[k]):
            store(cells, cell, word)
        slot.write([address("null"), 0])


def generate(
    program: Program, target: Target, clocks: Clocks | None = None
) -> tuple[Program, Module]:
    """The fused form of a simplified program, and its code."""
    fused = fuse(tile_stencils(program))
    if config.verify:
        verify(fused)
    with building(target) as module:
        if clocks is not None:
            module.watch = clocks.around
        _lower_entry(fused, layout(program), module)
    return fused, module
