"""Templates that turn features into a state."""

from __future__ import annotations

from itertools import combinations
from typing import Any

from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.quantum._operators.gates import Hadamard
from plait.quantum._operators.matrix_gates import BasisState, StatePrep
from plait.quantum._operators.rotations import RX, RZ, MultiRZ
from plait.quantum._operators.wires import Register, Wires
from plait.quantum.templates._template import Template, positive_count, ring, rotation_about


class _Embedding(Template):
    def require_room_for_features(self) -> None:
        if self.data[0].shape[-1] > len(self.wires):
            raise ShapeError(
                f"{self.name} takes one feature for each of its {len(self.wires)} wires at most, "
                f"not {self.data[0].type}.",
                "Use more wires or fewer features.",
            )


class AngleEmbedding(_Embedding):
    """Turn wire `k` by `features[k]` about the axis `rotation`. Further wires stay as they are."""

    ndim_params = (1,)

    def __init__(
        self, features: Any, wires: Any, rotation: str = "X", id: str | None = None
    ) -> None:
        super().__init__(features, wires=wires, id=id)
        self.require_room_for_features()
        self.hyperparameters["rotation"] = rotation_about(rotation)

    @staticmethod
    def compute_decomposition(features: Array, wires: Wires, rotation: Any) -> None:
        for feature, wire in zip(features, wires, strict=False):
            rotation(feature, [wire])


class AmplitudeEmbedding(StatePrep):
    """`StatePrep` of the amplitudes `features`."""

    def __init__(
        self,
        features: Any,
        wires: Any,
        pad_with: Any = None,
        normalize: bool = False,
        id: str | None = None,
        validate_norm: bool = True,
    ) -> None:
        super().__init__(features, wires, pad_with, normalize, id, validate_norm)


class MottonenStatePreparation(StatePrep):
    """`StatePrep`, under the name of the method that turns it into gates for export."""

    def __init__(self, state_vector: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(state_vector, wires, id=id)


class BasisEmbedding(BasisState):
    """`BasisState` of the bits, or the integer, `features`."""

    def __init__(self, features: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(features, wires, id)


class IQPEmbedding(Template):
    """Hadamard and `RZ(x[k])` on each wire, then `MultiRZ(x[j] * x[k])` on each pair of `pattern`.

    By default `pattern` holds all pairs of wires. From Havlíček et al. (2019).
    """

    ndim_params = (1,)

    def __init__(
        self,
        features: Any,
        wires: Any,
        n_repeats: int = 1,
        pattern: Any = None,
        id: str | None = None,
    ) -> None:
        super().__init__(features, wires=wires, id=id)
        self.require_shape(0, "features", [len(self.wires)])
        if pattern is None:
            pairs = list(combinations(range(len(self.wires)), 2))
        else:
            pairs = [(j, k) for j, k in map(Register(self.wires).positions, pattern)]
        self.hyperparameters.update(n_repeats=positive_count(n_repeats, "n_repeats"), pairs=pairs)

    @staticmethod
    def compute_decomposition(features: Array, wires: Wires, n_repeats: int, pairs: Any) -> None:
        for _ in range(n_repeats):
            for feature, wire in zip(features, wires, strict=True):
                Hadamard([wire])
                RZ(feature, [wire])
            for j, k in pairs:
                MultiRZ(features[j] * features[k], [wires[j], wires[k]])


class QAOAEmbedding(_Embedding):
    """RX rotations by `features`, before, between and after layers of a trainable Ising model.

    A row of `weights` has the couplings around a ring, then the fields. From Lloyd et al. (2020).
    """

    ndim_params = (1, 2)

    def __init__(
        self, features: Any, weights: Any, wires: Any, local_field: Any = "Y", id: str | None = None
    ) -> None:
        super().__init__(features, weights, wires=wires, id=id)
        self.require_room_for_features()
        self.require_shape(1, "weights", [None, self.shape(1, len(self.wires))[1]])
        self.hyperparameters["local_field"] = rotation_about(local_field)

    @staticmethod
    def shape(n_layers: int, n_wires: int, n_broadcast: int | None = None) -> tuple[int, ...]:
        """The shape of `weights`."""
        shape = n_layers, len(ring(n_wires)) + n_wires
        return shape if n_broadcast is None else (n_broadcast, *shape)

    @staticmethod
    def compute_decomposition(
        features: Array, weights: Array, wires: Wires, local_field: Any
    ) -> None:
        def encode() -> None:
            for k, wire in enumerate(wires):
                RX(features[k], [wire]) if k < len(features) else Hadamard([wire])

        pairs = ring(len(wires))
        for row in weights:
            encode()
            for coupling, (j, k) in zip(row, pairs, strict=False):
                MultiRZ(coupling, [wires[j], wires[k]])
            for field, wire in zip(row[len(pairs) :], wires, strict=True):
                local_field(field, [wire])
        encode()
