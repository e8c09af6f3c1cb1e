"""Work for the thread pool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.ir import INDEX
from plait.engine.kernel import control
from plait.engine.kernel.access import offset_pointer, store_vector
from plait.engine.kernel.builder import Function, current
from plait.engine.kernel.instructions import INT32, POINTER
from plait.engine.kernel.scalars import Scalar, address, call, lesser, parameter, quotient
from plait.engine.kernel.views import scratch_cells


def in_task() -> bool:
    return current.module.function.in_task


def run_tasks(count: Any, task: Callable[[Scalar], object], parallel: Any = 1) -> None:
    """Run `task(i)` for `i` below `count`, on the thread pool. Tasks give results through memory.

    If the integer `parallel` is zero, this thread runs them all.
    """
    module = current.module
    with module.defining(Function(module.function, in_task=True)) as function:
        parameter(POINTER)
        task(parameter(INDEX))
    function.can_fail = True  # The pool expects a status.
    with scratch_cells(len(function.captured)) as cells:
        for position, (value, copy) in enumerate(function.captured.items()):
            if copy.is_live:
                store_vector(offset_pointer(cells, position, INDEX), value)  # type: ignore[arg-type]
        job = address(function), cells, count, parallel
        status = call("plait_run_tasks", INT32, control.CALL, *job)
    control.fail_if(~status.equals(0))


def unordered_loop(
    count: Any, step: control.Step, steps_per_task: int | None, work: int = 0
) -> None:
    """A `loop` without state, on threads if its static length fills two tasks."""
    is_long = steps_per_task is not None and isinstance(count, int) and count >= 2 * steps_per_task
    if not is_long or in_task() or current.module.function.lanes > 1:
        control.loop(count, step, work=work)
        return
    each: Any = steps_per_task

    def task(k: Scalar) -> None:
        control.loop(lesser(each, count - k * each), lambda i: step(k * each + i), work=work)

    run_tasks(-(-count // each), task)


def in_chunks(count: Any, size: int, run: Callable[[Any, Any], object]) -> None:
    """Cover `count` steps by calls `run(start, steps)`, on threads unless they are surely few."""
    if in_task() or (isinstance(count, int) and count < 2 * size):
        run(0, count)
    else:
        chunks = quotient(count + (size - 1), size)
        run_tasks(chunks, lambda k: run(k * size, lesser(size, count - k * size)))
