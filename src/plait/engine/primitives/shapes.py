"""Primitives that rearrange an array without computing on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample
from plait.engine.ir import INDEX, ArrayType, Dim, Shape
from plait.engine.ir.sizes import product
from plait.engine.kernel import memory
from plait.engine.kernel.views import View, dense_strides

# Up to this size NumPy makes a copy sooner than a view.
_LARGEST_COPIED_BROADCAST = 256


def without(items: Sequence[Any], position: int) -> tuple[Any, ...]:
    return (*items[:position], *items[position + 1 :])


def renumbered(axes: Sequence[int], removed: int) -> tuple[int, ...]:
    """What `axes` are called once the axis `removed` is gone."""
    return tuple(axis - (axis > removed) for axis in axes if axis != removed)


class Rearrangement(Primitive):
    """A view whose NumPy rule works just as well on an array of registers."""

    is_linear: ClassVar[bool] = True
    is_view: ClassVar[bool] = True

    def unroll(self, x: np.ndarray) -> Any:
        return self.evaluate(x)


class Broadcast(Rearrangement):
    """Repeat along new axes. The operand's axes become the result's `kept`, which ascend."""

    shape: Shape
    kept: tuple[int, ...] = ()

    def result_type(self, x: ArrayType) -> ArrayType:
        if x.shape != tuple(self.shape[axis] for axis in self.kept):
            raise ShapeError(f"cannot broadcast {x} to {x.with_shape(self.shape)}.")
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        lined_up: Any = [n if axis in self.kept else 1 for axis, n in enumerate(self.shape)]
        shape: Any = self.shape
        if math.prod(shape) > _LARGEST_COPIED_BROADCAST:
            return np.broadcast_to(x.reshape(lined_up), shape)
        result = np.empty(shape, x.dtype)
        result[...] = x.reshape(lined_up)
        return result

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        from plait.engine.primitives.reductions import reduce_sum

        return [reduce_sum(cotangent, [a for a in range(len(self.shape)) if a not in self.kept])]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return Broadcast((batch_size, *self.shape), (0, *(axis + 1 for axis in self.kept)))(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if isinstance(inner, Broadcast):
            return broadcast(operands[0], self.shape, [self.kept[axis] for axis in inner.kept])
        return x if x.ndim == len(self.shape) else None

    def axes(self, x: ArrayType) -> Axes:
        return Axes([self.kept], [range(len(self.shape))])

    def row(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
        return broadcast(x, without(self.shape, label), renumbered(self.kept, label))

    def lower(self, context: Any, x: View) -> View:
        strides = dict(zip(self.kept, x.strides, strict=True))
        shape = context.shape(self.shape)
        return x.restride(shape, [strides.get(axis, 0) for axis in range(len(shape))])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda x: cls((2, *x.type.shape, 3), (1,))(x), "f64[n]"),
            Sample(lambda x, y: cls(y.type.shape)(x), "c64[] i8[n,2]"),
        ]


def broadcast(x: Array, shape: Sequence[Dim], kept: Sequence[int] = ()) -> Array:
    return x if x.ndim == len(shape) else Broadcast(tuple(shape), tuple(kept))(x)


def full(type: ArrayType, value: Any) -> Array:
    return broadcast(scalar(value, type.dtype), type.shape)


def zeros(type: ArrayType) -> Array:
    return full(type, 0)


def or_zeros(x: Array | None, type: ArrayType) -> Array:
    """A tangent or cotangent, with a symbolic zero written out."""
    return zeros(type) if x is None else x


def repeat_over(batch_size: Dim, x: Array) -> Array:
    return broadcast(x, (batch_size, *x.type.shape), range(1, x.ndim + 1))


def all_mapped(batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """The operands of a batching rule, each with an axis of examples."""
    return [x if m else repeat_over(batch_size, x) for x, m in zip(operands, mapped, strict=True)]


class Transpose(Rearrangement):
    """Axis `i` of the result is axis `order[i]` of the operand."""

    order: tuple[int, ...]

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(x.shape[axis] for axis in self.order)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.order)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [permute(cotangent, inverse_order(self.order))]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return permute(x, (0, *(axis + 1 for axis in self.order)))

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if isinstance(inner, Transpose):
            return permute(operands[0], [inner.order[axis] for axis in self.order])
        if isinstance(inner, Broadcast):
            places = [self.order.index(axis) for axis in inner.kept]
            source = permute(operands[0], inverse_order(places))
            return broadcast(source, self.result_type(x.type).shape, sorted(places))
        return None

    def axes(self, x: ArrayType) -> Axes:
        return Axes([range(x.ndim)], [self.order])

    def row(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
        return permute(x, renumbered(self.order, label))

    def lower(self, context: Any, x: View) -> View:
        return x.transpose(self.order)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls((2, 0, 1)), "f64[n,3,2]"), Sample(cls((1, 0)), "i16[n,n]")]


def inverse_order(order: Sequence[int]) -> tuple[int, ...]:
    """The positions of `order`'s entries, from the smallest to the largest."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def permute(x: Array, order: Sequence[int]) -> Array:
    order = tuple(order)
    return x if order == tuple(range(x.ndim)) else Transpose(order)(x)


