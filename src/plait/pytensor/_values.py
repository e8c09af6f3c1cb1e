"""How PyTensor's values appear in a plait program.

Tensors and scalars are arrays. `None` and slices are themselves, with arrays as bounds. Anything
else, such as a generator or a sparse matrix, stays in Python, and the program holds a handle: its
position in a list. Inside a Scan a generator is a plait key instead.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from pytensor.scalar.basic import ScalarType
from pytensor.tensor.type import TensorType

from plait.engine.base.errors import ConcretizationError
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.traces import definition
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.types import SHORT_NAMES
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim
from plait.engine.primitives.shapes import Broadcast, Reshape, broadcast
from plait.engine.primitives.slices import Concatenate

HANDLE = ArrayType((), INDEX)
KEY = ArrayType((), np.dtype(np.uint64))
_DTYPE_NAMES = {dtype.name for dtype in SHORT_NAMES}


def is_array(variable: Any) -> bool:
    return type(variable.type) in (TensorType, ScalarType) and variable.type.dtype in _DTYPE_NAMES


def is_scalar(variable: Any) -> bool:
    """Whether PyTensor expects a NumPy scalar for it, and not a 0-d array."""
    return type(variable.type) is ScalarType


def declared_shape(variable: Any) -> tuple[int | None, ...]:
    """For each axis, its size if PyTensor knows it."""
    return () if is_scalar(variable) else variable.type.shape


def constant(value: Any, dtype: Any) -> Array:
    """A constant. PyTensor folds broadcasts into large arrays, and this undoes that."""
    value = np.asarray(value, dtype)
    first = value.ravel()[:1]
    if value.size and value.tobytes() == first.tobytes() * value.size:
        return broadcast(scalar(first[0], value.dtype), value.shape)
    return as_array(value)


def cast(x: Array, dtype: Any) -> Array:
    if x.contents is not None and x.ndim and x.dtype != dtype and np.can_cast(x.dtype, dtype):
        return Array(x.contents.astype(dtype))
    return converted(x, dtype)


def elements(vector: Array) -> list[Array]:
    """The scalars in a vector. Those that it was built from are still known to be sizes."""
    length = vector.type.shape[0]
    if not isinstance(length, int):
        raise ConcretizationError("the length of a vector of sizes is not known in advance.")
    primitive, operands = definition(vector)
    if isinstance(primitive, Concatenate):
        return [x for operand in operands for x in elements(operand)]
    if isinstance(primitive, Broadcast | Reshape) and not operands[0].ndim:
        return [operands[0]] * length
    return [vector[k] for k in range(length)]


def dims(vector: Array) -> list[Dim]:
    return list(map(as_dim, elements(vector)))
