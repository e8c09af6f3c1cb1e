"""Einstein summation, as a sequence of matrix products."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from plait.engine.base.dtypes import canonical_dtype, computing_dtype
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import BOOL, Dim
from plait.engine.ir.types import estimate
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.reductions import reduce_sum
from plait.engine.primitives.shapes import iota, permute, reshape
from plait.numpy._arguments import reject_out
from plait.numpy._promotion import promote_dtypes, to_array

Labels = tuple[Hashable, ...]


class _Term(NamedTuple):
    array: Array
    labels: Labels

    def ordered(self, labels: Sequence[Hashable]) -> Array:
        return permute(self.array, [self.labels.index(label) for label in labels])


def _letters(text: str) -> list[Any]:
    labels = list(text.replace(" ", "").replace("...", "\0"))
    if wrong := [c for c in labels if c.isascii() and not c.isalpha() and c != "\0"]:
        raise ArgumentError(
            f"einsum's subscripts {text!r} hold {wrong[0]!r}.",
            "Use letters, with '...' for the remaining axes, as in 'ij,...j->...i'.",
        )
    return [... if label == "\0" else label for label in labels]


def _split_arguments(arguments: Sequence[Any]) -> tuple[list[Any], list[list[Any]], Any]:
    """The operands, their subscripts and those of the result, from either calling form."""
    if not isinstance(arguments[0], str):
        pairs, odd = divmod(len(arguments), 2)
        if not pairs:
            raise ArgumentError("einsum needs subscripts, as in einsum('ij,j->i', a, b).")
        lists = [
            [x if x is ... or isinstance(x, str) else operator.index(x) for x in labels]
            for labels in [*arguments[1::2], *arguments[2 * pairs :]]
        ]
        return list(arguments[: 2 * pairs : 2]), lists[:pairs], lists[-1] if odd else None
    text, *operands = arguments
    left, arrow, right = text.partition("->")
    inputs = [_letters(part) for part in left.split(",")]
    if len(inputs) != len(operands):
        raise ArgumentError(f"einsum's {text!r} names {len(inputs)} operands, not {len(operands)}.")
    return operands, inputs, _letters(right) if arrow else None


def _spelled_out(labels: list[Any], count: int) -> Labels:
    """`labels` with `count` axes for the ellipsis, numbered from the last as they broadcast."""
    if labels.count(...) > 1:
        raise ArgumentError("einsum takes at most one '...' for each array.")
    dots = [(..., k) for k in range(-count, 0)]
    return tuple(x for label in labels for x in (dots if label is ... else [label]))


def _resolve(
    inputs: list[list[Any]], output: list[Any] | None, arrays: Sequence[Array]
) -> tuple[list[Labels], Labels]:
    spare = [
        x.ndim - len(labels) + (... in labels) for x, labels in zip(arrays, inputs, strict=True)
    ]
    for k, (count, labels) in enumerate(zip(spare, inputs, strict=True)):
        if count < 0 or (count and ... not in labels):
            raise ShapeError(
                f"einsum names {arrays[k].ndim - count} axes of operand {k}, which is "
                f"{arrays[k].type}.",
                "Give each axis one subscript, or write '...' for the remaining ones.",
            )
    uses = Counter(label for labels in inputs for label in labels if label is not ...)
    if output is None:
        output = [..., *sorted(label for label, count in uses.items() if count == 1)]
    for label in output:
        if label is not ... and (label not in uses or output.count(label) > 1):
            raise ArgumentError(
                f"einsum's result has the subscript {label!r} twice, or no operand has it."
            )
    return list(map(_spelled_out, inputs, spare)), _spelled_out(output, max(spare))


def _extents(terms: Sequence[_Term]) -> dict[Hashable, Dim]:
    extents: dict[Hashable, Dim] = {}
    for term in terms:
        for label, dim in zip(term.labels, term.array.type.shape, strict=True):
            known = extents.setdefault(label, dim)
            if 1 not in (dim, known) and not may_agree((dim,), (known,)):
                name = "'...'" if isinstance(label, tuple) else repr(label)
                raise ShapeError(
                    f"einsum's subscript {name} has the sizes {known} and {dim}.",
                    f"The operands are {', '.join(str(term.array.type) for term in terms)}.",
                )
            if known == 1 or (dim != 1 and isinstance(dim, int)):
                extents[label] = dim
    return extents


def _normalized(term: _Term, extents: dict[Hashable, Dim]) -> _Term:
    """`term` without the axes that broadcast, and with only the diagonal of repeated ones."""
    pairs = zip(term.labels, term.array.type.shape, strict=True)
    kept = [(label, dim) for label, dim in pairs if dim != 1 or extents[label] == 1]
    labels = tuple(label for label, _ in kept)
    if any(labels.count(label) != term.labels.count(label) for label in labels):
        raise ShapeError(f"einsum cannot take a diagonal of unequal axes of {term.array.type}.")
    x = reshape(term.array, [dim for _, dim in kept])
    x = conform(x, tuple(extents[label] for label in labels), "einsum's operands differ")
    for label in dict.fromkeys(labels):
        if (count := labels.count(label)) > 1:
            front = sorted(range(x.ndim), key=lambda axis: labels[axis] != label)
            x = gather(permute(x, front), *[iota((extents[label],))] * count)
            labels = (label, *(other for other in labels if other != label))
    return _Term(x, labels)


def _summed(term: _Term, needed: Collection[Hashable]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(reduce_sum(term.array, axes), tuple(x for x in term.labels if x in needed))


def _layout(x: _Term, y: _Term, needed: Collection[Hashable]) -> list[Labels]:
    """The labels of the batch, the rows, the sum and the columns of a product."""
    larger = max(x, y, key=lambda term: term.array.type.estimated_size)
    shared = [label for label in larger.labels if label in x.labels and label in y.labels]
    batch = tuple(label for label in shared if label in needed)
    summed = tuple(label for label in shared if label not in needed)
    rows, columns = (tuple(label for label in t.labels if label not in shared) for t in (x, y))
    return [batch, rows, summed, columns]


def _contract(x: _Term, y: _Term, needed: Collection[Hashable], output: Labels) -> _Term:
    x, y = _summed(x, {*needed, *y.labels}), _summed(y, {*needed, *x.labels})

    def awkwardness(pair: tuple[_Term, _Term]) -> tuple[bool, int]:
        """Whether the result's last axis is misplaced, and how many operands are transposed."""
        batch, rows, summed, columns = _layout(*pair, needed)
        wanted = batch + rows + summed, batch + summed + columns
        moved = sum(term.labels != labels for term, labels in zip(pair, wanted, strict=True))
        return bool(output and columns and output[-1] in rows), moved

    x, y = min((x, y), (y, x), key=awkwardness)
    batch, rows, summed, columns = _layout(x, y, needed)
    product = Dot(len(batch), len(summed))(
        x.ordered(batch + rows + summed), y.ordered(batch + summed + columns)
    )
    return _Term(product, batch + rows + columns)


