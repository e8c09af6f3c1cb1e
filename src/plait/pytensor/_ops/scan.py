"""`Scan`, as one plait loop.

PyTensor reads and writes rows of buffers. Here the rows that a step can see are carries and the
rest are stacked, so that small states stay in registers; the buffers are put together afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pytensor.tensor.random.type import RandomType

from plait.engine.base.errors import UnsupportedError
from plait.engine.base.lists import cut
from plait.engine.control.loops.staging import stage_loop
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import BOOL, Dim
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import gather
from plait.pytensor._ops.histories import Gradient, Output, Part, Recurrence, first_rows
from plait.pytensor._ops.random import traded_for_key
from plait.pytensor._rules import Site, translates
from plait.pytensor._values import cast, is_array


class _Sequence(Part):
    def __init__(self, sequence: Array, steps: Dim) -> None:
        self.rows = [first_rows(sequence, steps, "a sequence")]

    def read(self, carries: list[Array], rows: list[Array]) -> list[Any]:
        return rows


class _State(Part):
    """A carry without a history."""

    def __init__(self, initial: Array) -> None:
        self.carries = [initial]

    def read(self, carries: list[Array], rows: list[Array]) -> list[Any]:
        return carries

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        new = next(results)
        growth = [a - b for a, b in zip(new.type.shape, seen[0].type.shape, strict=True)]
        if any(isinstance(change, int) and change for change in growth):
            raise UnsupportedError("a state changes its shape from step to step.")
        return [cast(new, seen[0].dtype)], [], []

    def finish(self, count: Dim, carries: list[Array], *_: list[Array]) -> Array:
        return carries[0]


class _Generator(_State):
    """The steps draw from a key. The generator moves on once, by giving that key."""

    def __init__(self, initial: Array, site: Site) -> None:
        self.objects = site.translation.objects
        key, self.advanced = traded_for_key(initial, self.objects)
        super().__init__(key)

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        return [traded_for_key(next(results), self.objects)[0]], [], []

    def finish(self, count: Dim, carries: list[Array], *_: list[Array]) -> Array:
        return carries[0] if self.advanced is None else self.advanced


def _parts(site: Site, steps: Dim, operands: Sequence[Any]) -> tuple[list[Part], list[Any]]:
    """The sequences and then the outputs, and the values that are the same at every step."""
    info = site.op.info
    given = zip(site.node.inputs[1:], operands, strict=True)
    parts: list[Part] = [_Sequence(x, steps) for _, x in islice(given, info.n_seqs)]
    tap_pairs = info.normalized_mit_mot_in_slices, info.normalized_mit_mot_out_slices
    for reads, writes in zip(*tap_pairs, strict=True):
        parts.append(Gradient(next(given)[1], reads, writes, steps))
    for taps in (*info.mit_sot_in_slices, *info.sit_sot_in_slices):
        parts.append(Recurrence(*next(given), taps, steps, info.as_while))
    states = [
        _Generator(x, site) if isinstance(variable.type, RandomType) else _State(x)
        for variable, x in islice(given, info.n_untraced_sit_sot)
    ]
    for variable in site.op.outer_nitsot_outs(site.node.outputs):
        parts.append(Output(variable, as_size(next(given)[1]), steps, info.as_while))
    return parts + states, [x for _, x in given]


def _by_part(values: Sequence[Array], counts: Sequence[int]) -> list[list[Array]]:
    return cut(values, *counts)[:-1]


def _flat(groups: Any) -> list[Array]:
    return [x for group in groups for x in group]


@translates("Scan", takes_handles=True)
def scan(site: Site, n_steps: Array, *operands: Any) -> list[Array]:
    info, graph = site.op.info, site.translation.inner_graph(site.op)
    traced = site.node.outputs[: len(site.node.outputs) - info.n_untraced_sit_sot]
    if not all(map(is_array, (*site.op.outer_seqs(site.node.inputs), *traced))):
        raise UnsupportedError("its sequences and histories are not all plait arrays.")
    steps = as_size(n_steps)
    parts, constants = _parts(site, steps, operands)
    sources = _flat(part.rows for part in parts)
    carry_counts = [len(part.carries) for part in parts]
    output_counts: list[list[int]] = []

    def step(index: Array, carries: list[Array], rows: list[Array]) -> Any:
        if info.as_while:
            carries, rows = carries[1:], [gather(x, index) for x in sources]
        own_rows = _by_part(rows, [len(part.rows) for part in parts])
        own = list(zip(parts, _by_part(carries, carry_counts), own_rows, strict=True))
        inputs = _flat(part.read(current, row) for part, current, row in own)
        results = iter(site.translation.graph(graph.inputs, graph.outputs, [*inputs, *constants]))
        written = [part.write(index, [*current, *row], results) for part, current, row in own]
        following, stacked, joined = ([x[k] for x in written] for k in range(3))
        output_counts[:] = [list(map(len, stacked)), list(map(len, joined))]
        if info.as_while:
            following.insert(0, [~cast(next(results), BOOL) & (index + 1 < size_array(steps))])
        return _flat(following), _flat(stacked), _flat(joined)

    initial = _flat(part.carries for part in parts)
    length, rows = (None, []) if info.as_while else (steps, sources)
    if info.as_while:
        initial.insert(0, size_array(steps) > 0)
    outcome = stage_loop(step, length, initial, rows, checks_sizes=True).run(initial, rows)
    ends = zip(
        parts,
        _by_part(outcome.carries[info.as_while :], carry_counts),
        *map(_by_part, (outcome.stacked, outcome.joined), output_counts),
        strict=True,
    )
    return [part.finish(outcome.length, *end) for part, *end in islice(ends, info.n_seqs, None)]
