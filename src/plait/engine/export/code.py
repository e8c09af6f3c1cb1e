"""A program as one module of LLVM text that holds all it needs, with a C function as its entry."""

from __future__ import annotations

import re
import string
from pathlib import Path

from plait.engine.base.errors import UnsupportedError
from plait.engine.base.state import blaming
from plait.engine.compiler.pipeline import TO_KERNELS, TO_TEXT, Compilation, Options
from plait.engine.cpu import llvm
from plait.engine.cpu.libraries import SYMBOL_PREFIX
from plait.engine.export import scratch
from plait.engine.export.interface import Role, parameters_of, with_c_entry
from plait.engine.export.messages import message_table
from plait.engine.ir import INDEX, Program
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.instructions import Compound, Instruction, Region
from plait.engine.kernel.target import Target
from plait.engine.runtime import linking
from plait.engine.systems import system_of

# The public functions are the entry and three more, whose names start with the entry's.
SUFFIXES = ("", "_message", "_scratch_bytes", "_free")
_ENTRY = "plait_exported"
_CALL_BYTES = 88  # Of a `%Call`.
# Fortran takes the length of each string after all other arguments. No routine has more than four.
_STRING_LENGTHS = [Instruction("constant", INDEX, detail=1)] * 4
_WITHOUT_PYTHON = "Leave it out, or compute it before the call and pass it as an argument."
_FOLDER = Path(__file__).parent
_NAMED = re.compile(r"^(?:define|declare) [^@]*@([\w.]+)\(", re.MULTILINE)


def _refuse_callbacks(module: Module) -> None:
    for handler, source in module.sites:
        if operation := getattr(handler, "operation", None):
            with blaming(source):
                raise UnsupportedError(
                    f"{operation.name} calls back into Python, so it cannot be exported.",
                    getattr(operation, "native_alternative", _WITHOUT_PYTHON),
                )


def _include_routines(module: Module) -> None:
    """Make the routines that the module calls, and those that they call, functions of its own."""
    entries: dict[str, Function] = {}
    functions: list[Function] = []

    def include(caller: Module) -> None:
        for routine, symbol in caller.routines.items():
            if symbol not in entries:
                include(inner := routine.module(module.target))
                entries[symbol], inner.entry.can_fail = inner.entry, True
                module.limits |= inner.limits
        functions.extend(caller.functions)

    include(module)
    module.functions = functions
    for x in (x for function in functions for x in function.body.walk()):
        if x.op == "call":
            x.detail = entries.get(x.detail, x.detail)


def _drop_polls(region: Region) -> None:
    """Nothing can ask an exported function to stop."""
    region.instructions = [x for x in region.instructions if x.op != "spend"]
    for x in region.instructions:
        for inner in x.regions if isinstance(x, Compound) else ():
            _drop_polls(inner)


def _fortran_calls(module: Module) -> list[Instruction]:
    calls = (x for function in module.functions for x in function.body.walk() if x.op == "call")
    return [x for x in calls if isinstance(x.detail, str) and x.detail.startswith(SYMBOL_PREFIX)]


class ExportedCode:
    """The code of `program` for `target`. Its first `size_count` inputs are named sizes.

    Code that `is_loaded` into this process calls SciPy's BLAS and LAPACK. Other code calls them
    by Fortran's names.

    Attributes:
        program: The simplified program.
        parameters: Those of the C function, after its scratch memory.
        scratch_bytes: A multiple of 8.
        allocates: Whether a call can use the heap.
        library_calls: The routines of BLAS and LAPACK that it needs.
    """

    def __init__(self, program: Program, size_count: int, target: Target, is_loaded: bool) -> None:
        self.target = target
        compilation = Compilation(Options(target, entry_name=_ENTRY))
        self.program = program = compilation.simplified(program)
        self.parameters = parameters_of(program, size_count)
        handed = {p.position for p in self.parameters if p.role is Role.NEW_RESULT}
        given = [k not in handed for k in range(len(program.outputs))]
        layout = compilation.options.layout._replace(preallocated=given)
        compilation.options = compilation.options._replace(layout=layout)

        module = compilation.run(TO_KERNELS, program)
        _refuse_callbacks(module)
        _include_routines(module)
        module = with_c_entry(module, program, layout, self.parameters)
        for function in module.functions:
            _drop_polls(function.body)
        calls = _fortran_calls(module)
        self.library_calls = sorted({x.detail.removeprefix(SYMBOL_PREFIX) for x in calls})
        for x in () if is_loaded else calls:
            x.detail = f"{x.detail.removeprefix(SYMBOL_PREFIX)}_"
            x.operands = [*x.operands, *_STRING_LENGTHS]

        # Splitting hides how sizes are computed, and it enlarges frames.
        *reshaping, printing = TO_TEXT
        block_sizes = scratch.block_sizes(module)
        module = compilation.run(reshaping, module)
        frame_bytes = scratch.place_frames(module, block_sizes)
        messages, message_bytes = message_table(module.sites)
        words = -(-max(scratch.ALIGNMENT + frame_bytes, message_bytes) // 8)
        self.scratch_bytes = _CALL_BYTES + 8 * words
        self.allocates = None in block_sizes.values()
        self._text = self._with_support(compilation.run([printing], module), messages)

    def _with_support(self, text: str, messages: bytes) -> str:
        files = _FOLDER.parent / "runtime" / "native" / "call.ll", _FOLDER / "support.ll"
        template = string.Template("\n".join(file.read_text("utf-8") for file in files))
        support = system_of(self.target.triple).native_text() + template.substitute(
            MESSAGES="\\" + messages.hex("\\"),
            MESSAGE_BYTES=len(messages),
            SCRATCH_BYTES=self.scratch_bytes,
            ALIGNMENT=scratch.ALIGNMENT,
            BEFORE_FRAMES=_CALL_BYTES + scratch.ALIGNMENT - 1,
            USES_HEAP=int(self.allocates),
        )
        provided = "|".join(map(re.escape, _NAMED.findall(support)))
        return support + re.sub(rf"(?m)^declare \S+ @({provided})\(.*", "", text)

    def object_file(self, name: str) -> bytes:
        """For a linker. `name` is a C identifier, and that of no function of the C library."""
        public = {_ENTRY + suffix: name + suffix for suffix in SUFFIXES}
        renamed = {wanted: f"{wanted}.own" for wanted in public.values()} | public
        text = re.sub(r"(?<=@)[\w.]+", lambda old: renamed.get(old[0], old[0]), self._text)
        return llvm.linkable_code(text, self.target)

    def load(self) -> dict[str, int]:
        """The addresses of the public functions, by their suffixes. They stay valid for good."""
        code = linking.cached(self._text, lambda: llvm.machine_code(self._text, self.target))
        library = linking.load(code, own=[name for part in linking.PARTS for name in part.exports])
        library.keep_forever()
        return {suffix: library.address(_ENTRY + suffix) for suffix in SUFFIXES}
