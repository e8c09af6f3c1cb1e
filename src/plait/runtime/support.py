"""The native helpers that all compiled programs share, written in `native/*.ll`."""

from __future__ import annotations

import ctypes
import importlib
import mmap
import os
import string
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from plait.core.array import Array, Constant
from plait.core.errors import ArgumentError
from plait.kernel.libraries import SYMBOL_PREFIX
from plait.kernel.memory import GUARDED
from plait.runtime import disk_cache, llvm

_PARTS = ("status", "memory", "guards", "threads", "entry")
_EXPORTS = (
    "reserve",
    "release_slots",
    "fail",
    "call_back",
    "poll",
    "nanoseconds",
    "run_serial",
    "run_parallel",
)
_MOST_THREADS = 1024
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # Places in NumPy's table of C functions.

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def thread_count() -> int:
    """`PLAIT_NUM_THREADS`, or else the cores that this process may use."""
    setting = os.environ.get("PLAIT_NUM_THREADS", "").strip()
    if not setting:
        cores = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
        return len(cores)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MOST_THREADS):
        raise ArgumentError(
            f"PLAIT_NUM_THREADS is {setting!r}.",
            f"Set it to a whole number from 1 to {_MOST_THREADS}, or unset it to use every core.",
        )
    return int(setting)


def _slot_offset(name: str) -> int:
    probe, marker = object.__new__(Array), object()
    setattr(probe, name, marker)
    words = (ctypes.c_size_t * (Array.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(id(marker))


def source() -> str:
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
        "SPIN_NANOSECONDS": 300_000,
        "HEADER_BYTES": object.__basicsize__,
        "KIND_OFFSET": object.__basicsize__ - 8,
        "DENSE_AND_ALIGNED": 0x101,
        "WRITABLE": 0x400,
    } | {f"{name.upper()}_OFFSET": _slot_offset(name) for name in ("contents", "type", "weak_type")}
    folder = Path(__file__).with_name("native")
    text = "\n".join((folder / f"{part}.ll").read_text("utf-8") for part in _PARTS)
    return string.Template(text).substitute(settings)


def cached_code(text: str, level: int = 2) -> bytes:
    key = disk_cache.key_of(text, repr((llvm.VERSION, llvm.host())))
    code = disk_cache.read(key)
    if code is None:
        disk_cache.write(key, code := llvm.machine_code(text, llvm.host(), level=level))
    return code


def _objects() -> list[int]:
    """The fields of `%Objects` in `entry.ll`."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    api = (ctypes.c_size_t * (_SET_BASE_OBJECT + 1)).from_address(_capsule_pointer(capsule, None))
    kinds = [Array, Constant, np.ndarray, float, int]
    objects = [*kinds, False, True, None, np.dtype(np.float64), np.dtype(np.int64)]
    return [*map(id, objects), api[_NEW_FROM_DESCR], api[_SET_BASE_OBJECT]]


def _load() -> llvm.Library:
    threads = thread_count()
    library = llvm.Library(cached_code(source(), level=0))
    library.keep_forever()
    for name in _EXPORTS:
        llvm.define_symbol(f"plait_{name}", library.address(f"plait_{name}"))
    for name, words in {"plait_objects": _objects(), "plait_thread_count": [threads]}.items():
        ctypes.memmove(library.address(name), np.array(words, np.uintp).tobytes(), 8 * len(words))
    reset = ctypes.CFUNCTYPE(None)(library.address("plait_reset"))
    reset()
    os.register_at_fork(after_in_child=reset)
    return library


_loaded: list[llvm.Library] = []


def library() -> llvm.Library:
    with llvm.lock:
        if not _loaded:
            _loaded.append(_load())
    return _loaded[0]


def link_fortran(symbol: str) -> None:
    """Resolve a BLAS or LAPACK routine from SciPy."""
    name = symbol.removeprefix(SYMBOL_PREFIX)
    for package in ("cython_blas", "cython_lapack"):
        routines: Any = importlib.import_module(f"scipy.linalg.{package}").__pyx_capi__
        if name in routines:
            capsule = routines[name]
            return llvm.define_symbol(symbol, _capsule_pointer(capsule, _capsule_name(capsule)))
    raise LookupError(f"SciPy has no BLAS or LAPACK routine {name}")
