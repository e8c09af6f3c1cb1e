"""What a circuit returns."""

from __future__ import annotations

from typing import Any, ClassVar

from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Identity
from plait.quantum._operators.nodes import Node
from plait.quantum._operators.recording import adopted, is_pennylanes, retract
from plait.quantum._operators.wires import WireError, Wires


class MeasurementProcess(Node):
    """A measurement of the observable `obs`, of mid-circuit outcomes `mv`, or of some wires.

    `mv` is one value or a tuple of bits. Without any of the three, all wires are measured.
    """

    name: ClassVar[str]
    needs_shots: ClassVar[bool] = False
    needs_state: ClassVar[bool] = False
    takes_hermitian_part = False  # Of an observable that is not Hermitian, which is else refused.
    readout: Any = None  # How `mv` follows from the final state, as `endings` describes.

    def __init__(self, op: Any = None, wires: Any = None) -> None:
        self.obs: Any = None
        self.mv: Any = None
        self.given_wires = Wires(() if wires is None else wires)
        if wires is not None and op is not None:
            raise ArgumentError(f"{self.name} takes an observable or wires, not both.")
        if wires is not None and not self.given_wires:
            raise WireError(f"{self.name} got no wires.", "Leave wires out to measure them all.")
        if isinstance(op := adopted(op), Operator):
            retract([op])
            self.obs = op
        elif op is not None:
            several = isinstance(op, list | tuple)
            self.mv = tuple(map(self._outcome, op)) if several else self._outcome(op)

    def _outcome(self, value: Any) -> Array:
        if not isinstance(value, Array):
            raise DTypeError(
                f"{self.name} takes an observable or the outcome of measure, not {value!r}.",
                "Pass wires by keyword.",
            )
        if value.ndim:
            raise ShapeError(f"{self.name} takes a scalar outcome, not {value.type}.")
        return as_array(value)

    @property
    def wires(self) -> Wires:
        return self.given_wires if self.obs is None else self.obs.wires

    def __repr__(self) -> str:
        subject = self.obs if self.mv is None else self.mv
        return f"{self.name}({f'wires={list(self.wires)}' if subject is None else repr(subject)})"


def is_measurement(value: Any) -> bool:
    return isinstance(value, MeasurementProcess)


def flatten_results(results: Any) -> tuple[list[Any], pytrees.TreeDef]:
    """The leaves of what a quantum function returns, with plait's measurements for PennyLane's."""
    leaves, outline = pytrees.flatten(results, is_measurement)
    return [adopted(x) if is_pennylanes(x) and hasattr(x, "obs") else x for x in leaves], outline


class _Moment(MeasurementProcess):
    def __init__(self, op: Any) -> None:
        if op is None or isinstance(op, list | tuple):
            raise ArgumentError(f"{self.name} takes one observable or outcome, not {op!r}.")
        super().__init__(op)


class ExpectationMP(_Moment):
    name = "expval"


class VarianceMP(_Moment):
    name = "var"


class ProbabilityMP(MeasurementProcess):
    name = "probs"


class SampleMP(MeasurementProcess):
    name, needs_shots = "sample", True


class CountsMP(MeasurementProcess):
    name, needs_shots = "counts", True

    def __init__(self, op: Any, wires: Any, all_outcomes: bool) -> None:
        super().__init__(op, wires)
        self.all_outcomes = all_outcomes
        self.possible_values: tuple[Any, ...] = ()  # Those of `mv`, for `all_outcomes`.


class StateMP(MeasurementProcess):
    name, needs_state = "state", True


class DensityMatrixMP(MeasurementProcess):
    name, needs_state = "density_matrix", True


class PurityMP(DensityMatrixMP):
    name = "purity"


class VnEntropyMP(DensityMatrixMP):
    name = "vn_entropy"

    def __init__(self, wires: Any, log_base: float | None) -> None:
        super().__init__(wires=wires)
        self.log_base = log_base


class MutualInfoMP(VnEntropyMP):
    """The first `split` wires are one subsystem, and the rest the other."""

    name = "mutual_info"

    def __init__(self, first: Wires, second: Wires, log_base: float | None) -> None:
        super().__init__([*first, *second], log_base)
        self.split = len(first)


class ShadowMP(MeasurementProcess):
    """Shots in random bases. A `seed` fixes those bases."""

    name, needs_shots = "classical_shadow", True

    def __init__(self, op: Any, wires: Any, seed: int | None) -> None:
        super().__init__(op, wires)
        self.seed = seed


class ShadowExpvalMP(ShadowMP):
    name = "shadow_expval"

    def __init__(self, op: Any, groups: int, seed: int | None) -> None:
        super().__init__(op, None, seed)
        if self.obs is None or not (isinstance(groups, int) and groups > 0):
            raise ArgumentError("shadow_expval takes an observable, and a positive integer k.")
        self.groups = groups


class Snapshot(Identity):
    """A place at which `snapshots` takes `measurement`, by default the state. Else it is idle."""

    symbol = "|Snap|"

    def __init__(self, tag: str | None = None, measurement: Any = None) -> None:
        super().__init__()
        self.tag, self.measurement = tag, StateMP() if measurement is None else measurement
        if not is_measurement(self.measurement):
            raise ArgumentError(f"Snapshot takes a measurement, not {measurement!r}.")


def expval(op: Any) -> MeasurementProcess:
    """The expectation value of an observable or of a mid-circuit outcome."""
    return ExpectationMP(op)


def var(op: Any) -> MeasurementProcess:
    """The variance of an observable or of a mid-circuit outcome."""
    return VarianceMP(op)


def probs(wires: Any = None, op: Any = None) -> MeasurementProcess:
    """The probability of each basis state of `wires`, or of the eigenbasis or outcomes `op`."""
    return ProbabilityMP(op, wires)


def sample(op: Any = None, wires: Any = None) -> MeasurementProcess:
    """For each shot, the value of `op` or a row of bits."""
    return SampleMP(op, wires)


def counts(op: Any = None, wires: Any = None, all_outcomes: bool = False) -> MeasurementProcess:
    """How many shots gave each value of `op` or string of bits, as a dictionary."""
    return CountsMP(op, wires, all_outcomes)


def classical_shadow(wires: Any, seed: int | None = None) -> MeasurementProcess:
    """The bits and then the bases of shots in random bases, for `ClassicalShadow`."""
    return ShadowMP(None, wires, seed)


def shadow_expval(H: Any, k: int = 1, seed: int | None = None) -> Any:
    """The expectation of a sum of Pauli words from a classical shadow, as the median of `k` means.

    A list of observables gives a list, and each has shots of its own.
    """
    if isinstance(H, list | tuple):
        return [ShadowExpvalMP(own, k, seed) for own in H]
    return ShadowExpvalMP(H, k, seed)


def state() -> MeasurementProcess:
    """The amplitudes or, on `default.mixed`, the density matrix."""
    return StateMP()


def density_matrix(wires: Any) -> MeasurementProcess:
    """The reduced density matrix of `wires`."""
    return DensityMatrixMP(wires=wires)


def purity(wires: Any) -> MeasurementProcess:
    """The trace of the square of the reduced density matrix of `wires`."""
    return PurityMP(wires=wires)


def vn_entropy(wires: Any, log_base: float | None = None) -> MeasurementProcess:
    """The von Neumann entropy of `wires`, in nats unless `log_base` is given."""
    return VnEntropyMP(wires, log_base)


def mutual_info(wires0: Any, wires1: Any, log_base: float | None = None) -> MeasurementProcess:
    """The entropies of two sets of wires, less that of both together."""
    return MutualInfoMP(Wires(wires0), Wires(wires1), log_base)
