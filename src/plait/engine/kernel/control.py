"""Branches, loops and checks. State passes through them as lists of values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from plait.engine import tuning
from plait.engine.base.errors import Failure
from plait.engine.ir import BOOL, INDEX
from plait.engine.kernel.builder import Function, current
from plait.engine.kernel.instructions import NO_VALUE, POINTER, Compound, Instruction
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    call,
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

CALL = Scalar("parameter", POINTER, detail="call")  # The state of the running call.
FAILURE_VALUES = 4


def _function() -> Function:
    return current.module.function


def real_parts(values: Sequence[Any]) -> list[Scalar]:
    return [p for x in values for p in ((x.real, x.imag) if isinstance(x, Complex) else (x,))]


def rejoined(parts: Sequence[Scalar], like: Sequence[Any]) -> list[Any]:
    """The inverse of `real_parts`."""
    rest = iter(parts)
    return [Complex(next(rest), next(rest)) if isinstance(x, Complex) else next(rest) for x in like]


def in_lanes() -> bool:
    """Whether the code now being generated runs in several SIMD lanes."""
    return _function().lanes > 1


def any_lane(condition: Scalar) -> Scalar:
    return condition if condition.lanes == 1 else pure("any", BOOL, condition, lanes=1)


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
    """A branch that all lanes take alike."""
    function = _function()
    compound = Compound("branch", [function.local(condition)], rare)
    compound.region, arms = function.region, []
    for arm in (if_true, if_false):
        with function.inside(compound):
            arms.append([spread(lift(x), function.lanes) for x in arm() or ()])
    for pair in zip(*map(real_parts, arms), strict=True):
        result = pair[0].like("result", [function.local(x) for x in pair], compound)
        result.region = function.region
        compound.merged.append(result)
    function.ordered(compound)  # Only now, after whatever its arms and `local` have put before it.
    return rejoined(compound.merged, arms[0])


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
    compound, outer = Compound("loop"), function.region
    compound.region = outer
    with function.inside(compound):
        for start in (constant(0), *real_parts(initial)):
            compound.merged.append(start.like("carried", [function.local(start)], compound))
            compound.merged[-1].region = function.region
        count, values = compound.merged[0], rejoined(compound.merged[1:], initial)
        condition = lift(proceed(count, *values), BOOL)
        active = running(condition) if condition.lanes > 1 else None
        goes_on = condition if active is None else any_lane(active)
        compound.detail = function.ordered(Instruction("exit_unless", operands=[goes_on]))
        with masked(active):
            stepped = step(count, *values) or ()
        following = [lift(new, old.dtype) for new, old in zip(stepped, values, strict=True)]
        if active is not None:
            following = [select(active, *pair) for pair in zip(following, values, strict=True)]
        if work:
            spend(work)
        ends = [count + 1, *(spread(part, function.lanes) for part in real_parts(following))]
    for carried, end in zip(compound.merged, ends, strict=True):
        carried.operands.append(function.local(end))
        carried.region = outer  # From here on it is a value of the enclosing region.
    function.ordered(compound)  # Only now, after what has moved out of it and what `local` loads.
    return count, values


def loop(count: Any, step: Step, state: Sequence[Any] = (), work: int = 0) -> list[Any]:
    """`for i in range(count): state = step(i, *state)`."""
    if isinstance(count, int) and count <= 1:
        values = [lift(x) for x in state]
        return list(step(constant(0), *values) or ()) if count == 1 else values
    return repeat(lambda i, *_: i < count, step, state, work)[1]


def spend(work: int) -> None:
    """Count down estimated work, and see to signals and cancellation when it runs out."""
    _function().effect(Instruction("spend", detail=min(work, tuning.WORK_BETWEEN_POLLS)))


def fail_if(condition: Any) -> None:
    """Return from the function with a failure that has already been recorded."""
    _function().effect(Instruction("fail_if", NO_VALUE, 1, [lift(condition, BOOL)]))


def check(holds: Any, failure: Failure, *values: Any) -> None:
    """Unless `holds`, stop the program, which then raises `failure` with the integer `values`."""
    holds = lift(holds, BOOL)
    if holds.constant:
        return
    broken = running(~holds) if holds.lanes > 1 else ~holds

    def report() -> None:
        lane = constant(0)
        for earlier in reversed(range(broken.lanes if values else 0)):
            lane = select(lane_of(broken, earlier), earlier, lane)
        numbers = [convert(lane_of(lift(x), lane), INDEX) for x in values]
        padding = [0] * (FAILURE_VALUES - len(numbers))
        site = current.module.site(failure)
        call("plait_fail", None, CALL, site, len(numbers), *numbers, *padding)
        fail_if(True)

    uniform_branch(any_lane(broken), report, list, rare=True)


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
