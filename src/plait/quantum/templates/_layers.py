"""Trainable layers of rotations and entangling gates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.quantum._operators.gates import CNOT, CZ
from plait.quantum._operators.rotations import RX, RY, Rot
from plait.quantum._operators.wires import Wires
from plait.quantum.templates._template import Template, ring


class BasicEntanglerLayers(Template):
    """For each row of `weights`, a `rotation` (RX by default) on each wire and a ring of CNOTs."""

    ndim_params = (2,)

    def __init__(
        self, weights: Any, wires: Any, rotation: Any = None, id: str | None = None
    ) -> None:
        super().__init__(weights, wires=wires, id=id)
        self.require_shape(0, "weights", [None, len(self.wires)])
        self.hyperparameters["rotation"] = rotation or RX

    @staticmethod
    def shape(n_layers: int, n_wires: int) -> tuple[int, int]:
        """The shape of `weights`."""
        return n_layers, n_wires

    @staticmethod
    def compute_decomposition(weights: Array, wires: Wires, rotation: Any) -> None:
        for row in weights:
            for angle, wire in zip(row, wires, strict=True):
                rotation(angle, wires=[wire])
            for j, k in ring(len(wires)):
                CNOT([wires[j], wires[k]])


class StronglyEntanglingLayers(Template):
    """In layer `l`, `Rot(*weights[l, k])` on each wire `k`, then `imprimitive` from each wire to
    the one `ranges[l]` further on. By default the ranges cycle through 1, 2, ...

    From Schuld et al. (2020).

    Example:
        >>> import plait.quantum as qml
        >>> layers = qml.StronglyEntanglingLayers(np.zeros((1, 2, 3)), wires=[0, 1])
        >>> [op.name for op in layers.decomposition()]
        ['Rot', 'Rot', 'CNOT', 'CNOT']
    """

    ndim_params = (3,)

    def __init__(
        self,
        weights: Any,
        wires: Any,
        ranges: Sequence[int] | None = None,
        imprimitive: Any = CNOT,
        id: str | None = None,
    ) -> None:
        super().__init__(weights, wires=wires, id=id)
        self.require_shape(0, "weights", [None, count := len(self.wires), 3])
        layers = int(self.data[0].shape[-3])
        if ranges is None:
            ranges = [k % max(count - 1, 1) + 1 for k in range(layers)]
        elif len(ranges) != layers or any(reach % count == 0 for reach in ranges):
            raise ArgumentError(
                f"ranges needs {layers} entries that are no multiples of {count}, not {ranges}."
            )
        self.hyperparameters.update(ranges=tuple(map(int, ranges)), imprimitive=imprimitive or CNOT)

    @staticmethod
    def shape(n_layers: int, n_wires: int) -> tuple[int, int, int]:
        """The shape of `weights`."""
        return n_layers, n_wires, 3

    @staticmethod
    def compute_decomposition(weights: Array, wires: Wires, ranges: Any, imprimitive: Any) -> None:
        for rows, reach in zip(weights, ranges, strict=True):
            for (phi, theta, omega), wire in zip(rows, wires, strict=True):
                Rot(phi, theta, omega, [wire])
            for k, wire in enumerate(wires if len(wires) > 1 else ()):
                imprimitive(wires=[wire, wires[(k + reach) % len(wires)]])


class SimplifiedTwoDesign(Template):
    """RY on each wire, then layers of bricks: a CZ of two neighbours and an RY on both.

    From Cerezo et al. (2021).
    """

    ndim_params = (1, 3)

    def __init__(
        self, initial_layer_weights: Any, weights: Any, wires: Any, id: str | None = None
    ) -> None:
        super().__init__(initial_layer_weights, weights, wires=wires, id=id)
        self.require_shape(0, "initial weights", [len(self.wires)])
        self.require_shape(1, "weights", [None, len(self.wires) - 1, 2])

    @staticmethod
    def shape(n_layers: int, n_wires: int) -> list[tuple[int, ...]]:
        """The shapes of `initial_layer_weights` and `weights`."""
        return [(n_wires,), (n_layers, n_wires - 1, 2)]

    @staticmethod
    def compute_decomposition(initial: Array, weights: Array, wires: Wires) -> None:
        for angle, wire in zip(initial, wires, strict=True):
            RY(angle, [wire])
        starts = [*range(0, len(wires) - 1, 2), *range(1, len(wires) - 1, 2)]
        for rows in weights:
            for (upper, lower), k in zip(rows, starts, strict=True):
                CZ(wires[k : k + 2])
                RY(upper, [wires[k]])
                RY(lower, [wires[k + 1]])


def layer(template: Callable[..., Any], depth: int, *args: Any, **kwargs: Any) -> None:
    """Call `template` `depth` times, with the next entry of each of `args` and all of `kwargs`."""
    if any(len(values) != depth for values in args):
        raise ShapeError(
            f"layer needs {depth} entries in each argument, not {[len(x) for x in args]}.",
            "Pass what all layers share by keyword.",
        )
    for k in range(depth):
        template(*(values[k] for values in args), **kwargs)