def move_axis(x: Array, source: int, destination: int) -> Array:
    order = list(without(range(x.ndim), source))
    order.insert(destination, source)
    return permute(x, order)


class Reshape(Rearrangement):
    """The same elements in C order, under a shape of provably the same size."""

    shape: Shape

    def result_type(self, x: ArrayType) -> ArrayType:
        if x.size != product(self.shape):
            raise ShapeError(f"cannot reshape {x} to {x.with_shape(self.shape)}: sizes differ.")
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)  # type: ignore[arg-type]

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [reshape(cotangent, x.type.shape)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return reshape(x, (batch_size, *self.shape))

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if isinstance(inner, Reshape) or (isinstance(inner, Broadcast) and not inner.kept):
            rebuild = reshape if isinstance(inner, Reshape) else broadcast
            if self.shape or rebuild is reshape:
                return rebuild(operands[0], self.shape)
        if isinstance(inner, Broadcast) and operands[0].type.size == x.type.size != 0:
            return reshape(operands[0], self.shape)
        return x if x.type.shape == self.shape else None

    def _runs(self, shape: Shape) -> list[tuple[range, range]]:
        """Runs of axes, of the operand and of the result, that hold the same elements."""
        runs, i, j, start = [], 0, 0, (0, 0)
        while i < len(shape) or j < len(self.shape):
            if (i, j) == start and shape[i : i + 1] == (1,) and self.shape[j : j + 1] != (1,):
                i += 1
            elif (i, j) == start and self.shape[j : j + 1] == (1,) and shape[i : i + 1] != (1,):
                j += 1
            else:
                ends = (
                    (a, b)
                    for a in range(i + 1, len(shape) + 1)
                    for b in range(j + 1, len(self.shape) + 1)
                    if product(shape[i:a]) == product(self.shape[j:b]) != 0
                )
                i, j = next(ends, (len(shape), len(self.shape)))
            runs.append((range(start[0], i), range(start[1], j)))
            start = (i, j)
        return runs

    def axes(self, x: ArrayType) -> Axes:
        same = {new[0]: old[0] for old, new in self._runs(x.shape) if len(old) == len(new) == 1}
        same = {new: old for new, old in same.items() if self.shape[new] == x.shape[old]}
        operand = [axis if axis in same.values() else None for axis in range(x.ndim)]
        return Axes([operand], [[same.get(axis) for axis in range(len(self.shape))]])

    def row(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
        return reshape(x, without(self.shape, axes.results[0].index(label)))

    def lower(self, context: Any, x: View) -> View:
        runs, shape = self._runs(context.operand_types[0].shape), context.shape(self.shape)
        merged = x.merged(*(len(old) for old, _ in runs))
        if merged is None:
            return self.lower(context, memory.duplicate(x))
        strides = [
            stride * unit
            for (_, new), unit in zip(runs, merged.strides, strict=True)
            for stride in dense_strides(shape[new.start : new.stop])
        ]
        return merged.restride(shape, strides)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda x: cls((x.type.shape[0] * 2, 1, 3))(x), "f64[n,6]"),
            Sample(lambda x: cls((x.type.size,))(permute(x, (1, 0))), "f32[n,3]"),
            Sample(lambda x: cls((x.type.shape[1], 3, 2))(x), "c128[1,n,6]"),
        ]


def reshape(x: Array, shape: Sequence[Dim]) -> Array:
    shape = tuple(shape)
    return x if x.type.shape == shape else Reshape(shape)(x)


class Named(Rearrangement):
    """The identity, with a `label` for the policy of a `checkpoint` to look for."""

    label: str

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return [self(*primals)], tangents

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [cotangent]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def simplify(self, producer: Any, x: Array) -> Array:
        return x

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls("hidden"), "f64[n,2]")]


class Iota(Primitive):
    """The integers from 0 up to `length`."""

    length: Dim

    def result_type(self) -> ArrayType:
        return ArrayType((self.length,), INDEX)

    def evaluate(self) -> np.ndarray:
        return np.arange(self.length)  # type: ignore[arg-type]

    def axes(self) -> Axes:
        return Axes([], [[0]])

    def row(self, axes: Axes, label: int, index: Array) -> Array:
        return index

    def unroll(self) -> Any:
        return memory.constants(self.evaluate())

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls(x.type.shape[0])(), "f64[n]")]


def iota(shape: Sequence[Dim], axis: int = 0) -> Array:
    """Each element's position along `axis`."""
    return broadcast(Iota(shape[axis])(), shape, [axis])
