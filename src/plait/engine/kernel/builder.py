"""Functions and modules under construction.

A pure instruction is shared with an equal one, and placed outside every loop that it does not
depend on. Instructions that no effect needs are dropped. That leaves little for LLVM's own
optimiser to do, which keeps compilation quick.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np

from plait.engine import tuning
from plait.engine.ir import INDEX, Program, Source
from plait.engine.kernel.instructions import (
    POINTER,
    UNCHANGING,
    Compound,
    Instruction,
    Region,
    length,
)
from plait.engine.kernel.target import Target

Kind = TypeVar("Kind", bound=Instruction)
CACHE_LINE = 64


class Function:
    """Returns whether it failed, if it can fail, unless it is pure and has a `result`.

    Besides its `parameters`, it gets the state of the running call. It owns a block of `scratch`
    memory, and slots for heap blocks, which are freed when it returns.

    Attributes:
        outer: For a task, the function whose values it can use. They pass through its cells.
        stored_parameters, stored_arguments: Integers that pass through memory: see `call_routine`.
        in_task: Whether it may run on one of the pool's threads.
        is_glue: Whether it does so little besides calls that LLVM need not optimise it.
        lanes: How many SIMD lanes the code now being generated runs in.
        mask: The lanes that are running, if not all are.
    """

    def __init__(self, outer: Function | None = None, in_task: bool = False) -> None:
        self.outer, self.in_task = outer, in_task
        self.parameters: list[Any] = []
        self.stored_parameters: list[Any] = []
        self.stored_arguments: dict[Instruction, list[Any]] = {}
        self.result: Any = None
        self.body = self.region = Region(self, None, None)
        self.lanes = 1
        self.mask: Any = None
        self.can_fail = self.is_glue = False
        self.length = 0
        self.captured: dict[Instruction, Instruction] = {}
        self.scratch: Any = None
        self.scratch_bytes = 0
        self.slots: Any = None
        self.heap_slots: list[Any] = []
        self.free_slots: dict[Any, None] = {}  # The latest is last.
        self._free_scratch: dict[int, list[int]] = defaultdict(list)
        self._shared: dict[Hashable, Any] = {}
        self._effects: list[Instruction] = []

    def given(self, value: Kind) -> Kind:
        """Make `value` one that the function has from its start."""
        value.region = self.body
        return value

    @contextmanager
    def inside(self, compound: Compound) -> Iterator[None]:
        """Generate the next region of a branch or loop."""
        outer = self.region
        self.region = Region(self, compound, outer)
        compound.regions.append(self.region)
        yield
        self.region.is_open, self.region = False, outer

    @property
    def is_in_loop(self) -> bool:
        region = self.region
        while region.owner is not None and region.owner.op != "loop":
            region = region.owner.region
        return region.owner is not None

    def local(self, value: Any) -> Any:
        """`value`, read from this task's cells if it belongs to an enclosing function."""
        if value.region is None or value.region.function is self:
            return value
        assert self.outer is not None, "a shared function uses a value that it was not given"
        if value not in self.captured:
            count = Instruction("constant", INDEX, detail=len(self.captured))
            cell = Instruction("offset", POINTER, 1, (self.parameters[0], count), 8)
            self.captured[value] = value.like("load", [cell], UNCHANGING)
            self.body.instructions += map(self.given, (cell, self.captured[value]))
        return self.captured[value]

    def pure(self, value: Kind) -> Kind:
        """Add an instruction that cannot trap and does not touch memory."""
        home = self.region.floor
        for operand in value.operands:
            if (region := operand.region) is not None:
                if region.function is not self:
                    value.operands = [self.local(x) for x in value.operands]
                    return self.pure(value)
                if region.depth > home.depth:
                    home = region
        key = (value.op, value.dtype, value.detail, *value.operands)
        if (found := self._shared.get(key)) is not None and found.region.is_open:
            return found
        value.region = home
        home.instructions.append(value)
        self._shared[key] = value
        return value

    def ordered(self, value: Kind) -> Kind:
        """Add an instruction that stays in place, but is dropped if its result is unused."""
        if self.outer is not None:
            value.operands = [self.local(x) for x in value.operands]
        value.region = self.region
        self.region.instructions.append(value)
        return value

    def effect(self, value: Kind) -> Kind:
        self._effects.append(self.ordered(value))
        return value

    def take_scratch(self, size: int) -> tuple[int, int]:
        """The start and size of a part of the scratch memory that is not in use."""
        unit = CACHE_LINE if size >= CACHE_LINE else 16
        size = -(-max(size, 1) // unit) * unit
        if free := self._free_scratch[size]:
            return free.pop(), size
        start = -(-self.scratch_bytes // unit) * unit
        self.scratch_bytes = start + size
        return start, size

    def free_scratch(self, start: int, size: int) -> None:
        self._free_scratch[size].append(start)

    @property
    def has_scratch_on_heap(self) -> bool:
        return self.scratch_bytes > tuning.LARGEST_STACK_FRAME

    @property
    def is_too_long(self) -> bool:
        return self.length > tuning.LONGEST_FUNCTION and self.result is None

    def finish(self) -> None:
        """Drop what is dead."""
        pending: list[Any] = self._effects + [self.result] * (self.result is not None)
        while pending:
            value = pending.pop()
            if value.is_live or value.region is None:
                continue
            value.is_live = True
            pending += value.operands
            if isinstance(value.detail, Instruction):
                pending.append(value.detail)
            if value.region.owner is not None:
                pending.append(value.region.owner)
        _keep_live(self.body)
        stops = any(x.op in ("fail_if", "spend") for x in self._effects)
        self.length = length(self.body.instructions)
        needs_memory = self.heap_slots or self.has_scratch_on_heap or self.is_too_long
        self.can_fail = bool(stops or needs_memory)
        self._shared, self._effects = {}, []


def _keep_live(region: Region) -> None:
    region.instructions = [x for x in region.instructions if x.is_live]
    for compound in region.instructions:
        if isinstance(compound, Compound):
            compound.merged = [x for x in compound.merged if x.is_live]
            for inner in compound.regions:
                _keep_live(inner)


class Site(NamedTuple):
    """A place where generated code stops with a `Failure`, or calls Python back."""

    handler: Any
    source: Source | None


class Note(NamedTuple):
    """An entry of `plait.explain`."""

    kind: str
    description: str
    depth: int
    source: Source | None
    body: Program | None

    @property
    def sources(self) -> frozenset[Source]:
        """The lines that it comes from."""
        inner = (equation.source for equation in (self.body.equations if self.body else ()))
        return frozenset(filter(None, [self.source, *inner]))


class Module:
    """The functions of one compiled program. A function comes after those that it calls.

    Attributes:
        function: The one that is being generated.
        routines: The functions that it calls, but that are compiled apart, with their symbols.
        source: The user's line that code is being generated for.
        depth: The number of the program's loops around that code.
        new_buffers: Those made since the compiler last looked for dead ones.
        limits: What `memory.at_most` was told.
        passed_constants: Views of the large literals, which each call passes in.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.function = self.entry = Function()
        self.functions: list[Function] = []
        self.shared_functions: dict[Hashable, Any] = {}
        self.uses: Counter[Hashable] = Counter()
        self.routines: dict[Any, str] = {}
        self.constants: dict[Hashable, Any] = {}
        self.sites: dict[Site, int] = {}
        self.notes: list[Note] = []
        self.source: Source | None = None
        self.depth = 0
        self.watch: Callable[[Any], Any] = nullcontext  # A context for the code of each equation.
        self.passed_constants: dict[Any, Any] = {}
        self.outlined_bodies: set[Program] = set()
        self.new_buffers: list[Any] = []
        self.limits: dict[Instruction, Any] = {}

    @contextmanager
    def defining(self, function: Function) -> Iterator[Function]:
        outer, self.function = self.function, function
        yield function
        self.function = outer
        function.finish()
        self.functions.append(function)

    def site(self, handler: Any) -> int:
        """Numbers start at 1. Site 0 stands for memory that could not be had, at no known line."""
        return self.sites.setdefault(Site(handler, self.source), len(self.sites) + 1)

    def note(self, kind: str, description: str, body: Program | None = None) -> None:
        self.notes.append(Note(kind, description, self.depth, self.source, body))


class _Current(threading.local):
    module: Module


current = _Current()


@contextmanager
def building(target: Target) -> Iterator[Module]:
    """Direct the kernel language's instructions into the entry function of a new module."""
    outer = getattr(current, "module", None)
    current.module = module = Module(target)
    try:
        # NumPy folds constants here, and would warn of their NaNs and overflows.
        with module.defining(module.entry), np.errstate(all="ignore"):
            yield module
    finally:
        current.module = outer  # type: ignore[assignment]
