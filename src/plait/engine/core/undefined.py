"""The value of a derivative that does not exist, which is an error only once it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import DerivativeError
from plait.engine.core.array import Array
from plait.engine.ir import ArrayType, Literal, Operation, Var


class Undefined(Array):
    """What `NoDerivative` yields when it runs eagerly, and all that is computed from that."""

    __slots__ = ("error",)

    def __init__(self, type: ArrayType, error: DerivativeError) -> None:
        self.contents, self.type, self.weak_type, self.error = None, type, False, error

    @property
    def identity(self) -> Any:
        raise self.error

    def known_value(self) -> Any:
        raise self.error

    def spread(self, primitive: Operation, operands: Sequence[Array]) -> list[Array]:
        if primitive.subprograms:  # Such a primitive also computes primal values.
            raise self.error
        atoms = [Var(x.type) if x.contents is None else Literal(x.contents) for x in operands]
        return [Undefined(var.type, self.error) for var in primitive.result_vars(atoms)]
