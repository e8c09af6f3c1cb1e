"""Branches, loops, checks and parallel tasks. State passes through them as lists of values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from plait.engine.ir import BOOL, INDEX
from plait.engine.kernel.access import load, offset_pointer
from plait.engine.kernel.code import FUEL, Block, Function, Value, current
from plait.engine.kernel.scalars import (
    INT32,
    POINTER,
    Complex,
    Scalar,
    address,
    argument,
    call,
    call_text,
    constant,
    convert,
    lane_numbers,
    lane_of,
    lesser,
    lift,
    pure,
    quotient,
    select,
    spread,
)

Step = Callable[..., Sequence[Any] | None]


class ErrorMaker(Protocol):
    """Makes a failed check's exception from integers. It must be hashable."""

    def __call__(self, *values: Any, **_: Any) -> BaseException: ...


CALL = address("%call")
FAILURE_VALUES = 4
_RARELY = ', !prof !{{!"branch_weights", i32 1, i32 100000}}'


def _function() -> Function:
    return current.module.function


def _parts(values: Sequence[Any]) -> list[Scalar]:
    return [p for x in values for p in ((x.real, x.imag) if isinstance(x, Complex) else (x,))]


def _rejoin(parts: Sequence[Scalar], like: Sequence[Any]) -> list[Any]:
    rest = iter(parts)
    return [Complex(next(rest), next(rest)) if isinstance(x, Complex) else next(rest) for x in like]


def _phi(like: Scalar) -> Scalar:
    return _function().ordered(like.like(f"phi {like.llvm_type} "))


def _add_incoming(phi: Any, value: Scalar, block: Block) -> None:
    phi.text += f"{', ' if phi.operands else ''}[{{{len(phi.operands)}}}, %{block.label}]"
    phi.operands.append(_function().local(value))


def any_lane(condition: Scalar) -> Scalar:
    if condition.lanes == 1:
        return condition
    name = f"llvm.vector.reduce.or.v{condition.lanes}i1"
    return pure(BOOL, call_text(name, "i1", [condition]), condition, lanes=1)


def running(condition: Scalar) -> Scalar:
    """`condition`, and false in the lanes that are masked off."""
    mask = _function().mask
    return condition if mask is None else condition & mask


@contextmanager
def masked(mask: Scalar | None) -> Iterator[None]:
    function = _function()
    outer = function.mask
    if mask is not None:
        function.mask = mask
    yield
    function.mask = outer


def branch(condition: Any, if_true: Step, if_false: Step = list, rare: bool = False) -> list[Any]:
    """Run one of two functions, and return the values that it returns."""
    condition = lift(condition, BOOL)
    if condition.constant is not None:
        return list((if_true if condition.constant else if_false)() or ())
    if condition.lanes > 1:
        yes, no = _when_any(running(condition), if_true), _when_any(running(~condition), if_false)
        return [select(condition, a, b) for a, b in zip(yes, no, strict=True)]
    return uniform_branch(condition, if_true, if_false, rare)


def uniform_branch(condition: Scalar, if_true: Step, if_false: Step, rare: bool) -> list[Any]:
    function = _function()
    starts = function.new_block(), function.new_block()
    labels = f"label %{starts[0].label}, label %{starts[1].label}"
    function.end_block(f"br i1 {{0}}, {labels}{_RARELY if rare else ''}", condition)
    arms = []
    for start, arm in zip(starts, (if_true, if_false), strict=True):
        with function.scope(start, is_loop=False):
            values = [spread(lift(x), function.lanes) for x in arm() or ()]
            arms.append((values, function.block))
    join = function.new_block()
    function.continue_in(join)
    phis = [_phi(part) for part in _parts(arms[0][0])]
    for values, block in arms:
        function.end_block(f"br label %{join.label}", block=block)
        for phi, part in zip(phis, _parts(values), strict=True):
            _add_incoming(phi, part, block)
    return _rejoin(phis, arms[0][0])


def _when_any(mask: Scalar, arm: Step) -> list[Any]:
    results: list[Any] = []

    def taken() -> list[Any]:
        with masked(mask):
            results.extend(lift(x) for x in arm() or ())
        return results

    def skipped() -> list[Any]:
        return [constant(0, x.dtype) for x in results]

    return uniform_branch(any_lane(mask), taken, skipped, rare=False)


