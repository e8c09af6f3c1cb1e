"""Generated functions that are compiled once, apart from the programs that call them.

The simulator's code depends on no circuit, so programs only link to it. A primitive links its
routine in its `simplify` rule, which also runs for a program that is found in the disk cache.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from plait.engine.cpu import llvm
from plait.engine.ir import INDEX
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load, store
from plait.engine.kernel.code import building, current
from plait.engine.kernel.scalars import INT32, POINTER, address, argument, call, lift
from plait.engine.kernel.views import View
from plait.engine.runtime import support

_libraries: dict[str, llvm.Library] = {}


def _out_of_memory(size: int) -> BaseException:
    return MemoryError(f"the simulator cannot allocate {size / 2**30:,.2f} GiB of working memory")


class Routine(NamedTuple):
    """The code that `generate(variant, pointers, integers)` makes, for so many of each."""

    generate: Callable[..., None]
    variant: Hashable
    pointer_count: int
    integer_count: int

    @property
    def symbol(self) -> str:
        name = f"{self.generate.__qualname__}{self.variant!r}"
        return f"plait_simulator_{hashlib.sha256(name.encode()).hexdigest()[:16]}"

    def _text(self) -> str:
        with building(llvm.host()) as module:
            cells = argument("%cells", POINTER)
            pointers = [load(cells, k, POINTER) for k in range(self.pointer_count)]
            site, *integers = (
                load(cells, self.pointer_count + k, INDEX) for k in range(1 + self.integer_count)
            )
            # Only allocation can fail here, and the caller's table of sites describes that.
            module.site = lambda handler: site  # type: ignore[method-assign]
            self.generate(self.variant, pointers, integers)
            return module.text()

    def link(self) -> None:
        with llvm.lock:
            if self.symbol not in _libraries:
                library = support.load(support.cached_code(self.symbol, self._text))
                library.keep_forever()
                llvm.define_symbol(self.symbol, library.address("program"))
                _libraries[self.symbol] = library

    def __call__(self, arrays: Sequence[View], integers: Sequence[Any]) -> None:
        self.link()
        module = current.module
        words = [*(x.pointer for x in arrays), module.site(_out_of_memory), *integers]
        cells = memory.empty([len(words)], INDEX).pointer
        for position, word in enumerate(words):
            store(cells, position, lift(word))
        module.declare(self.symbol, "i32", ["ptr", "ptr", "i64"])
        status = call("plait_run_serial", INT32, control.CALL, address(f"@{self.symbol}"), cells, 1)
        control.leave_if(~status.equals(0))