def _plan(inputs: Sequence[Labels], output: Labels, shapes: Any, optimize: Any) -> tuple[Any, Any]:
    import opt_einsum

    symbols: dict[Hashable, str] = {}
    *left, right = (
        "".join(symbols.setdefault(x, opt_einsum.get_symbol(len(symbols))) for x in labels)
        for labels in (*inputs, output)
    )
    try:
        return opt_einsum.contract_path(
            f"{','.join(left)}->{right}", *shapes, shapes=True, optimize=optimize
        )
    except KeyError:
        raise ArgumentError(
            f"einsum has no strategy optimize={optimize!r}.",
            "Use 'auto', 'greedy', 'optimal', False or a list of pairs.",
        ) from None


_cached_plan = lru_cache(maxsize=512)(_plan)


def _path(terms: Sequence[_Term], output: Labels, optimize: Any) -> Sequence[Sequence[int]]:
    if len(terms) <= 2 or optimize is False or optimize is None:
        return [range(len(terms))]
    if isinstance(optimize, list | tuple):
        return [step for step in optimize if not isinstance(step, str)]
    shapes = tuple(tuple(max(estimate([n]), 1) for n in t.array.type.shape) for t in terms)
    plan = _cached_plan if isinstance(optimize, str | bool) else _plan
    return plan(tuple(term.labels for term in terms), output, shapes, optimize)[0]


def _prepare(arguments: Sequence[Any]) -> tuple[list[_Term], Labels]:
    operands, inputs, output = _split_arguments(arguments)
    arrays = promote_dtypes(*map(to_array, operands))
    labels, result = _resolve(inputs, output, arrays)
    return list(map(_Term, arrays, labels)), result


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: None = None,
    optimize: Any = "auto",
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Array:
    """Multiply the operands, and sum over the subscripts that the result lacks.

    With three or more operands, `optimize` names an `opt_einsum` strategy for the order of the
    products, or lists that order. Products always run at full `precision`.

    Example:
        >>> pnp.einsum("ij,j->i", pnp.array([[1, 2], [3, 4]]), pnp.array([1, 10])).tolist()
        [21, 43]
    """
    reject_out(out)
    terms, output = _prepare((subscripts, *operands))
    dtype = working = terms[0].array.dtype
    weak = terms[0].array.weak_type and preferred_element_type is None
    if preferred_element_type is not None:
        dtype = canonical_dtype(preferred_element_type)
        working = promote_dtypes(terms[0].array, dtype.type(0))[0].dtype
    # Truth values are counted, and in floating point a large count cannot wrap around to 0.
    working = canonical_dtype(float) if working == BOOL else computing_dtype(working)
    extents = _extents(terms)
    terms = [_normalized(_Term(converted(x, working), labels), extents) for x, labels in terms]
    for step in [*_path(terms, output, optimize), None]:
        positions = range(len(terms)) if step is None else step
        if not positions or len(set(positions) & set(range(len(terms)))) < len(positions):
            raise ArgumentError(f"einsum's path has the step {step} with {len(terms)} operands.")
        total, *group = (terms[k] for k in positions)
        terms = [term for k, term in enumerate(terms) if k not in positions]
        while group:
            factor = group.pop(0)
            needed = set(output).union(*(term.labels for term in terms + group))
            total = _contract(total, factor, needed, output)
        terms.append(total)
    return converted(_summed(terms[0], output).ordered(output), dtype).with_weak_type(weak)


def einsum_path(subscripts: Any, /, *operands: Any, optimize: Any = "auto") -> tuple[Any, Any]:
    """The order in which `einsum` multiplies, and `opt_einsum`'s account of its cost."""
    terms, output = _prepare((subscripts, *operands))
    _extents(terms)
    shapes = [tuple(estimate([n]) for n in term.array.type.shape) for term in terms]
    return _plan([term.labels for term in terms], output, shapes, optimize)