def repeat(
    proceed: Callable[..., Any], step: Step, state: Sequence[Any] = (), work: int = 0
) -> tuple[Any, list[Any]]:
    """`while proceed(count, *state): state = step(count, *state)`; returns count and state.

    `count` is the number of steps so far. A positive `work`, the estimated operations in a step,
    lets Ctrl-C stop the loop. Lanes leave the loop one by one, and the returned count is that of
    the last.
    """
    function = _function()
    initial = [spread(lift(x), function.lanes) for x in state]
    before, head = function.block, function.new_block()
    function.end_block(f"br label %{head.label}")
    with function.scope(head, is_loop=True):
        count = _phi(constant(0))
        phis = [_phi(part) for part in _parts(initial)]
        values = _rejoin(phis, initial)
        condition = lift(proceed(count, *values), BOOL)
        active = running(condition) if condition.lanes > 1 else None
        test, body = function.block, function.new_block()
        go = condition if active is None else any_lane(active)
        function.continue_in(body)
        with masked(active):
            stepped = step(count, *values) or ()
        following = [lift(new, old.dtype) for new, old in zip(stepped, values, strict=True)]
        if active is not None:
            following = [select(active, *pair) for pair in zip(following, values, strict=True)]
        if work:
            spend(work)
        ends = [count + 1, *(spread(part, function.lanes) for part in _parts(following))]
        for phi, start, end in zip(
            [count, *phis], [constant(0), *_parts(initial)], ends, strict=True
        ):
            _add_incoming(phi, start, before)
            _add_incoming(phi, end, function.block)
        function.end_block(f"br label %{head.label}")
    after = function.new_block()
    function.end_block(f"br i1 {{0}}, label %{body.label}, label %{after.label}", go, block=test)
    function.continue_in(after)
    for phi in (count, *phis):  # From here on they are values of the enclosing scope.
        phi.scope = function.scopes[-1]
    return count, values


def loop(count: Any, step: Step, state: Sequence[Any] = (), work: int = 0) -> list[Any]:
    """`for i in range(count): state = step(i, *state)`."""
    if isinstance(count, int) and count <= 1:
        values = [lift(x) for x in state]
        return list(step(constant(0), *values) or ()) if count == 1 else values
    return repeat(lambda i, *_: i < count, step, state, work)[1]


def spend(work: int) -> None:
    """Count down estimated work, and see to signals and cancellation when it runs out."""
    function = _function()
    left = function.ordered(Scalar(INDEX, 1, "load i64, ptr %fuel")) - min(work, FUEL)
    function.effect(Value("void", "store i64 {0}, ptr %fuel", [left]))

    def poll() -> None:
        function.effect(Value("void", f"store i64 {FUEL}, ptr %fuel"))
        leave_if(~call("plait_poll", INT32, CALL).equals(0))

    uniform_branch(left <= 0, poll, list, rare=True)


def leave_if(condition: Scalar) -> None:
    """Return from the function with a failure that has already been recorded."""
    function = _function()
    rest = function.new_block()
    function.end_block(f"br i1 {{0}}, label %failed, label %{rest.label}{_RARELY}", condition)
    function.continue_in(rest)


def check(holds: Any, error: ErrorMaker, *values: Any) -> None:
    """Unless `holds`, stop the program, which then raises `error(*values)`, for integer values."""
    holds = lift(holds, BOOL)
    if holds.constant:
        return
    function = _function()
    broken = running(~holds) if holds.lanes > 1 else ~holds
    report, rest = function.new_block(), function.new_block()
    labels = f"label %{report.label}, label %{rest.label}"
    function.end_block(f"br i1 {{0}}, {labels}{_RARELY}", any_lane(broken))
    with function.scope(report, is_loop=False):
        lane = constant(0)
        for earlier in reversed(range(broken.lanes)):
            lane = select(lane_of(broken, earlier), earlier, lane)
        numbers = [convert(lane_of(lift(x), lane), INDEX) for x in values]
        padding = [0] * (FAILURE_VALUES - len(numbers))
        call("plait_fail", None, CALL, current.module.site(error), len(numbers), *numbers, *padding)
        function.end_block("br label %failed")
    function.continue_in(rest)


