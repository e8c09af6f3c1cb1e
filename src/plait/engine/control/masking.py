"""How loops, branches and calls pass masks on: as extra carries, operands and results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from plait.engine.base.lists import cut, positions
from plait.engine.control.call import Call
from plait.engine.control.cond import Cond
from plait.engine.control.linear_solve import LinearSolve
from plait.engine.control.loops.flags import settled
from plait.engine.control.loops.loop import Loop
from plait.engine.control.loops.staging import Outcome
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import Recording
from plait.engine.ir import BOOL, ArrayType, Equation, Program, Var
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.primitives.contractions.correlation import Correlation
from plait.engine.primitives.shapes import broadcast
from plait.engine.transforms.forward import replay
from plait.engine.transforms.selections import masks
from plait.engine.transforms.selections.changes import Change, as_change, raw_of, value_of
from plait.engine.transforms.selections.rules import mixing, with_changes
from plait.engine.transforms.selections.trace import follow

# A mask can move on by one carry a round, so after so many rounds every carry gets one.
_MOST_ROUNDS = 3


class Form(IntEnum):
    """What passes for a value, besides the array itself. Each form can stand for those before."""

    PLAIN = 0  # It is no `Change`.
    ALL_KEPT = 1
    ONE_FLAG = 2
    MASK = 3


def _form(x: Any) -> Form:
    if not isinstance(x, Change):
        return Form.PLAIN
    return Form.ALL_KEPT if x.kept is None else Form.MASK if x.kept.ndim else Form.ONE_FLAG


def _cleaned(values: Iterable[Any]) -> list[Any]:
    return [x.cleaned() if isinstance(x, Change) else x for x in values]


def _flattened(values: Sequence[Any], forms: Sequence[Form]) -> list[Array]:
    """The arrays, and then the masks that their `forms` ask for."""
    kept = [
        masks.written_out(as_change(x).kept, raw_of(x).type.shape if form == Form.MASK else ())
        for x, form in zip(values, forms, strict=True)
        if form >= Form.ONE_FLAG
    ]
    return [*map(value_of, values), *kept]


def _rebuilt(arrays: Sequence[Array], forms: Sequence[Form]) -> list[Any]:
    """The inverse of `_flattened`."""
    kept = iter(arrays[len(forms) :])
    return [
        Change(x, next(kept) if form >= Form.ONE_FLAG else None) if form else x
        for x, form in zip(arrays, forms, strict=False)
    ]


def _reached(program: Program, flags: Sequence[bool]) -> list[bool]:
    """Which outputs are `Change`s, if the flagged inputs are."""
    if (key := (_reached, *flags)) not in program.derived:
        found: set[Any] = {var for var, flag in zip(program.inputs, flags, strict=True) if flag}
        for equation in program.equations:
            if any(given := [x in found for x in equation.operands]):
                results = _reached_results(equation.operation, given, equation.results)
                found.update(
                    var for var, flag in zip(equation.results, results, strict=True) if flag
                )
        program.derived[key] = [x in found for x in program.outputs]
    return program.derived[key]


def _reached_results(operation: Any, given: list[bool], results: Sequence[Var]) -> list[bool]:
    if isinstance(operation, Loop):
        return [False] * operation.size_count + _reached_in_loop(operation, given)
    if isinstance(operation, Cond | Call):
        each = [_reached(p, given[operation.own_operands :]) for p in operation.subprograms]
        return list(map(any, zip(*each, strict=True)))
    return [var.type.is_inexact for var in results]


def _to_inexact(equation: Equation, given: list[bool]) -> list[bool]:
    return [var.type.is_inexact for var in equation.results]


def _reached_in_loop(loop: Loop, given: list[bool]) -> list[bool]:
    captured, _, rows = loop.operand_parts(given)

    def after(flags: list[bool]) -> list[bool]:
        return _reached(loop.body, [*captured, False, *flags, *rows])

    carries = settled(loop, "change", given, lambda f: after(f)[: loop.carried], _to_inexact)
    return carries + after(carries)[loop.carried :]


@with_changes.register
def _branching(cond: Cond, index: Array, *operands: Any) -> list[Any]:
    given = _cleaned(operands)
    branches = cond.each_branch(lambda branch: follow(replay(branch), given))
    forms = [
        max(_form(as_change(x)) for x in values) if any(map(_form, values)) else Form.PLAIN
        for values in zip(*branches.results, strict=True)
    ]
    return _rebuilt(branches.select(index, lambda values: _flattened(values, forms)), forms)


@with_changes.register
def _calling(call: Call, *operands: Any) -> list[Any]:
    given = list(map(_form, operands))

    def build(recording: Recording) -> Any:
        inputs = recording.new_inputs_like(call.program.inputs, {})
        inputs += [
            recording.new_input(ArrayType(x.type.shape if form == Form.MASK else (), BOOL))
            for x, form in zip(inputs, given, strict=True)
            if form >= Form.ONE_FLAG
        ]
        outputs = follow(replay(call.program), _rebuilt(inputs, given))
        forms = list(map(_form, outputs))
        return _flattened(outputs, forms), forms

    function, forms = call.derived(("masks", *given), build)
    return _rebuilt(function(*_flattened(operands, given)), forms)


class _MaskedLoop:
    """A loop whose step follows the masks of its operands."""

    def __init__(self, loop: Loop, operands: Sequence[Any]) -> None:
        self.loop = loop
        self.captured, carries, self.rows = loop.operand_parts(_cleaned(operands))
        reached = _reached_in_loop(loop, [isinstance(x, Change) for x in operands])
        self.carries = [as_change(x) if r else x for x, r in zip(carries, reached, strict=False)]
        self.carry_forms = list(map(_form, self.carries))
        self.row_forms = [Form.MASK if _form(x) == Form.MASK else Form.PLAIN for x in self.rows]
        self.output_forms: list[list[Form]] = []
        self.key = _MaskedLoop, loop.captured, *map(_form, operands)

    def _step(self, index: Array, current: list[Array], row: list[Array]) -> Any:
        rows = [
            Change(x, whole.kept) if isinstance(whole, Change) and not form else x
            for x, whole, form in zip(
                _rebuilt(row, self.row_forms), self.rows, self.row_forms, strict=True
            )
        ]
        inputs = [*self.captured, index, *_rebuilt(current, self.carry_forms), *rows]
        carries, stacked, joined = self.loop.output_parts(follow(replay(self.loop.body), inputs))
        pairs = zip(carries, self.carry_forms, strict=True)
        self.output_forms = [
            [_form(as_change(x) if form else x) for x, form in pairs],
            list(map(_form, stacked)),
            [Form.MASK if _form(x) >= Form.ONE_FLAG else _form(x) for x in joined],
        ]
        if any(map(Form.__gt__, self.output_forms[0], self.carry_forms)):
            return current, (), ()  # This round is only a trial.
        forms = [self.carry_forms, *self.output_forms[1:]]
        return tuple(map(_flattened, (carries, stacked, joined), forms))

    def _run(self) -> Outcome:
        rows, rounds = _flattened(self.rows, self.row_forms), 0
        # Remembered, so that a loop inside another is not tried again in each of its rounds.
        self.carry_forms = self.loop.body.derived.get(self.key, self.carry_forms)
        while True:
            initial = _flattened(self.carries, self.carry_forms)
            masked = positions(form >= Form.ONE_FLAG for form in self.carry_forms)
            like = [*range(self.loop.carried), *masked]
            staged = self.loop.restaged(self._step, self.loop.length, initial, rows, like)
            needed = list(map(max, self.carry_forms, self.output_forms[0]))
            if needed == self.carry_forms:
                self.loop.body.derived[self.key] = needed
                return staged.run(initial, rows)
            if (rounds := rounds + 1) >= _MOST_ROUNDS:
                needed = [Form.MASK if form else form for form in needed]
            self.carry_forms = needed

    def results(self) -> list[Any]:
        outcome = self._run()
        carries = _rebuilt(outcome.carries, self.carry_forms)
        resized = {axis.result for axis in self.loop.sized}
        for k, form in enumerate(self.output_forms[0]):
            # Without a use of its mask, a sum over the steps can still run on threads.
            if form == Form.ALL_KEPT and carries[k].kept is not None and k not in resized:
                has_run = (
                    None if is_nonnegative(outcome.length - 1) else size_array(outcome.length) > 0
                )
                carries[k] = Change(carries[k].raw, masks.either(has_run, self.carries[k].kept))
        stacked = _rebuilt(outcome.stacked, self.output_forms[1])
        for x, form in zip(stacked, self.output_forms[1], strict=True):
            if form == Form.ONE_FLAG:
                x.kept = broadcast(x.kept, x.raw.type.shape, [0])
        joined = _rebuilt(outcome.joined, self.output_forms[2])
        for x in joined:
            if isinstance(x, Change) and x.kept is not None:
                x.kept = conform(x.kept, x.raw.type.shape)
        plain = Outcome(outcome.length, [], [], list(map(raw_of, joined)))
        sizes, _ = cut(self.loop.results_of(plain), self.loop.size_count)
        return [*sizes, *carries, *stacked, *joined]


@with_changes.register
def _looping(loop: Loop, *operands: Any) -> list[Any]:
    return _MaskedLoop(loop, operands).results()


@with_changes.register
def _correlating(primitive: Correlation, *operands: Any) -> Any:
    if all(_form(x) < Form.MASK for x in operands):
        return mixing(primitive, *operands)
    return follow(lambda x, kernel: [primitive.in_parts(x, kernel)], operands)[0]


with_changes.register(LinearSolve, mixing)
