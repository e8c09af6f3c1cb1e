"""From LLVM text to machine code, and from machine code to an address."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from plait.engine.base.errors import ArgumentError
from plait.engine.kernel.target import Target
from plait.engine.systems import HOST, system_of

VERSION: tuple[int, ...] = llvm.llvm_version_info
# The loader reserves one run of memory for all sections, so that they can reach each other. It
# counts entries of the offset table for that, but not stubs, so every outside call uses the table.
_DECLARATION = re.compile(r"^declare \S+ @(?!llvm\.).*", re.MULTILINE)
_CALLS_USE_TABLE = '\n!llvm.module.flags = !{!0}\n!0 = !{i32 7, !"RtLibUseGOT", i32 1}'
# What `PLAIT_CPU` may name, and the features that decide the code. LLVM aborts on an unknown name.
X86_LEVELS = {
    "x86-64": [],
    "x86-64-v2": ["+sse4.2"],
    "x86-64-v3": ["+sse4.2", "+avx", "+avx2", "+fma", "+f16c"],
    "x86-64-v4": ["+sse4.2", "+avx", "+avx2", "+fma", "+f16c", "+avx512f", "+avx512vl"],
}

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()
for _name, _address in HOST.symbols().items():
    llvm.add_symbol(_name, _address)
# A child would hang if another thread were inside LLVM at the fork.
lock = ffi.lib._lock
HOST.register_at_fork(
    before=lock.__enter__,
    after_in_parent=lock.__exit__,
    after_in_child=lambda: lock._lock._at_fork_reinit(),
)


@cache
def host() -> Target:
    """This machine, or the older model that `PLAIT_CPU` names, such as x86-64-v2."""
    triple = HOST.loadable_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    if not (cpu := os.environ.get("PLAIT_CPU")):
        return Target.named(triple, llvm.get_host_cpu_name(), features)
    models: dict[str, list[str]] = X86_LEVELS if triple.startswith("x86_64") else {"generic": []}
    runnable = [name for name, needs in models.items() if set(needs) <= set(features.split(","))]
    if cpu not in runnable:
        raise ArgumentError(
            f"PLAIT_CPU is {cpu!r}, which is no model that plait knows this machine to run.",
            f"Set it to one of {', '.join(runnable)}, or unset it to use all of this CPU.",
        )
    return Target.named(triple, cpu, ",".join(models[cpu]))


def _new_machine(target: Target, level: int, code_model: str = "small") -> Any:
    if target.triple != HOST.loadable_triple(llvm.get_process_triple()):
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel=code_model
    )


_machine = cache(_new_machine)


def _tidy(module: Any, machine: Any) -> None:
    """The kernel language has shared, hoisted and vectorised already, so few passes pay."""
    with llvm.create_pipeline_tuning_options(speed_level=1) as options:
        builder = llvm.create_pass_builder(machine, options)
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, builder)
        ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # llvmlite itself would leak it.
        passes.detach()
        builder.close()


def machine_code(text: str, target: Target, as_assembly: bool = False, level: int = 2) -> Any:
    """An object file for `Library` to load, or its assembly text."""
    system = system_of(target.triple)
    text = system.loadable_text(_DECLARATION.sub(r"\g<0> nonlazybind", text) + _CALLS_USE_TABLE)
    machine = _machine(target, level, system.loadable_code_model(target.triple))
    return _compiled(text, target, machine, as_assembly)


def linkable_code(text: str, target: Target) -> bytes:
    """An object file for a system's own linker."""
    return _compiled(text, target, _machine(target, 2), as_assembly=False)


def _compiled(text: str, target: Target, machine: Any, as_assembly: bool) -> Any:
    with lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        _tidy(module, machine)
        return machine.emit_assembly(module) if as_assembly else machine.emit_object(module)


def define_symbol(name: str, address: int) -> None:
    llvm.add_symbol(name, address)


class Library:
    """An object file in memory, which is freed with this object."""

    def __init__(self, code: bytes) -> None:
        with lock:
            self.engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _new_machine(host(), 0), use_lmm=True
            )
            self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self.engine.finalize_object()

    def address(self, name: str) -> int:
        return self.engine.get_global_value_address(name)

    def keep_forever(self) -> None:
        """For code that threads and destructors may still run while Python shuts down."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
