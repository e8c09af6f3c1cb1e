"""What compiled code does at its sites: raise the error of a failed check, or call Python back.

Sites are stored beside cached code. Another program with the same fingerprint can use that code,
but has functions and lines of its own. So a stored site names those by their place in the program.
"""

from __future__ import annotations

import ctypes
import io
import pickle
from collections.abc import Sequence
from typing import Any

from plait.engine.base.state import blaming, using
from plait.engine.core.traces import EAGER, Trace
from plait.engine.ir import Program, Size
from plait.engine.ir.caching import cached_property
from plait.engine.ir.fingerprint import fingerprint
from plait.engine.kernel.builder import Site
from plait.engine.kernel.memory import NO_MEMORY


def _own_things(program: Program) -> list[Any]:
    """The objects that a stored site names by their position in this list."""
    return [*fingerprint(program).externals, *(equation.source for equation in program.walk())]


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, program: Program) -> None:
        super().__init__(file)
        self._positions: dict[Any, int] = {}
        for position, thing in enumerate(_own_things(program)):
            self._positions.setdefault(thing, position)
        self._kinds = set(map(type, self._positions)) - {type(None)}

    def persistent_id(self, thing: Any) -> int | None:
        return self._positions.get(thing) if type(thing) in self._kinds else None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Size):  # Its hash is that of variables that are about to be copied.
            return Size, (thing.terms,)
        return (Trace, ()) if isinstance(thing, Trace) else NotImplemented


def stored(sites: Sequence[Site], program: Program) -> bytes:
    if not sites:
        return pickle.dumps([])
    _Writer(file := io.BytesIO(), program).dump(list(sites))
    return file.getvalue()


class _Reader(pickle.Unpickler):
    def __init__(self, content: bytes, program: Program) -> None:
        super().__init__(io.BytesIO(content))
        self._things = _own_things(program)

    def persistent_load(self, position: int) -> Any:
        return self._things[position]


class Handler:
    """Compiled code calls this with the number of a site, and the address of its integers."""

    def __init__(self, sites: Sequence[Site] | bytes, program: Program) -> None:
        self._given, self._program = sites, program

    @cached_property
    def _sites(self) -> list[Site]:
        given = self._given
        sites = _Reader(given, self._program).load() if isinstance(given, bytes) else given
        return [Site(NO_MEMORY, None), *sites]

    def __call__(self, number: int, address: int, count: int) -> None:
        handler, source = self._sites[number]
        with blaming(source), using(EAGER):
            error = handler(*(ctypes.c_int64 * count).from_address(address))
        if error is not None:
            raise error
