"""The machine that a user names by a target triple and a CPU."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from plait.engine.base.errors import ArgumentError
from plait.engine.cpu import llvm
from plait.engine.kernel.target import Target

_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_WORD = re.compile(r"\w[\w.-]*", re.ASCII)
_PROBE = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1]).create_target_machine(sys.argv[2])
print(machine.emit_assembly(llvm.parse_assembly(sys.stdin.read())))
"""
_SIGNS = {"+avx512f": r"zmm", "+avx2": r"vpaddq.*[yz]mm", "+fma": r"vfmadd\d", "+f16c": "vcvtph2ps"}


def _full_triple(triple: str) -> str:
    """With the vendor that compilers let one leave out, and with a version of macOS."""
    first, *rest = triple.split("-") if _WORD.fullmatch(str(triple)) else [""]
    if architecture := _ARCHITECTURES.get(first):
        if "linux" in rest:
            return "-".join([architecture, "unknown", *rest[rest.index("linux") :]])
        if "windows" in rest or "mingw32" in rest:
            is_gnu = "gnu" in rest or "mingw32" in rest
            return f"{architecture}-pc-windows-{'gnu' if is_gnu else 'msvc'}"
        if len(rest) == 2 and rest[0] == "apple" and rest[1].startswith(("darwin", "macos")):
            has_version = re.fullmatch(r"macosx?\d[\d.]*", rest[1])
            return f"{architecture}-apple-{rest[1] if has_version else 'macosx11.0'}"
    raise ArgumentError(
        f"cannot export for the target {triple!r}.",
        "Name x86_64 or aarch64, and Linux, macOS or Windows: such as aarch64-linux-gnu, "
        "arm64-apple-macos, x86_64-pc-windows-msvc or x86_64-w64-mingw32.",
    )


def _features(triple: str, cpu: str) -> str:
    """Those that decide plait's code. Another process asks, since LLVM aborts on a wrong name."""
    if _WORD.fullmatch(str(cpu)):
        asked = subprocess.run(
            [sys.executable, "-c", _PROBE, triple, cpu],
            input=Path(__file__).with_name("probe.ll").read_text("utf-8"),
            capture_output=True,
            text=True,
        )
        if not asked.returncode and "not a recognized processor" not in asked.stderr:
            return ",".join(name for name, sign in _SIGNS.items() if re.search(sign, asked.stdout))
    raise ArgumentError(
        f"LLVM knows no CPU {cpu!r} for {triple}.",
        "Use a name that Clang takes, such as x86-64-v3, skylake, cortex-a72 or apple-m1.",
    )


def export_target(triple: str | None, cpu: str | None) -> Target:
    """Without a CPU, the code runs on any of the triple's.

    With neither it is for this system, and uses AVX2 if this machine has that. It then runs on
    other machines of the last ten years, which would not be so with AVX-512.
    """
    host = llvm.host()
    own, full = _full_triple(host.triple), _full_triple(host.triple if triple is None else triple)
    if cpu == "native":
        if full.split("-")[0] != own.split("-")[0]:
            raise ArgumentError(f"this machine's CPU cannot run code for {full}.", "Name another.")
        return host._replace(triple=full)
    if full.startswith("x86_64"):
        has_avx2 = triple is None and host.vector_bytes >= 32 and host.has_fma
        cpu = ("x86-64-v3" if has_avx2 else "x86-64") if cpu is None else cpu
        if cpu in llvm.X86_LEVELS:
            return Target.named(full, cpu, ",".join(llvm.X86_LEVELS[cpu]))
    elif cpu is None:
        return Target.named(full, "generic", "")
    return Target.named(full, cpu, _features(full, cpu))
