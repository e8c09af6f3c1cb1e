"""What templates share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.engine.base.errors import ArgumentError, ShapeError
from plait.lax import fori_loop
from plait.quantum._operators.base import Operation
from plait.quantum._operators.rotations import RX, RY, RZ
from plait.quantum._operators.wires import WireError

_MOST_UNROLLED_REPEATS = 4


class Template(Operation):
    """An operator that stands for the gates that its `compute_decomposition` applies."""

    def require_shape(self, parameter: int, what: str, shape: Sequence[int | None]) -> None:
        """The last axes of a parameter must be `shape`, in which `None` is any number of layers."""
        given = self.data[parameter].type
        pairs = zip(given.shape[-len(shape) :], shape, strict=True)
        if any(wanted not in (None, size) for size, wanted in pairs):
            sizes = ", ".join("layers" if size is None else str(size) for size in shape)
            raise ShapeError(
                f"{self.name} on {len(self.wires)} wires takes {what} of shape [{sizes}], "
                f"not {given}.",
                "Correct the array or the wires.",
            )

    def require_wires(self, fewest: int) -> None:
        if len(self.wires) < fewest:
            raise WireError(f"{self.name} needs at least {fewest} wires, not {list(self.wires)}.")


def rotation_about(axis: Any) -> Any:
    """The gate for a letter, which may also be given as that gate."""
    gates = {"X": RX, "Y": RY, "Z": RZ}
    if axis not in (*gates, *gates.values()):
        raise ArgumentError(f'the axis of a rotation is "X", "Y" or "Z", not {axis!r}.')
    return gates.get(axis, axis)


def ring(count: int) -> list[tuple[int, int]]:
    """Each position with the next, and the last with the first. Two positions are one pair."""
    return [(k, (k + 1) % count) for k in range(count if count > 2 else count - 1)]


def positive_count(value: Any, what: str) -> int:
    if not hasattr(value, "__index__") or int(value) < 1:
        raise ArgumentError(f"{what} must be a positive integer, not {value!r}.")
    return int(value)


def repeat(count: int, gates: Callable[[], None]) -> None:
    """Apply `gates` so many times, in a loop if that is often."""
    if count > _MOST_UNROLLED_REPEATS:
        fori_loop(0, count, lambda *_: gates(), None)
    else:
        for _ in range(count):
            gates()
