"""What the IR needs to know about the operation of an equation."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from plait.engine.ir.caching import cached_property, is_inexact_number, overlooked
from plait.engine.ir.program import Atom, Program, Var
from plait.engine.ir.sizes import Dim, Size, substitute
from plait.engine.ir.types import ArrayType


@dataclass_transform(frozen_default=True)
class Operation:
    """An operation with its parameters. Subclasses are dataclasses, whose fields must not change.

    Attributes:
        subprograms: The programs among its parameters that it runs.
        has_effects: Whether it must run exactly once, in order.
        can_fail: Whether it checks its operands at run time. A check stays, even if nothing uses
            its result.
    """

    fields: ClassVar[tuple[str, ...]] = ()
    multiple_results: ClassVar[bool] = False
    if TYPE_CHECKING:  # A subclass may compute them.

        @property
        def subprograms(self) -> tuple[Program, ...]: ...
        @property
        def has_effects(self) -> bool: ...
        @property
        def calls_python(self) -> bool: ...
        @property
        def can_fail(self) -> bool: ...

    else:
        subprograms = ()
        has_effects = calls_python = can_fail = False

    def __init_subclass__(cls) -> None:
        # Most subclasses add no parameter, and making a dataclass takes a while.
        if any("ClassVar" not in str(kind) for kind in inspect.get_annotations(cls).values()):
            dataclasses.dataclass(cls, eq=False, repr=False, match_args=False)
            cls.fields = tuple(field.name for field in dataclasses.fields(cls))  # type: ignore[arg-type]

    @cached_property
    def parameters(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self.fields])

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def __eq__(self, other: Any) -> bool:
        if self is other:
            return True
        if type(other) is not type(self) or self.parameters != other.parameters:
            return False
        return _inexact_in(self.parameters) == _inexact_in(other.parameters)

    def __hash__(self) -> int:
        return hash((type(self), self.parameters))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parameters))})"

    @property
    def name(self) -> str:
        letters = (f"_{c.lower()}" if c.isupper() else c for c in type(self).__name__)
        return "".join(letters).lstrip("_")

    # Types

    def result_type(self, *operands: Any) -> Any:
        """The result's `ArrayType`, or a sequence of them if `multiple_results`."""
        raise NotImplementedError(f"{self.name} has no result_type rule")

    def result_vars(self, operands: Sequence[Atom]) -> tuple[Var, ...]:
        """Fresh results. Overridden where types depend on the values of operands or results."""
        types = self.result_type(*[operand.type for operand in operands])
        return tuple(map(Var, types)) if self.multiple_results else (Var(types),)

    @cached_property
    def size_variables(self) -> tuple[Var, ...]:
        """The variables that sizes among the parameters mention."""
        return tuple(dict.fromkeys(_variables_in(self.parameters)))

    def substitute(self, dim_of: Callable[[Var], Dim]) -> Self:
        return type(self)(*_substitute_in(self.parameters, dim_of)) if self.size_variables else self

    # What passes may do with it

    def map_programs(self, function: Callable[[Program], Program]) -> Self:
        """The same operation, with `function` of each program among its parameters."""

        def mapped(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(mapped, value))
            return function(value) if isinstance(value, Program) else value

        return type(self)(*mapped(self.parameters))

    def prune(
        self, used: Sequence[bool], keep_checks: bool
    ) -> tuple[Operation, Sequence[bool], Sequence[bool]] | None:
        """A cheaper operation that yields the `used` results, and its operands and results."""
        return None

    def structure(self) -> tuple[Any, ...]:
        """The parameters that decide what running it does."""
        return self.parameters


class RunsPrograms(Operation):
    """An operation that does whatever its `subprograms` do."""

    @property
    def has_effects(self) -> bool:
        return any(program.has_effects for program in self.subprograms)

    @property
    def calls_python(self) -> bool:
        return any(program.calls_python for program in self.subprograms)

    @property
    def can_fail(self) -> bool:
        return any(program.can_fail for program in self.subprograms)


def _inexact_in(parameters: tuple[Any, ...]) -> list[Any]:
    """Equal parameters still differ if one is 2 and the other 2.0, or one 0.0 and one -0.0."""
    found = []
    for value in parameters:
        if type(value) is tuple:
            found += _inexact_in(value)
        elif type(value) is not int and is_inexact_number(value):
            found.append(overlooked(value))
    return found


def _variables_in(value: Any) -> Iterator[Var]:
    if isinstance(value, Size | ArrayType):
        yield from value.variables
    elif type(value) is tuple:
        for item in value:
            if type(item) is not int:
                yield from _variables_in(item)


def _substitute_in(value: Any, dim_of: Callable[[Var], Dim]) -> Any:
    if isinstance(value, Size):
        return substitute(value, dim_of)
    if isinstance(value, ArrayType):
        return value.substitute(dim_of)
    if type(value) is tuple:
        return tuple(_substitute_in(item, dim_of) for item in value)
    return value