def vector_loop(
    start: Any,
    count: Any,
    lanes: int,
    step: Step,
    state: Sequence[Any] = (),
    *,
    repeatable: bool = False,
    whole_steps: bool = False,
    work: int = 0,
) -> list[Any]:
    """Run `state = step(i, fresh, *state)` for `count` values of `i` from `start`, in lanes.

    Each lane has its own state, which is returned as vectors. Where `count` is not a multiple of
    `lanes`, some lanes of the last step redo an index: `fresh` is false in those, and their state
    is left as it was. `repeatable` says that they may also redo an earlier index, of which there
    are enough to fill the lanes.
    Otherwise such a loop reads memory lane by lane.
    `whole_steps` promises that `count` is a multiple of `lanes`.
    """
    function = _function()
    numbers = lane_numbers(lanes)

    def run(index: Scalar, fresh: Scalar | None, values: Sequence[Any]) -> list[Any]:
        stepped = step(start + index, fresh, *values) or ()
        if fresh is None:
            return list(stepped)
        return [select(fresh, new, old) for new, old in zip(stepped, values, strict=True)]

    def whole(i: Scalar, *values: Any) -> list[Any]:
        return run(i * lanes + numbers, None, values)

    def overlapping(i: Scalar, *values: Any) -> list[Any]:
        index = lesser(i * lanes, count - lanes) + numbers
        return run(index, index >= i * lanes, values)

    def clamped(i: Any, *values: Any) -> list[Any]:
        index = i * lanes + numbers
        return run(lesser(index, count - 1), index < count, values)

    function.lanes = lanes
    values = [spread(lift(x), lanes) for x in state]
    full, steps = quotient(count, lanes), quotient(count + (lanes - 1), lanes)
    if whole_steps or (isinstance(count, int) and count % lanes == 0):
        values = loop(full, whole, values, work)
    else:
        values = loop(steps, overlapping if repeatable else clamped, values, work)
    function.lanes = 1
    return [spread(x, lanes) for x in values]


def tasks(count: Any, task: Callable[[Scalar], object], parallel: bool = True) -> None:
    """Run `task(i)` for `i` below `count`, as a function of its own, on the thread pool.

    Tasks give results through memory. Equal tasks share their code.
    """
    name, inner = _task_function(task)
    passed = [value if copy.live else None for value, copy in inner.captured.values()]
    _run_tasks(name, count, passed, parallel)


def unordered_loop(count: Any, step: Step, steps_per_task: int | None, work: int = 0) -> None:
    """A `loop` without state, on threads if its static length fills two tasks."""
    is_long = steps_per_task is not None and isinstance(count, int) and count >= 2 * steps_per_task
    if not is_long or in_task() or _function().lanes > 1:
        loop(count, step, work=work)
        return
    each: Any = steps_per_task

    def task(k: Scalar) -> None:
        loop(lesser(each, count - k * each), lambda i: step(k * each + i), work=work)

    tasks(-(-count // each), task)


def shared_tasks(
    key: Hashable, count: Any, task: Callable[..., None], values: Sequence[Any], parallel: bool
) -> None:
    """As `tasks`, for `task(i, *values)` that uses nothing else, generated once for each `key`."""
    values, names = list(map(lift, values)), current.module.shared_functions

    def with_values(number: Scalar) -> None:
        cells = argument("%cells", POINTER)
        task(
            number,
            *(load(offset_pointer(cells, k, INDEX), 0, x.dtype) for k, x in enumerate(values)),
        )

    if key not in names:
        names[key] = _task_function(with_values)[0]
    _run_tasks(names[key], count, values, parallel)


def _task_function(task: Callable[[Scalar], object]) -> tuple[str, Function]:
    module = current.module
    outer = module.function
    module.function = inner = Function(module, outer)
    task(argument("%task", INDEX))
    inner.end_block("br label %done")
    module.function = outer
    return module.define(inner), inner


def _run_tasks(name: str, count: Any, values: Sequence[Any], parallel: bool) -> None:
    outer = _function()
    cells = argument(outer.reserve_stack(8 * len(values) + 8), POINTER)
    for position, value in enumerate(values):
        if value is not None:
            cell = pure(POINTER, f"getelementptr i64, ptr {{0}}, i64 {position}", cells)
            outer.effect(Value("void", f"store {value.llvm_type} {{0}}, ptr {{1}}", [value, cell]))
    runner = "plait_run_parallel" if parallel else "plait_run_serial"
    leave_if(~call(runner, INT32, CALL, address(name), cells, count).equals(0))


def in_task() -> bool:
    return _function().outer is not None
