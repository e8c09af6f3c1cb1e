"""A function of a chunk of rows, and where the rows are in its operands and results."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

import plait
from plait.distributed._shipping import Parcel, pack
from plait.engine.compiler.passes.simplify import simplify
from plait.engine.core.array import Array
from plait.engine.ir import ArrayType, Program
from plait.interop._derivable import Derivable, Flags

Axes = tuple[int | None, ...]


class Job:
    """The `Work` that a cluster does.

    An operand without an axis of rows is shared by the chunks, and a result without one is summed
    over them. Each is the transpose of the other, so a derivative of a job is a job.
    """

    def __init__(
        self,
        cluster: Any,
        function: Derivable,
        inward: Axes,
        outward: Axes,
        row: Program | None = None,
    ) -> None:
        self.row = row  # What it does for one row, unless it is derived from another job.
        self.cluster, self.function, self.inward, self.outward = cluster, function, inward, outward
        self._parcels: dict[Any, Parcel] = {}

    def __repr__(self) -> str:
        return repr(self.function)

    def _derived(self, function: Derivable, inward: Any, outward: Any) -> Job:
        return Job(self.cluster, function, tuple(inward), tuple(outward))

    def tangent(self, active: Flags, wanted: Flags) -> Job:
        inward = [*self.inward, *compress(self.inward, active)]
        function = self.function.tangent(active, wanted)
        return self._derived(function, inward, compress(self.outward, wanted))

    def with_gradient(self, active: Flags) -> Job:
        outward = [*self.outward, *compress(self.inward, active)]
        return self._derived(self.function.with_gradient(active), self.inward, outward)

    def transposed(self, linear: Flags, wanted: Flags) -> tuple[Job, Flags]:
        function, taken = self.function.transposed(linear, wanted)
        inward = [*compress(self.inward, taken), *compress(self.outward, wanted)]
        return self._derived(function, inward, compress(self.inward, linear)), taken

    def batched(self, mapped: Flags) -> Job:
        function = self.function.batched(tuple(0 if flag else None for flag in mapped))
        pairs = zip(self.inward, mapped, strict=True)
        inward = [None if axis is None else axis + flag for axis, flag in pairs]
        outward = [None if axis is None else axis + 1 for axis in self.outward]
        return self._derived(function, inward, outward)

    def _parcel(self, operands: Sequence[np.ndarray]) -> Parcel:
        """The program for any number of rows, so that a worker compiles it once."""
        key = tuple(
            tuple("rows" if axis == rows else n for axis, n in enumerate(x.shape))
            for x, rows in zip(operands, self.inward, strict=True)
        )
        if key not in self._parcels:
            names = {k: [n if n == "rows" else None for n in dims] for k, dims in enumerate(key)}
            examples = [Array(None, ArrayType(x.shape, x.dtype)) for x in operands]
            jitted = plait.jit(self.function.function, dynamic_axes=names)
            program = jitted.prepare(examples, {})[0].call.program
            self._parcels[key] = pack(simplify(program), len(self.outward), self.function.name)
        return self._parcels[key]

    def __call__(self, *operands: np.ndarray) -> Sequence[np.ndarray]:
        chunks = self.cluster.run(self._parcel(operands), operands, self.inward)
        # Adding in the order of the rows makes a sum the same, whichever worker finishes first.
        return [
            sum(parts[1:], parts[0]) if axis is None else np.concatenate(parts, axis)
            for axis, *parts in zip(self.outward, *chunks, strict=True)
        ]
