"""Trial states for molecules, in the Jordan-Wigner encoding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.quantum._operators.base import apply, as_parameter
from plait.quantum._operators.gates import CZ
from plait.quantum._operators.matrix_gates import BasisState
from plait.quantum._operators.rotations import DoubleExcitation, SingleExcitation
from plait.quantum._operators.wires import WireError, Wires
from plait.quantum.templates._template import Template, positive_count


def _wire_lists(groups: Any) -> list[Wires]:
    return [] if groups is None else list(map(Wires, groups))


class AllSinglesDoubles(Template):
    """The basis state `hf_state`, then a `DoubleExcitation` for each of `doubles` and a
    `SingleExcitation` for each of `singles`. The `weights` of the singles come first."""

    ndim_params = (1,)

    def __init__(
        self,
        weights: Any,
        wires: Any,
        hf_state: Any,
        singles: Any = None,
        doubles: Any = None,
        id: str | None = None,
    ) -> None:
        super().__init__(weights, wires=wires, id=id)
        singles, doubles = _wire_lists(singles), _wire_lists(doubles)
        if any(len(x) != 2 for x in singles) or any(len(x) != 4 for x in doubles):
            raise WireError("a single excitation has two wires, and a double one has four.")
        self.require_shape(0, "weights", self.shape(singles, doubles))
        reference = BasisState(hf_state, self.wires)
        self.hyperparameters.update(reference=reference, singles=singles, doubles=doubles)

    @staticmethod
    def shape(singles: Sequence[Any] | None, doubles: Sequence[Any] | None) -> tuple[int]:
        """The shape of `weights`."""
        return (len(_wire_lists(singles)) + len(_wire_lists(doubles)),)

    @staticmethod
    def compute_decomposition(
        weights: Array, wires: Wires, reference: BasisState, singles: Any, doubles: Any
    ) -> None:
        apply(reference)
        for weight, own in zip(weights[len(singles) :], doubles, strict=True):
            DoubleExcitation(weight, own)
        for weight, own in zip(weights, singles, strict=False):
            SingleExcitation(weight, own)


def _with_parity(excitation: Any, angle: Array, ends: list[Any], between: list[Any]) -> None:
    """Z on one end reverses an excitation, so CZs give it the Jordan-Wigner string's sign."""
    for wire in between:
        CZ([wire, ends[0]])
    excitation(angle, ends)
    for wire in between:
        CZ([wire, ends[0]])


class FermionicSingleExcitation(Template):
    """Move an electron from the first of `wires` to the last, past those between."""

    ndim_params = (0,)

    def __init__(self, weight: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(weight, wires=wires, id=id)
        self.require_wires(2)

    @staticmethod
    def compute_decomposition(weight: Array, wires: Wires) -> None:
        _with_parity(SingleExcitation, -weight, [wires[0], wires[-1]], list(wires[1:-1]))


class FermionicDoubleExcitation(Template):
    """Move two electrons from the ends of `wires1` to the ends of `wires2`."""

    ndim_params = (0,)

    def __init__(self, weight: Any, wires1: Any, wires2: Any, id: str | None = None) -> None:
        wires1, wires2 = Wires(wires1), Wires(wires2)
        if min(len(wires1), len(wires2)) < 2:
            raise WireError(f"{self.name} needs at least two wires in wires1 and in wires2.")
        super().__init__(weight, wires=[*wires1, *wires2], id=id)
        self.hyperparameters["split"] = len(wires1)

    @staticmethod
    def compute_decomposition(weight: Array, wires: Wires, split: int) -> None:
        ends = [wires[0], wires[split - 1], wires[split], wires[-1]]
        between = [*wires[1 : split - 1], *wires[split + 1 : -1]]
        _with_parity(DoubleExcitation, weight, ends, between)


class UCCSD(Template):
    """Unitary coupled clusters on the basis state `init_state`, in `n_repeats` Trotter steps.

    `qchem.excitations_to_wires` gives `s_wires` and `d_wires`. `weights` has a row for each step,
    in which the singles come first; for one step it may be that row.
    """

    ndim_params = (2,)

    def __init__(
        self,
        weights: Any,
        wires: Any,
        s_wires: Any = None,
        d_wires: Any = None,
        init_state: Any = None,
        n_repeats: int = 1,
        id: str | None = None,
    ) -> None:
        weights = as_parameter(weights)
        super().__init__(weights[None] if weights.ndim == 1 else weights, wires=wires, id=id)
        if init_state is None:
            raise ArgumentError("UCCSD needs init_state.", "qchem.hf_state gives the usual one.")
        singles, doubles = _wire_lists(s_wires), list(map(_wire_lists, d_wires or ()))
        steps = positive_count(n_repeats, "n_repeats")
        self.require_shape(0, "weights", [steps, len(singles) + len(doubles)])
        reference = BasisState(init_state, self.wires)
        self.hyperparameters.update(reference=reference, singles=singles, doubles=doubles)

    @staticmethod
    def compute_decomposition(
        weights: Array, wires: Wires, reference: BasisState, singles: Any, doubles: Any
    ) -> None:
        apply(reference)
        for row in weights:
            for weight, (occupied, empty) in zip(row[len(singles) :], doubles, strict=True):
                FermionicDoubleExcitation(weight, occupied, empty)
            for weight, own in zip(row, singles, strict=False):
                FermionicSingleExcitation(weight, own)
