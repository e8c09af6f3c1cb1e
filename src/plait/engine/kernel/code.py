"""LLVM functions under construction.

Pure instructions are shared and placed outside every loop that they do not depend on, and those
that no side effect needs are left out of the text. LLVM's own optimiser then has little to do,
which is what keeps compilation quick.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from plait.engine.ir import Program, Source


class Target(NamedTuple):
    """The CPU that code is generated for."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    has_fma: bool


class Value:
    """An instruction and its result, or a constant. `text` has `{0}`, `{1}`... for operands."""

    __slots__ = ("live", "llvm_type", "name", "operands", "scope", "text")

    def __init__(self, llvm_type: str, text: str = "", operands: Sequence[Value] = ()) -> None:
        self.llvm_type = llvm_type
        self.text = text
        self.operands = operands
        self.name = text  # Constants are their own name; instructions are numbered when printed.
        self.scope: Scope | None = None
        self.live = False


class Block:
    __slots__ = ("end", "instructions", "label")

    def __init__(self, label: str) -> None:
        self.label = label
        self.instructions: list[Value] = []
        self.end = Value("void", "unreachable")


class Scope:
    """A function's body, a loop's body or an arm of a branch."""

    __slots__ = ("block", "depth", "floor", "function", "shared")

    def __init__(self, function: Function, block: Block, outer: Scope | None, is_loop: bool):
        self.function = function
        self.block = block
        self.depth: int = outer.depth + 1 if outer else 0
        # Work may move out of loops, as far as the innermost branch.
        self.floor: Scope = outer.floor if outer and is_loop else self
        self.shared: dict[Hashable, Any] = {}


class Function:
    """`i32 f(ptr call, ptr cells, i64 task)`, which returns zero unless it has failed."""

    def __init__(self, module: Module, outer: Function | None) -> None:
        self.module = module
        self.outer = outer
        self.blocks: list[Block] = []
        self.entry = self.new_block()
        self.scopes = [Scope(self, self.entry, None, False)]
        self.roots: list[Value] = []
        self.captured: dict[int, tuple[Value, Value]] = {}
        self.stack: list[str] = []
        self.stack_bytes = 0
        self.slot_count = 0
        self.free_slots: list[Any] = []
        self.lanes = 1
        self.mask: Any = None  # The lanes that are running, if not all.

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{len(self.blocks)}"))
        return self.blocks[-1]

    @property
    def block(self) -> Block:
        return self.scopes[-1].block

    def continue_in(self, block: Block) -> None:
        self.scopes[-1].block = block

    @contextmanager
    def scope(self, block: Block, is_loop: bool) -> Iterator[None]:
        self.scopes.append(Scope(self, block, self.scopes[-1], is_loop))
        yield
        self.scopes.pop()

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Place pure instructions where all of the function can use them."""
        scopes, block = self.scopes, self.scopes[0].block
        self.scopes, scopes[0].block = scopes[:1], self.entry
        yield
        self.scopes, scopes[0].block = scopes, block

    def local(self, value: Any) -> Any:
        """`value`, read from this function's cells if it belongs to an enclosing function."""
        if value.scope is None or value.scope.function is self:
            return value
        if id(value) not in self.captured:
            cell = Value("ptr", f"getelementptr i64, ptr %cells, i64 {len(self.captured)}")
            copy = value.like(f"load {value.llvm_type}, ptr {{0}}", [cell])
            cell.scope = copy.scope = self.scopes[0]
            self.entry.instructions += [cell, copy]
            self.captured[id(value)] = value, copy
        return self.captured[id(value)][1]

    def pure(self, value: Any) -> Any:
        """Add an instruction that cannot trap and does not touch memory."""
        value.operands = operands = tuple([self.local(x) for x in value.operands])
        home = self.scopes[-1].floor
        for operand in operands:
            if operand.scope is not None and operand.scope.depth > home.depth:
                home = operand.scope
        key = (value.text, value.dtype, *[x.name if x.scope is None else id(x) for x in operands])
        for scope in self.scopes[: home.depth + 1]:
            if key in scope.shared:
                return scope.shared[key]
        value.scope = home
        home.block.instructions.append(value)
        home.shared[key] = value
        return value

    def ordered(self, value: Any) -> Any:
        """Add an instruction that stays in place, but is dropped if its result is unused."""
        value.operands = [self.local(x) for x in value.operands]
        value.scope = self.scopes[-1]
        value.scope.block.instructions.append(value)
        return value

    def effect(self, value: Any) -> Any:
        self.roots.append(self.ordered(value))
        return value

    def end_block(self, text: str, *operands: Value, block: Block | None = None) -> None:
        end = Value("void", text, [self.local(x) for x in operands])
        (block or self.block).end = end
        self.roots.append(end)

    def reserve_stack(self, size: int) -> str:
        """The name of `size` bytes that last as long as the function runs."""
        self.stack_bytes += size
        self.stack.append(f"%s{len(self.stack)} = alloca [{size} x i8], align 32")
        return f"%s{len(self.stack) - 1}"

    def _mark_live(self) -> None:
        pending = list(self.roots)
        while pending:
            value = pending.pop()
            if not value.live:
                value.live = True
                pending += [x for x in value.operands if x.scope is not None]

    def body_text(self) -> str:
        self._mark_live()
        count = 0
        for block in self.blocks:
            block.instructions = [value for value in block.instructions if value.live]
            for value in block.instructions:
                value.name = f"%v{count}"
                count += 1
        lines = ["start:", *self.stack, "%fuel = alloca i64", f"store i64 {FUEL}, ptr %fuel"]
        release = []
        if slots := self.slot_count:
            lines.append(f"%slots = alloca [{2 * slots} x i64]")
            lines.append(f"store [{2 * slots} x i64] zeroinitializer, ptr %slots")
            self.module.declare("plait_release_slots", "void", ["ptr", "i64"])
            release = [f"call void @plait_release_slots(ptr %slots, i64 {slots})"]
        lines.append("br label %b0")
        for block in self.blocks:
            lines.append(f"{block.label}:")
            for value in (*block.instructions, block.end):
                text = value.text.format(*[x.name for x in value.operands])
                lines.append(text if value.llvm_type == "void" else f"{value.name} = {text}")
        lines += ["done:", *release, "ret i32 0", "failed:", *release, "ret i32 1"]
        return "\n".join(lines)


