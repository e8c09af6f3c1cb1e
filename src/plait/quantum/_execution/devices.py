"""Devices, their shots and their sources of randomness."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np

from plait import random
from plait.engine.base.errors import ArgumentError, DTypeError, Failure
from plait.engine.core.array import Array, as_array
from plait.engine.core.primitive import Primitive
from plait.engine.core.sizes import size_array
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_unsigned
from plait.engine.kernel import control, memory
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.scalars import call
from plait.engine.systems import HOST
from plait.quantum._circuits.states import Preparation, State
from plait.quantum._circuits.tape import Tape
from plait.quantum._execution.sampling import Budget, Sampler
from plait.quantum._execution.statistics import (
    Moments,
    exact_moments,
    sampled_moments,
    statistics_of,
)
from plait.quantum._operators.nodes import Node
from plait.quantum._operators.wires import Register, WireError, Wires
from plait.random._keys import PACKED, one_key


class StateTooLargeError(ArgumentError, MemoryError):
    """A state would not fit into this machine's memory."""


StateTooLargeError.__module__ = "plait.quantum"


_memory_bytes = cache(HOST.usable_memory)


def _shot_count(value: Any) -> int:
    count = operator.index(value) if hasattr(value, "__index__") else 0
    if count < 1:
        raise ArgumentError(
            f"shots must be positive integers, not {value!r}.",
            "Give None, a number, or a sequence of numbers and pairs (number, copies).",
        )
    return count


class Shots:
    """No shots, a number of them, or a vector of numbers that each give a result of their own."""

    __module__ = "plait.quantum"

    def __init__(self, shots: Any = None) -> None:
        several = isinstance(shots, Iterable) and getattr(shots, "ndim", None) != 0
        entries = shots if several else [] if shots is None else [shots]
        pairs = [entry if isinstance(entry, Sequence) else (entry, 1) for entry in entries]
        self._counts = tuple(
            _shot_count(n) for n, copies in pairs for _ in range(_shot_count(copies))
        )

    @property
    def total_shots(self) -> int | None:
        return sum(self._counts) or None

    @property
    def shot_vector(self) -> tuple[tuple[int, int], ...]:
        """Pairs of a number of shots and how many times in a row it occurs."""
        return tuple((count, len(list(run))) for count, run in groupby(self._counts))

    @property
    def has_partitioned_shots(self) -> bool:
        return len(self._counts) > 1

    def __iter__(self) -> Iterator[int]:
        return iter(self._counts)

    def __bool__(self) -> bool:
        return bool(self._counts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shots) and self._counts == other._counts

    def __hash__(self) -> int:
        return hash(self._counts)

    def __repr__(self) -> str:
        return f"Shots({list(self._counts) if self.has_partitioned_shots else self.total_shots})"


_NO_ENTROPY = Failure(OSError, "the system gave no random bits. Give the device a seed.")


class FreshKey(Primitive):
    """A new key each time that it runs: from the generator `stream`, or else from the system."""

    stream: np.random.Generator | None
    native_alternative: ClassVar[str] = (
        "A device's integer seed lives in Python. Take a random key as an argument, and make that "
        "the device's seed."
    )

    @property
    def has_effects(self) -> bool:
        return True

    @property
    def calls_python(self) -> bool:
        return self.stream is not None

    def result_type(self) -> ArrayType:
        return ArrayType((), PACKED)

    def evaluate(self) -> Any:
        source = os.urandom if self.stream is None else self.stream.bytes
        return np.frombuffer(source(PACKED.itemsize), PACKED)[0]

    def batch(self, batch_size: Dim, mapped: Sequence[bool]) -> Array:
        return random.split(self(), size_array(batch_size))

    def lower(self, context: Any) -> Any:
        if self.stream is not None:
            return NotImplemented
        key = memory.empty([], PACKED)
        control.check(call("plait_random_word", INT32, key.pointer).equals(0), _NO_ENTROPY)
        return memory.in_registers(key)


class Experiment(NamedTuple):
    """What a device runs: `preparations`, then the gates of `tape`, then `measurements`.

    It `is_lossy` if it postselects, and `refills` if the shots that this drops are drawn again.
    """

    register: Register
    preparations: Sequence[Preparation]
    tape: Tape
    measurements: Sequence[Any]
    is_lossy: bool
    refills: bool


