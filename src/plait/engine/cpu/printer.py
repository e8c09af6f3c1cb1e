"""The kernel language as LLVM text. No other Python code writes any."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir import BOOL
from plait.engine.ir.kinds import is_bool, is_floating, is_half, is_signed, kind_of
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.instructions import POINTER, Compound, Instruction, Region

_ELEMENTS = {
    BOOL: "i1",
    POINTER: "ptr",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
} | {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
_SUFFIXES = {"float": "f32", "double": "f64", "ptr": "p0"}
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 100000}'
# For floats, signed integers, and the rest.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
} | {op: (op,) * 3 for op in ("udiv", "urem", "and", "or", "xor", "shl")}


def _element(dtype: np.dtype) -> str:
    """A 16-bit float is its bits. As `half` or `bfloat`, even moving it could call a library."""
    return "i16" if is_half(dtype) else _ELEMENTS[dtype]


@cache
def _type(dtype: np.dtype | None, lanes: int = 1) -> str:
    # On x86, LLVM 20 can abort on other vectors, such as six doubles, when it joins parts of one.
    assert lanes.bit_count() == 1, "the length of a vector must be a power of two"
    element = "void" if dtype is None else _element(dtype)
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _suffix(x: Instruction) -> str:
    """How the name of an overloaded intrinsic spells the type of `x`."""
    element = _element(x.dtype)
    return f"v{x.lanes}" * (x.lanes > 1) + _SUFFIXES.get(element, element)


def _number(number: Any, dtype: np.dtype) -> str:
    if is_floating(dtype):
        if is_half(dtype):
            return str(np.array(number, dtype).view(np.int16))
        return "0x" + struct.pack(">d", number).hex().upper()
    if is_bool(dtype):
        return "true" if number else "false"
    half = 1 << 8 * dtype.itemsize - 1
    return str(number - 2 * half if number >= half else number)


def _constant(x: Instruction) -> str:
    element = _element(x.dtype)
    if isinstance(x.detail, tuple):
        return f"<{', '.join(f'{element} {_number(number, x.dtype)}' for number in x.detail)}>"
    number = _number(x.detail, x.dtype)
    return number if x.lanes == 1 else f"splat ({element} {number})"


def _conversion(source: np.dtype, target: np.dtype) -> str:
    is_wider = target.itemsize > source.itemsize or source == BOOL
    if target == POINTER:
        return "inttoptr"
    if is_floating(source):
        return "fpext" if is_wider else "fptrunc"
    if is_floating(target):
        return "sitofp" if is_signed(source) else "uitofp"
    return ("sext" if is_signed(source) else "zext") if is_wider else "trunc"


class _Symbols:
    """What the functions of a module share."""

    def __init__(self) -> None:
        self.functions: dict[Function, str] = {}
        self.tables: dict[bytes, str] = {}
        self.declarations: dict[str, str] = {}

    def name(self, symbol: Any) -> str:
        if isinstance(symbol, bytes):
            return self.tables.setdefault(symbol, f"@table{len(self.tables)}")
        if isinstance(symbol, Function):
            return self.functions[symbol]
        return "null" if symbol is None else f"@{symbol}"


class _FunctionPrinter:
    def __init__(self, function: Function, symbols: _Symbols) -> None:
        self.function, self.symbols = function, symbols
        self.lines: list[str] = []
        self.label = "start"
        self.count = 0
        self.exits: list[str] = []  # The label after each loop around the current instruction.
        self.spends = False

    def _fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def _begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def _name(self, x: Instruction) -> str:
        if x.name:
            return x.name
        if x.op == "symbol":
            return self.symbols.name(x.detail)
        x.name = (
            _constant(x) if x.op == "constant" else "poison" if x.op == "undefined" else "%call"
        )
        return x.name

    def _typed(self, x: Instruction) -> str:
        return f"{_type(x.dtype, x.lanes)} {x.name or self._name(x)}"

    def _listed(self, operands: Sequence[Instruction]) -> str:
        return ", ".join(map(self._typed, operands))

    def _call(self, name: str, result: str, arguments: Sequence[str]) -> str:
        """A call of a function from outside. Each argument is a type and then a value."""
        if name not in self.symbols.declarations:
            types = [x[: x.index(">") + 1] if x[0] == "<" else x.split()[0] for x in arguments]
            self.symbols.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        return f"call {result} @{name}({', '.join(arguments)})"

    def _call_on_operands(self, name: str, x: Instruction) -> str:
        return self._call(name, _type(x.dtype, x.lanes), list(map(self._typed, x.operands)))

    # The right-hand side of each instruction

    def binary(self, x: Instruction) -> str:
        a, b = x.operands
        kind = kind_of(a.dtype)
        opcode = _BINARY[x.op][0 if kind == "f" else 1 if kind == "i" else 2]
        return f"{opcode} {self._typed(a)}, {b.name or self._name(b)}"

    def neg(self, x: Instruction) -> str:
        return f"fneg {self._listed(x.operands)}"

    def _convert_float16(self, x: Instruction, a: Instruction) -> str:
        """To or from float32, for a target that has such instructions."""
        half, between = "half" if x.lanes == 1 else f"<{x.lanes} x half>", self._fresh("%h")
        first, second = ("fptrunc", "bitcast") if is_half(x.dtype) else ("bitcast", "fpext")
        self.lines.append(f"{between} = {first} {self._typed(a)} to {half}")
        return f"{second} {half} {between} to {_type(x.dtype, x.lanes)}"

    def convert(self, x: Instruction) -> str:
        (a,) = x.operands
        if is_half(a.dtype) or is_half(x.dtype):
            return self._convert_float16(x, a)
        if is_floating(a.dtype) and not is_floating(x.dtype):
            sign = "s" if is_signed(x.dtype) else "u"
            return self._call_on_operands(f"llvm.fpto{sign}i.sat.{_suffix(x)}.{_suffix(a)}", x)
        return f"{_conversion(a.dtype, x.dtype)} {self._typed(a)} to {_type(x.dtype, x.lanes)}"

    def bitcast(self, x: Instruction) -> str:
        return f"bitcast {self._listed(x.operands)} to {_type(x.dtype, x.lanes)}"

    def any(self, x: Instruction) -> str:
        return self._call_on_operands(f"llvm.vector.reduce.or.{_suffix(x.operands[0])}", x)

    def select(self, x: Instruction) -> str:
        a, b, condition = x.operands
        return f"select {self._listed((condition, a, b))}"

    def builtin(self, x: Instruction) -> str:
        return self._call_on_operands(f"llvm.{x.detail}.{_suffix(x)}", x)

    def libm(self, x: Instruction) -> str:
        return self._call_on_operands(x.detail, x)

    def shuffle(self, x: Instruction) -> str:
        order = ", ".join([f"i32 {pick}" for pick in x.detail])
        return f"shufflevector {self._listed(x.operands)}, <{x.lanes} x i32> <{order}>"

    def extract(self, x: Instruction) -> str:
        return f"extractelement {self._listed(x.operands)}"

    def insert(self, x: Instruction) -> str:
        return f"insertelement {self._listed(x.operands)}"

    def offset(self, x: Instruction) -> str:
        return f"getelementptr [{x.detail} x i8], {self._listed(x.operands)}"

    def _masked(self, verbs: Sequence[str], value: Instruction, x: Instruction) -> Any:
        """The name of a masked intrinsic, and its arguments for addresses, alignment and mask."""
        pointer, mask = x.operands[0], x.operands[-1]
        name = f"llvm.masked.{verbs[pointer.lanes > 1]}.{_suffix(value)}.{_suffix(pointer)}"
        return name, [self._typed(pointer), f"i32 {value.dtype.itemsize}", self._typed(mask)]

    def load(self, x: Instruction) -> str:
        type = _type(x.dtype, x.lanes)
        if len(x.operands) == 1:
            return f"load {type}, {self._typed(x.operands[0])}, align {x.dtype.itemsize}"
        name, arguments = self._masked(("load", "gather"), x, x)
        return self._call(name, type, [*arguments, f"{type} zeroinitializer"])

    def store(self, x: Instruction) -> str:
        pointer, value, *mask = x.operands
        if not mask:
            return f"store {self._listed((value, pointer))}, align {value.dtype.itemsize}"
        name, arguments = self._masked(("store", "scatter"), value, x)
        return self._call(name, "void", [self._typed(value), *arguments])

    def atomic_add(self, x: Instruction) -> str:
        return f"atomicrmw add {self._listed(x.operands)} monotonic"

    def call(self, x: Instruction) -> str:
        if not isinstance(x.detail, Function):
            return self._call_on_operands(x.detail, x)
        name = self.symbols.name(x.detail)
        return f"call {_type(x.dtype, x.lanes)} {name}({self._listed(x.operands)})"

    # Instructions that end a block

    def _fail_if(self, condition: str) -> None:
        rest = self._fresh("b")
        self.lines.append(f"br i1 {condition}, label %failed, label %{rest}{_RARELY}")
        self._begin(rest)

    def fail_if(self, x: Instruction) -> None:
        self._fail_if(self._name(x.operands[0]))

    def spend(self, x: Instruction) -> None:
        self.spends = True
        n, poll = self._fresh("fuel"), self._call("plait_poll", "i32", ["ptr %call"])
        self.lines.append(
            f"%{n}.old = load i64, ptr %fuel\n%{n} = sub i64 %{n}.old, {x.detail}\n"
            f"store i64 %{n}, ptr %fuel\n%{n}.out = icmp sle i64 %{n}, 0\n"
            f"br i1 %{n}.out, label %{n}.poll, label %{n}.rest{_RARELY}\n{n}.poll:\n"
            f"store i64 {tuning.WORK_BETWEEN_POLLS}, ptr %fuel\n%{n}.status = {poll}\n"
            f"%{n}.stop = icmp ne i32 %{n}.status, 0\n"
            f"br i1 %{n}.stop, label %failed, label %{n}.rest{_RARELY}"
        )
        self._begin(f"{n}.rest")

    def _merge(self, x: Instruction, labels: Sequence[str]) -> str:
        sources = ", ".join(
            f"[{self._name(v)}, %{b}]" for v, b in zip(x.operands, labels, strict=True)
        )
        return f"{x.name} = phi {_type(x.dtype, x.lanes)} {sources}"

    def branch(self, x: Compound) -> None:
        join, has_else = self._fresh("b"), bool(x.regions[1].instructions)
        starts = self._fresh("b"), self._fresh("b") if has_else else join
        targets = f"label %{starts[0]}, label %{starts[1]}{_RARELY if x.detail else ''}"
        self.lines.append(f"br {self._listed(x.operands)}, {targets}")
        ends = [self.label] * 2
        for arm in range(1 + has_else):
            self._begin(starts[arm])
            self._region(x.regions[arm])
            self.lines.append(f"br label %{join}")
            ends[arm] = self.label
        self._begin(join)
        for result in x.merged:
            result.name = self._fresh("%v")
            self.lines.append(self._merge(result, ends))

    def loop(self, x: Compound) -> None:
        before, head = self.label, self._fresh("b")
        self.exits.append(self._fresh("b"))
        self.lines.append(f"br label %{head}")
        self._begin(head)
        place = len(self.lines)
        self.lines.append("")  # The carried values go here, once their next values have names.
        for carried in x.merged:
            carried.name = self._fresh("%v")
        self._region(x.regions[0])
        self.lines.append(f"br label %{head}")
        self.lines[place] = "\n".join(self._merge(v, (before, self.label)) for v in x.merged)
        self._begin(self.exits.pop())

    def exit_unless(self, x: Instruction) -> None:
        rest = self._fresh("b")
        self.lines.append(f"br {self._listed(x.operands)}, label %{rest}, label %{self.exits[-1]}")
        self._begin(rest)

    def _region(self, region: Region) -> None:
        for x in region.instructions:
            if (text := _RULES[x.op](self, x)) is None:
                continue
            if x.dtype is not None:
                self.count += 1
                x.name = f"%v{self.count}"
                text = f"{x.name} = {text}"
            self.lines.append(text)

    def _frame(self) -> tuple[list[str], list[str]]:
        """The lines that set up the function's memory, and those that free it."""
        function, setup, release = self.function, [], []
        size, slots = function.scratch_bytes, len(function.heap_slots)
        if self.spends:
            setup += ["%fuel = alloca i64", f"store i64 {tuning.WORK_BETWEEN_POLLS}, ptr %fuel"]
        if slots := slots + function.has_scratch_on_heap:
            setup.append(f"%slots = alloca [{2 * slots} x i64]")
            clear = ["ptr %slots", "i8 0", f"i64 {16 * slots}", "i1 false"]
            setup.append(self._call("llvm.memset.p0.i64", "void", clear))
            release.append(
                self._call("plait_release_slots", "void", ["ptr %slots", f"i64 {slots}"])
            )
        if function.has_scratch_on_heap:
            arguments = ["ptr %call", "i64 0", "ptr %slot", f"i64 {size}", "i64 0"]
            return [
                *setup,
                f"%slot = getelementptr [2 x i64], ptr %slots, i64 {slots - 1}",
                f"%scratch = {self._call('plait_reserve', 'ptr', arguments)}",
                "%lacks_scratch = icmp eq ptr %scratch, null",
                f"br i1 %lacks_scratch, label %failed, label %start{_RARELY}",
            ], release
        if size:
            setup.append(f"%scratch = alloca [{size} x i8], align 64")
        return [*setup, "br label %start"], release

    def definition(self, has_status: bool) -> tuple[str, str]:
        """The result type, and the text from the parameters on."""
        function, result = self.function, self.function.result
        for k, parameter in enumerate(function.parameters):
            parameter.name = f"%p{k}"
        for given in (function.scratch, function.slots):
            if given is not None:
                given.name = f"%{given.op}"
        self._begin("start")
        self._region(function.body)
        setup, release = self._frame()
        parameters = list(map(self._typed, function.parameters))
        if result is not None:
            type, end = _type(result.dtype, result.lanes), [f"ret {self._typed(result)}"]
        elif has_status:
            type, end = "i32", [*release, "ret i32 0", "failed:", *release, "ret i32 1"]
        else:
            type, end = "void", ["ret void"]
        parameters[:0] = ["ptr %call"] * (result is None)
        body = "\n".join(["frame:", *setup, *self.lines, *end])
        return (
            type,
            f"({', '.join(parameters)}) nounwind {'optnone ' * function.is_glue}#0 {{\n{body}\n}}",
        )


