"""Which of a loop's carries get a property that spreads, such as a tangent or a mapped axis.

A transformation finds out by trying: it stages the step, and sees which carries come out with the
property. Two things keep the trials few. The answer is remembered, so a loop inside another is not
tried again in each trial of the outer one. And a long chain of carries is followed in one go.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any

from plait.engine.ir import Atom, Equation, Program

# Given which operands of an equation have the property, which results are sure to have it.
Passes = Callable[[Equation, list[bool]], Sequence[bool]]
_TRIALS_BEFORE_FOLLOWING = 2


def to_all_results(equation: Equation, given: list[bool]) -> list[bool]:
    return [True] * len(equation.results)


def _followed(body: Program, first: int, flags: list[bool], passes: Passes) -> list[bool]:
    """`flags`, for the carries from input `first` on, and those that they are sure to raise."""
    carries = body.inputs[first:][: len(flags)]
    users: dict[Atom, list[Equation]] = defaultdict(list)
    for equation in body.equations:
        for operand in () if equation.operation.subprograms else equation.operands:
            users[operand].append(equation)
    becomes: dict[Atom, list[Atom]] = defaultdict(list)
    for output, carry in zip(body.outputs, carries, strict=False):
        becomes[output].append(carry)
    pending: list[Atom] = list(compress(carries, flags))
    raised = set(pending)
    while pending:
        found = list(becomes[atom := pending.pop()])
        for user in users[atom]:
            if not raised.issuperset(user.results):
                found += compress(user.results, passes(user, [x in raised for x in user.operands]))
        pending += (found := [var for var in found if var not in raised])
        raised.update(found)
    return [carry in raised for carry in carries]


def settled(
    loop: Any,
    purpose: Hashable,
    given: Sequence[bool],
    trial: Callable[[list[bool]], Sequence[bool]],
    passes: Passes,
) -> list[bool]:
    """The carries' flags, from those `given` for the operands. The last `trial` sees the result."""
    key = settled, purpose, loop.captured, loop.carried, *given
    flags, trials = loop.body.derived.get(key) or loop.operand_parts(given)[1], 1
    while (more := [a or b for a, b in zip(flags, trial(flags), strict=True)]) != flags:
        is_long = trials >= _TRIALS_BEFORE_FOLLOWING
        flags = _followed(loop.body, loop.captured + 1, more, passes) if is_long else more
        trials += 1
    loop.body.derived[key] = flags
    return list(flags)


def with_sources(body: Program, first: int, wanted: list[bool]) -> list[bool]:
    """The `wanted` carries, which start at input `first`, and others that they are sure to need."""
    carries = body.inputs[first:][: len(wanted)]
    sources: dict[Atom, Sequence[Atom]] = {
        c: [x] for c, x in zip(carries, body.outputs, strict=False)
    }
    for equation in body.equations:
        if len(equation.results) == 1 and not equation.operation.subprograms:
            sources[equation.results[0]] = equation.uses
    pending: list[Atom] = list(compress(carries, wanted))
    while pending:
        pending += sources.pop(pending.pop(), ())
    return [carry not in sources for carry in carries]
