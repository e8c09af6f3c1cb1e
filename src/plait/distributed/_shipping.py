"""Sending a program to a worker, which compiles it for its own CPU."""

from __future__ import annotations

import io
import math
import pickle
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import plait
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import UnsupportedError
from plait.engine.base.state import using
from plait.engine.control.region import last
from plait.engine.core.traces import EAGER
from plait.engine.ir import INDEX, ArrayType, Dim, Equation, Literal, Operation, Program, Size, Var
from plait.engine.runtime.executable import Executable

_compiling = threading.Lock()


class Parcel(NamedTuple):
    """A pickled program, which takes the number of rows first and gives the results last."""

    name: str
    version: str
    program: bytes
    result_count: int


def _variable(type: ArrayType, label: str | None, equals: Dim | None, nonnegative: bool) -> Var:
    var = Var(type, label)
    var.equals, var.nonnegative = equals, nonnegative
    return var


def _size(terms: Sequence[tuple[Sequence[Var], int]]) -> Any:
    return sum(factor * math.prod(map(Size.of, monomial)) for monomial, factor in terms)  # type: ignore[arg-type]


def _literal(value: np.ndarray) -> Literal:
    return Literal(value.view(canonical_dtype(value.dtype)))


def _reduced(thing: Any) -> Any:
    """A program's parts are built anew, without the caches and hashes of this process."""
    match thing:
        case Var():
            return _variable, (thing.type, thing.label, thing.equals, thing.nonnegative)
        case Size():
            return _size, (list(thing.terms.items()),)
        case ArrayType():
            return _array_type, (thing.shape, thing.dtype.name)
        case Literal():
            return _literal, (thing.value,)
        case Equation():
            # Without the lines that no error names, equal calls on two lines send equal bytes.
            is_named = thing.operation.can_fail or thing.operation.calls_python
            source = thing.source if is_named else None
            return Equation, (thing.operation, thing.operands, thing.results, source)
        case Program():
            return Program, (thing.inputs, thing.equations, thing.outputs)
        case Operation():
            return _operation, (type(thing), thing.parameters)
        case np.random.Generator() | np.random.RandomState():
            raise UnsupportedError(
                "a stream of random numbers cannot be sent to the workers: each would repeat it.",
                "Give each row a key from plait.random.split, and pass that as a device's seed.",
            )
    return NotImplemented


def _array_type(shape: Sequence[Dim], dtype: str) -> ArrayType:
    return ArrayType(shape, canonical_dtype(dtype))


def _operation(kind: type[Operation], parameters: Sequence[Any]) -> Operation:
    # plait compares dtypes by identity, and NumPy unpickles each as a new object.
    return kind(*[canonical_dtype(x) if isinstance(x, np.dtype) else x for x in parameters])


def pack(program: Program, result_count: int, name: str) -> Parcel:
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            reduced = _reduced(thing)
            return super().reducer_override(thing) if reduced is NotImplemented else reduced

    file = io.BytesIO()
    try:
        Packer(file).dump(program)
    except (TypeError, pickle.PicklingError) as error:
        raise UnsupportedError(
            f"{name} cannot be sent to the workers: {error}.",
            "Its callbacks, and all that they close over, must be able to be pickled.",
        ) from error
    return Parcel(name, plait.__version__, file.getvalue(), result_count)


@lru_cache(maxsize=64)
def executable_of(program: bytes) -> Executable:
    return Executable(pickle.loads(program))


def run_chunk(parcel: Parcel, rows: int, *operands: np.ndarray) -> list[np.ndarray]:
    """What a worker does for one task."""
    if parcel.version != plait.__version__:
        raise UnsupportedError(
            f"a worker has plait {plait.__version__}, but the client has {parcel.version}.",
            "Install the same version on every machine.",
        )
    with using(EAGER):
        with _compiling:
            executable = executable_of(parcel.program)
        arrays = [np.array(rows, INDEX), *(x.view(canonical_dtype(x.dtype)) for x in operands)]
        return last(parcel.result_count, executable.run(arrays))  # type: ignore[arg-type,return-value]
