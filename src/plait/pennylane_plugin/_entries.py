"""A gate of a trained array, as one of real scalars.

PennyLane's Jacobians have no place for a parameter that is an array, and its decompositions into
angles have no derivative where an amplitude is 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pennylane
from pennylane import math
from pennylane.ops.functions import bind_new_parameters

from plait.quantum._stacking import stack


class ByEntries(pennylane.operation.Operation):
    """The gate `like`, whose array has these entries: the real parts, then any imaginary ones."""

    def __init__(self, *entries: Any, wires: Any, like: Any) -> None:
        self._hyperparameters = {"like": like}
        super().__init__(*entries, wires=wires)

    @property
    def ndim_params(self) -> tuple[int, ...]:
        return (0,) * len(self.data)

    @classmethod
    def of(cls, op: Any) -> ByEntries:
        (array,), lead = op.data, int(op.batch_size is not None)
        shape = tuple(math.shape(array))
        flat = math.reshape(array, (*shape[:lead], -1))
        is_complex = "complex" in math.get_dtype_name(array)
        parts = [math.real(flat), math.imag(flat)] if is_complex else [flat]
        entries = [part[..., k] for part in parts for k in range(math.shape(flat)[-1])]
        placeholder = np.eye(shape[-1]) if len(shape) - lead == 2 else np.eye(1, shape[-1])[0]
        return cls(*entries, wires=op.wires, like=bind_new_parameters(op, [placeholder]))

    @property
    def gate(self) -> Any:
        """With a placeholder for its array."""
        like = self.hyperparameters["like"]
        return like.map_wires(dict(zip(like.wires, self.wires, strict=True)))


def assembled(shape: tuple[int, ...], *entries: Any) -> Any:
    """The array of a `ByEntries`, in a plait circuit."""
    parts = stack(entries, float).reshape(-1, *shape)
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
