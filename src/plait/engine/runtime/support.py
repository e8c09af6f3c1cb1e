"""The native helpers that all compiled programs share, written in `native/*.ll`."""

from __future__ import annotations

import ctypes
import importlib
import mmap
import os
import re
import string
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array, Constant
from plait.engine.cpu import llvm
from plait.engine.cpu.libraries import SYMBOL_PREFIX
from plait.engine.kernel.memory import GUARDED
from plait.engine.runtime import disk_cache
from plait.engine.runtime.system import usable_cores


class Part(NamedTuple):
    """Files that are compiled together, once some code needs one of their exports."""

    files: tuple[str, ...]
    exports: tuple[str, ...]
    variables: Callable[[], dict[str, list[int]]] = dict


_SYMBOL = re.compile(rb"plait_\w+")
_MOST_THREADS = 1024
# OpenBLAS's threaded LU takes about 6 MB of stack. A new thread's default can be 0.5 MB.
_WORKER_STACK_BYTES = 16 << 20
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # Places in NumPy's table of C functions.

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _is_thread_count(setting: str) -> bool:
    return setting.isdecimal() and 1 <= int(setting) <= _MOST_THREADS


def thread_count() -> int:
    """`PLAIT_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that may be used."""
    if setting := os.environ.get("PLAIT_NUM_THREADS", "").strip():
        if not _is_thread_count(setting):
            raise ArgumentError(
                f"PLAIT_NUM_THREADS is {setting!r}.",
                f"Set it to a whole number from 1 to {_MOST_THREADS}, or unset it.",
            )
        return int(setting)
    # OpenMP takes a count for each level of nesting. A bad value is for OpenMP to report.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if _is_thread_count(outermost) else min(usable_cores(), _MOST_THREADS)


def _slot_offset(name: str) -> int:
    probe, marker = object.__new__(Array), object()
    setattr(probe, name, marker)
    words = (ctypes.c_size_t * (Array.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(id(marker))


def source(part: Part) -> str:
    advice = getattr(mmap, "MADV_HUGEPAGE", None)
    settings = {
        "SMALLEST_KEPT": 1 << 16,
        "MOST_KEPT_BYTES": 1 << 28,
        "SMALLEST_IN_HUGE_PAGES": -1 if advice is None else 1 << 22,
        "HUGE_PAGE_ADVICE": advice or 0,
        "GUARDED": int(GUARDED),
        "PAGE_BYTES": mmap.PAGESIZE,
        "READ_WRITE": mmap.PROT_READ | mmap.PROT_WRITE,
        "PRIVATE_PAGES": mmap.MAP_PRIVATE | mmap.MAP_ANON,
        "MONOTONIC_CLOCK": time.CLOCK_MONOTONIC,
        "SIGNAL_NANOSECONDS": 50_000_000,
        "MOST_THREADS": _MOST_THREADS,
        "WORKER_STACK_BYTES": _WORKER_STACK_BYTES,
        "PATIENCE_NANOSECONDS": 100_000,
        "SPIN_NANOSECONDS": 300_000,
        "HEADER_BYTES": object.__basicsize__,
        "KIND_OFFSET": object.__basicsize__ - 8,
        "DTYPE_KIND_OFFSET": object.__basicsize__ + 8,
        "DENSE_AND_ALIGNED": 0x101,
        "WRITABLE": 0x400,
    } | {f"{name.upper()}_OFFSET": _slot_offset(name) for name in ("contents", "type", "weak_type")}
    folder = Path(__file__).with_name("native")
    text = "\n".join((folder / f"{name}.ll").read_text("utf-8") for name in part.files)
    return string.Template(text).substitute(settings)


def cached_code(description: str, generate: Callable[[], str], level: int = 2) -> bytes:
    """The object file of a module that depends only on `description`, plait's files and the CPU."""
    # NumPy folds constants while code is generated, and its versions may round differently.
    setting = repr((llvm.VERSION, np.__version__, llvm.host(), disk_cache.SOURCE_STAMP, GUARDED))
    key = disk_cache.key_of(description, setting)
    code = disk_cache.read(key)
    if code is None:
        disk_cache.write(key, code := llvm.machine_code(generate(), llvm.host(), level=level))
    return code


def _objects() -> list[int]:
    """The fields of `%Objects` in `entry.ll`."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    api = (ctypes.c_size_t * (_SET_BASE_OBJECT + 1)).from_address(_capsule_pointer(capsule, None))
    kinds = [Array, Constant, np.ndarray, float, int]
    objects = [*kinds, False, True, None, np.dtype(np.float64), np.dtype(np.int64)]
    return [*map(id, objects), api[_NEW_FROM_DESCR], api[_SET_BASE_OBJECT]]


PARTS = (
    Part(("call", "entry"), ("plait_enter",), lambda: {"plait_objects": _objects()}),
    Part(("call", "status"), ("plait_fail", "plait_call_back", "plait_poll", "plait_nanoseconds")),
    Part(("memory", "guards"), ("plait_reserve", "plait_release_slots", "plait_drop_block")),
    Part(
        ("call", "threads"),
        ("plait_run_serial", "plait_run_parallel"),
        lambda: {"plait_thread_count": [thread_count()]},
    ),
)
_EXPORTERS = {symbol: part for part in PARTS for symbol in part.exports}
_addresses: dict[str, int] = {}


def _load_part(part: Part) -> None:
    variables, text = part.variables(), source(part)
    library = load(cached_code(text, lambda: text, level=0), part.exports)
    library.keep_forever()
    for name, words in variables.items():
        ctypes.memmove(library.address(name), np.array(words, np.uintp).tobytes(), 8 * len(words))
    if "@plait_reset" in text:
        reset = ctypes.CFUNCTYPE(None)(library.address("plait_reset"))
        reset()
        os.register_at_fork(after_in_child=reset)
    for symbol in part.exports:
        _addresses[symbol] = library.address(symbol)
        llvm.define_symbol(symbol, _addresses[symbol])


def address(symbol: str) -> int:
    with llvm.lock:
        if symbol not in _addresses:
            _load_part(_EXPORTERS[symbol])
        return _addresses[symbol]


def _link_fortran(symbol: str) -> None:
    """Resolve a BLAS or LAPACK routine from SciPy."""
    name = symbol.removeprefix(SYMBOL_PREFIX)
    for package in ("cython_blas", "cython_lapack"):
        routines: Any = importlib.import_module(f"scipy.linalg.{package}").__pyx_capi__
        if name in routines:
            signature = _capsule_name(routines[name])
            if re.search(rb"int64|blas_int|long", signature):  # Other builds spell it `int`.
                raise UnsupportedError(
                    f"this SciPy passes 64-bit integers to {name} and its other BLAS and LAPACK "
                    "routines, but plait's compiled code passes 32-bit ones.",
                    "Install SciPy from PyPI or conda-forge, or build it with "
                    "-Dcython-blas-abi=lp64.",
                )
            return llvm.define_symbol(symbol, _capsule_pointer(routines[name], signature))
    raise LookupError(f"SciPy has no BLAS or LAPACK routine {name}")


def load(code: bytes, own: Collection[str] = ()) -> llvm.Library:
    """An object file, linked to the helpers and routines that it names and does not `own`."""
    for symbol in {name.decode() for name in _SYMBOL.findall(code)}.difference(own):
        if symbol in _EXPORTERS:
            address(symbol)
        elif symbol.startswith(SYMBOL_PREFIX):
            _link_fortran(symbol)
    return llvm.Library(code)
