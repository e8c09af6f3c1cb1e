"""Calls of the simulator's routines: from compiled programs, and straight from Python.

A routine takes one pointer, to cells. The first cell holds the address of its integers, and the
others those of its arrays. That is how a compiled program takes its inputs too, so Python can call
the very same code without compiling anything around it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait.engine.compiler.lowering.entry import Layout
from plait.engine.cpu import llvm
from plait.engine.ir import INDEX, ArrayType, Program, Var
from plait.engine.kernel.access import load, offset_pointer, store
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import Routine, call_routine, stored_parameter
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.scalars import Scalar, lift
from plait.engine.kernel.views import View, scratch_cells
from plait.engine.runtime import linking, sites
from plait.engine.runtime.python.entry import Entry, make_entry

Generate = Callable[[Any, Scalar], None]  # Makes the code of a variant, given its cells.


def vector_bytes() -> int:
    """Of the CPU that code is being generated for, or else of this one."""
    module = getattr(current, "module", None)
    return (module.target if module else llvm.host()).vector_bytes


def arguments_in(cells: Scalar) -> tuple[Iterator[Scalar], Iterator[Scalar]]:
    """Inside a routine, its integers and the addresses of its arrays, in order."""
    integers = load(cells, 0, POINTER)
    return (
        (stored_parameter(load(integers, k, INDEX)) for k in itertools.count()),
        (load(cells, k, POINTER) for k in itertools.count(1)),
    )


def call_in_program(
    generate: Generate, variant: Hashable, integers: Sequence[Any], arrays: Sequence[View]
) -> None:
    """Generate a call. The arrays are dense."""
    with scratch_cells(1 + len(arrays) + len(integers)) as cells:
        first_integer = offset_pointer(cells, 1 + len(arrays), INDEX)
        words = [first_integer, *(x.pointer for x in arrays), *map(lift, integers)]
        for k, word in enumerate(words):
            store(cells, k, word)
        call_routine(generate, variant, cells, stored=integers)


@cache
def _entry(generate: Generate, variant: Hashable, inputs: int) -> Entry:
    address = linking.link_routine(Routine(generate, variant, (POINTER,)))
    signature = Program([Var(ArrayType((), INDEX)) for _ in range(inputs)], (), ())
    code = SimpleNamespace(address=address, is_brief=False)
    return make_entry(
        signature, Layout.of(signature), code, sites.Handler([], signature), None, None
    )


def call_now(
    generate: Generate, variant: Hashable, integers: Sequence[int], arrays: Sequence[np.ndarray]
) -> None:
    """Run it. The arrays that it writes to must be new ones."""
    dense = [x if x.flags.carray else np.require(x, None, ["C", "A"]) for x in arrays]
    _entry(generate, variant, 1 + len(arrays))([np.array(integers, INDEX), *dense])