# Loops count down this many estimated operations between looks at the clock and the cancel flag.
FUEL = 1 << 18


class Site(NamedTuple):
    """A place where generated code hands over to Python, to raise an error or to call back."""

    handler: Callable[..., Any]
    source: Source | None


class Note(NamedTuple):
    """An entry of `plait.explain`."""

    kind: str
    description: str
    sources: frozenset[Source]
    depth: int


class Module:
    """The functions of one compiled program."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.function = Function(self, None)
        self.bodies: dict[str, str] = {}
        self.shared_functions: dict[Hashable, str] = {}
        self.declarations: dict[str, str] = {}
        self.tables: dict[bytes, str] = {}
        self.sites: dict[Site, int] = {}
        self.notes: list[Note] = []
        self.source: Source | None = None
        self.watch: Callable[[Any], Any] = nullcontext  # A context for the code of each equation.
        self.depth = 0  # Of the loops of the program, for notes.
        self.passed_constants: dict[Any, Any] = {}  # Views of the literals that calls pass in.
        self.new_buffers: list[Any] = []  # Made since the compiler last looked for dead ones.

    def declare(self, name: str, result: str, parameters: Sequence[str]) -> None:
        self.declarations[name] = f"declare {result} @{name}({', '.join(parameters)})"

    def define(self, function: Function) -> str:
        """Finish `function` and return its name. Equal functions are compiled once."""
        return self.bodies.setdefault(function.body_text(), f"@kernel{len(self.bodies)}")

    def table(self, content: bytes) -> str:
        return self.tables.setdefault(content, f"@table{len(self.tables)}")

    def site(self, handler: Callable[..., Any]) -> int:
        return self.sites.setdefault(Site(handler, self.source), len(self.sites))

    def note(self, kind: str, description: str, body: Program | None = None) -> None:
        sources = [self.source, *(equation.source for equation in (body.equations if body else ()))]
        self.notes.append(Note(kind, description, frozenset(filter(None, sources)), self.depth))

    def text(self) -> str:
        """The LLVM module, whose outermost function is named `program`."""
        self.function.end_block("br label %done")
        signature = "(ptr %call, ptr %cells, i64 %task) nounwind #0"
        parts = [f"define i32 @program{signature} {{\n{self.function.body_text()}\n}}"]
        for body, name in self.bodies.items():
            parts.append(f"define internal i32 {name}{signature} {{\n{body}\n}}")
        for content, name in self.tables.items():
            escaped = "\\" + content.hex("\\") if content else ""
            parts.append(f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 32')
        bits = 8 * self.target.vector_bytes
        attributes = f'attributes #0 = {{ noinline "min-legal-vector-width"="{bits}" }}'
        return "\n".join([*parts, *self.declarations.values(), attributes])


class _Current(threading.local):
    module: Module


current = _Current()


@contextmanager
def building(target: Target) -> Iterator[Module]:
    """Direct the kernel language's instructions into a new module."""
    outer = getattr(current, "module", None)
    current.module = Module(target)
    try:
        yield current.module
    finally:
        current.module = outer  # type: ignore[assignment]