_RULES: dict[str, Callable[..., str | None]] = dict.fromkeys(_BINARY, _FunctionPrinter.binary) | {
    name: rule for name, rule in vars(_FunctionPrinter).items() if not name.startswith("_")
}


def llvm_text(module: Module, entry_name: str = "program") -> str:
    """Functions that have the same text are defined once."""
    symbols = _Symbols()
    parts: list[str] = []
    defined: dict[tuple[str, str], str] = {}
    for function in module.functions:
        is_entry = function is module.entry
        type, rest = _FunctionPrinter(function, symbols).definition(function.can_fail or is_entry)
        if is_entry:
            parts.insert(0, f"define {type} @{entry_name}{rest}")
        elif (type, rest) not in defined:
            defined[type, rest] = name = f"@kernel{len(defined)}"
            parts.append(f"define internal {type} {name}{rest}")
        symbols.functions[function] = defined.get((type, rest), f"@{entry_name}")
    for content, name in symbols.tables.items():
        escaped = "\\" + content.hex("\\") if content else ""
        parts.append(f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 64')
    width = f'"min-legal-vector-width"="{8 * module.target.vector_bytes}"'
    return "\n".join(
        [*parts, *symbols.declarations.values(), f"attributes #0 = {{ noinline {width} }}"]
    )
