"""Loading compiled code, with the shared native parts, routines and libraries that it calls."""

from __future__ import annotations

import ctypes
import mmap
import pickle
import re
import string
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import UnsupportedError
from plait.engine.base.scipy_extensions import extension
from plait.engine.compiler.pipeline import TO_MACHINE_CODE, TO_TEXT, Compilation, Options
from plait.engine.cpu import llvm
from plait.engine.cpu.libraries import SYMBOL_PREFIX
from plait.engine.kernel.functions import Routine
from plait.engine.kernel.memory import GUARDED
from plait.engine.runtime import disk_cache
from plait.engine.runtime.threads import MOST_THREADS, thread_count
from plait.engine.systems import HOST, System


class Part(NamedTuple):
    """Files of LLVM text that are compiled together, once some code needs one of their exports.

    `settings` fill their `$NAME`s. `variables` gives the first words of their global variables.
    They may call the functions of `systems/posix.ll`, which every system has.
    """

    files: tuple[str, ...]
    exports: tuple[str, ...]
    settings: Mapping[str, int]
    variables: Callable[[], dict[str, list[int]]] = dict

    def source(self, system: System = HOST) -> str:
        text = "\n".join((_FOLDER / f"{name}.ll").read_text("utf-8") for name in self.files)
        return system.native_text() + string.Template(text).substitute(self.settings)


_FOLDER = Path(__file__).parent
_SYMBOL = re.compile(rb"plait_\w+")

_STATUS = Part(
    ("native/call", "native/status"),
    ("plait_fail", "plait_call_back", "plait_poll", "plait_nanoseconds", "plait_random_word"),
    {"SIGNAL_NANOSECONDS": tuning.SIGNAL_NANOSECONDS},
)
_MEMORY = Part(
    ("native/memory", "native/guards"),
    ("plait_reserve", "plait_release", "plait_release_slots", "plait_hand_over"),
    {
        "SMALLEST_KEPT": tuning.SMALLEST_KEPT_BLOCK,
        "MOST_KEPT_BLOCKS": tuning.MOST_KEPT_BLOCKS,
        "MOST_KEPT_BYTES": tuning.MOST_KEPT_BYTES,
        "SMALLEST_IN_HUGE_PAGES": tuning.SMALLEST_IN_HUGE_PAGES,
        "LARGEST_BLOCK": HOST.largest_block(),
        "GUARDED": int(GUARDED),
        "PAGE_BYTES": mmap.PAGESIZE,
    },
)
_THREADS = Part(
    ("native/call", "native/threads"),
    ("plait_run_tasks",),
    {
        "MOST_THREADS": MOST_THREADS,
        "WORKER_STACK_BYTES": tuning.WORKER_STACK_BYTES,
        "PATIENCE_NANOSECONDS": tuning.PATIENCE_NANOSECONDS,
        "SPIN_NANOSECONDS": tuning.SPIN_NANOSECONDS,
        "NAP_AFTER_NANOSECONDS": tuning.NAP_AFTER_NANOSECONDS,
    },
    lambda: {"plait_thread_count": [thread_count()]},
)
PARTS = (_STATUS, _MEMORY, _THREADS)
_EXPORTERS = {symbol: part for part in PARTS for symbol in part.exports}
_addresses: dict[str, int] = {}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def cached(description: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend only on `description`, plait's files and the CPU."""
    # NumPy folds constants while code is generated, and its versions may round differently.
    setting = repr((llvm.VERSION, np.__version__, llvm.host(), disk_cache.SOURCE_STAMP, GUARDED))
    key = disk_cache.key_of(description, setting)
    if (content := disk_cache.read(key)) is None:
        disk_cache.write(key, content := make())
    return content


def _export(library: llvm.Library, symbols: Iterable[str]) -> None:
    library.keep_forever()
    for symbol in symbols:
        _addresses[symbol] = library.address(symbol)
        llvm.define_symbol(symbol, _addresses[symbol])


def _load_part(part: Part) -> None:
    variables, text = part.variables(), part.source()
    code = cached(text, lambda: llvm.machine_code(text, llvm.host(), level=0))
    library = load(code, own=part.exports)
    for name, words in variables.items():
        ctypes.memmove(library.address(name), np.array(words, np.uintp).tobytes(), 8 * len(words))
    if "@plait_reset" in text:
        reset = ctypes.CFUNCTYPE(None)(library.address("plait_reset"))
        reset()
        HOST.register_at_fork(after_in_child=reset)
    _export(library, part.exports)


def address(symbol: str, part: Part | None = None) -> int:
    """That of an export of `part`, or of one of `PARTS`."""
    with llvm.lock:
        if symbol not in _addresses:
            _load_part(part or _EXPORTERS[symbol])
        return _addresses[symbol]


def link_routine(routine: Routine) -> int:
    """Make a routine known to the code that is loaded later, and give its address."""
    symbol = routine.symbol

    def compiled() -> bytes:
        module = routine.module(llvm.host())
        code = Compilation(Options(llvm.host(), entry_name=symbol)).run(
            (*TO_TEXT, *TO_MACHINE_CODE), module
        )
        return pickle.dumps((code, list(module.routines)))

    with llvm.lock:
        if symbol not in _addresses:
            _export(load(*pickle.loads(cached(symbol, compiled))), [symbol])
        return _addresses[symbol]


def _link_fortran(symbol: str) -> None:
    """Resolve a BLAS or LAPACK routine from SciPy."""
    name = symbol.removeprefix(SYMBOL_PREFIX)
    for package in ("cython_blas", "cython_lapack"):
        routines: Any = extension(package).__pyx_capi__
        if name in routines:
            signature = _capsule_name(routines[name])
            if re.search(rb"int64|blas_int|long", signature):  # Other builds spell it `int`.
                raise UnsupportedError(
                    f"this SciPy passes 64-bit integers to {name} and its other BLAS and LAPACK "
                    "routines, but plait's compiled code passes 32-bit ones.",
                    "Install SciPy from PyPI or conda-forge, or build it with "
                    "-Dcython-blas-abi=lp64.",
                )
            return llvm.define_symbol(symbol, capsule_pointer(routines[name], signature))
    raise LookupError(f"SciPy has no BLAS or LAPACK routine {name}")


def load(code: bytes, routines: Iterable[Routine] = (), own: Collection[str] = ()) -> llvm.Library:
    """An object file, linked to its `routines`, and to what else it names and does not `own`."""
    for routine in routines:
        link_routine(routine)
    for symbol in {name.decode() for name in _SYMBOL.findall(code)}.difference(own):
        if symbol in _EXPORTERS:
            address(symbol)
        elif symbol.startswith(SYMBOL_PREFIX):
            _link_fortran(symbol)
    return llvm.Library(code)