class Device(Node):
    """An immutable simulator. As a pytree its only leaf is its key, if it has one.

    Another back end overrides `run`, which QNodes call under `vmap` for all shifted circuits.
    """

    name: str
    is_mixed: ClassVar[bool] = False
    is_differentiable: ClassVar[bool] = True  # Whether `run` without shots has derivatives.

    def __init__(
        self, name: str, wires: Any, shots: Any, seed: Any, c_dtype: Any = np.complex128
    ) -> None:
        self.name, self.shots, self.c_dtype = name, Shots(shots), np.dtype(c_dtype)
        if self.c_dtype not in (np.complex64, np.complex128):
            raise DTypeError(f"c_dtype must be complex64 or complex128, not {self.c_dtype}.")
        if hasattr(wires, "__index__") and not getattr(wires, "ndim", 0):
            if wires < 0:
                raise WireError(f"a device cannot have {wires} wires.")
            wires = range(wires)
        self.wires = None if wires is None else Wires(wires)
        if self.wires is not None and not self.wires.is_static:
            raise WireError("the wires of a device must be fixed labels, not traced ones.")
        self.stream = None
        if isinstance(seed, Array | np.ndarray) and is_unsigned(seed.dtype):
            one_key(seed)
            self.data = (as_array(seed),)
        elif isinstance(seed, Array):
            self.data = (random.key(seed),)
        elif not (seed is None or (isinstance(seed, str) and seed == "global")):
            self.stream = np.random.default_rng(seed)

    def __hash__(self) -> int:
        keys = (x.read("A static device").tobytes() for x in self.data)
        return hash((super().__hash__(), *keys))

    def __repr__(self) -> str:
        wires = None if self.wires is None else list(self.wires)
        return f"<{self.name} device (wires={wires}, shots={self.shots.total_shots})>"

    @property
    def real_dtype(self) -> np.dtype:
        return np.finfo(self.c_dtype).dtype

    def next_key(self) -> Array:
        return one_key(self.data[0]) if self.data else FreshKey(self.stream)()

    def require_room(self, wires: int) -> None:
        needed = self.c_dtype.itemsize << wires * (2 if self.is_mixed else 1)
        if needed > (available := _memory_bytes()):
            raise StateTooLargeError(
                f"a state of {wires} qubits on {self.name} takes 2**{needed.bit_length() - 1} "
                f"bytes, but this machine has {available / 2**30:,.1f} GiB of memory.",
                "Use fewer wires, or c_dtype=complex64 to halve the size.",
            )

    def with_density_matrix(self) -> Device:
        """The same simulator, for mixed states."""
        return MixedDevice.__new__(MixedDevice).replace(**vars(self))

    def initial_state(self, wires: int, preparations: Sequence[Preparation]) -> State:
        return State.initial(wires, self.is_mixed, self.c_dtype, preparations)

    def run(self, experiment: Experiment, shots: int | None, key: Array | None) -> list[Moments]:
        """The moments of each measurement, as `_statistics` describes them."""
        register, preparations, tape, measurements, is_lossy, refills = experiment
        state = self.initial_state(len(register), preparations).after(tape)
        statistics = statistics_of(measurements, register, self.real_dtype)
        if shots is None or key is None:
            return exact_moments(statistics, state, is_lossy)
        sampler = Sampler(state, Budget(shots, shots, is_lossy, refills))
        return sampled_moments(statistics, sampler, key)


class MixedDevice(Device):
    is_mixed = True


_DEVICES = {
    "default.qubit": Device,
    "default.qubit.jax": Device,
    "lightning.qubit": Device,
    "default.mixed": MixedDevice,
}


def device(
    name: str,
    wires: Any = None,
    *,
    shots: Any = None,
    seed: Any = None,
    prng_key: Any = None,
    c_dtype: Any = np.complex128,
) -> Device:
    """A state-vector simulator or, as `"default.mixed"`, one of density matrices.

    Args:
        name: `"default.qubit"`, also known as `"lightning.qubit"` and `"default.qubit.jax"`.
        wires: A number, or labels. Without them, a circuit has the wires that it mentions.
        shots: `None` for exact results, a number, or a vector of numbers.
        seed: A key, which may be traced and gives the same shots each time; or an integer, which
            starts a stream that advances. Without one, every execution draws fresh shots.
        prng_key: Another name for a `seed` that is a key.
        c_dtype: `complex128` or `complex64`.
    """
    if name not in _DEVICES:
        raise ArgumentError(f"there is no device {name!r}.", f"Choose from {', '.join(_DEVICES)}.")
    if seed is not None and prng_key is not None:
        raise ArgumentError("a device takes seed or prng_key, not both.")
    return _DEVICES[name](name, wires, shots, prng_key if seed is None else seed, c_dtype)
