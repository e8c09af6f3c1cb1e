"""Branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from plait.api.signatures import Flattened, require_structure
from plait.engine.base.dtypes import promote
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.base.lists import merge, separate
from plait.engine.base.tracebacks import boundary
from plait.engine.control.cond import Branches
from plait.engine.core import pytrees
from plait.engine.core.array import Array, Constant, as_array, is_array_like
from plait.engine.core.sizes import may_agree
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_integer_or_bool
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_index
from plait.lax._statements import without_statements
from plait.lax._stepwise import is_stepwise

_UNSET: Any = object()


def _result(function: Any, operands: Any) -> Any:
    return without_statements(function(*operands))


def _are_one_value(results: Sequence[Array]) -> bool:
    """Whether the results of several branches are one array, or the same number."""
    first = results[0]
    if all(isinstance(x, Constant) and x.dtype == first.dtype for x in results):
        return len({x.contents.tobytes() for x in results}) == 1
    return len(results) > 1 and all(x is first for x in results)


def _choose(index: Array, functions: Sequence[Any], operands: Any, names: Sequence[str]) -> Any:
    if not all(callable(function) for function in functions):
        raise ArgumentError("branches must be functions.", "To choose between values, use where.")
    operands = pytrees.map_leaves(lambda x: as_array(x) if is_array_like(x) else x, operands)
    if is_stepwise():
        return pytrees.map_leaves(as_array, functions[int(index)](*operands))
    flats = [Flattened(partial(_result, f, operands), pytrees.flatten(())[1]) for f in functions]
    branches, first = Branches(flats), flats[0]
    for flat, name in zip(flats, names, strict=True):
        require_structure(
            flat.results, first.results, f"the result of {name}", f"that of {names[0]}"
        )
    # Sizes that depend on data may differ, also where the data happens to be known already.
    is_free = any(recording.has_computed_a_size for recording in branches.recordings)
    dtypes = []
    for k, values in enumerate(zip(*branches.results, strict=True)):
        dtype, first.weak[k] = promote(*((x.dtype, x.weak_type) for x in values))
        fits = all(x.weak_type or x.dtype == dtype for x in values)
        agree = all(
            x.ndim == values[0].ndim if is_free else may_agree(x.type.shape, values[0].type.shape)
            for x in values
        )
        if not (fits and agree):
            found = ", ".join(f"{x.type} in {name}" for x, name in zip(values, names, strict=True))
            leaf = pytrees.leaf_names(first.results, "result")[k]
            raise (ShapeError if fits else DTypeError)(
                f"the branches disagree: {leaf} is {found}.",
                "All branches must return the same shapes and dtypes.",
            )
        dtypes.append(dtype)
    # What every branch passes on stays itself, so under `vmap` it is still shared by the examples.
    passed_on = list(map(_are_one_value, zip(*branches.results, strict=True)))

    def finish(values: Sequence[Array]) -> list[Array]:
        return separate(passed_on, list(map(converted, values, dtypes)))[0]

    unchanged = separate(passed_on, branches.results[0])[1]
    return first.rebuild(merge(passed_on, branches.select(index, finish), unchanged))


@boundary
def cond(pred: Any, true_fun: Any, false_fun: Any, *operands: Any, operand: Any = _UNSET) -> Any:
    """`true_fun(*operands)` if the scalar `pred` holds, else `false_fun(*operands)`.

    Only the chosen branch runs, for each example under `vmap` too.

    Example:
        >>> float(lax.cond(2 > 1, pnp.negative, pnp.sqrt, 9.0))
        -9.0
    """
    pred = as_array(pred)
    if pred.ndim:
        raise ShapeError(
            f"cond needs a scalar predicate, not {pred.type}.",
            "Use where to choose element by element, or reduce with any or all.",
        )
    index = converted(converted(pred, BOOL), INDEX)
    operands = operands if operand is _UNSET else (operand,)
    return _choose(index, [false_fun, true_fun], operands, ["false_fun", "true_fun"])


@boundary
def switch(
    index: Any, branches: Sequence[Callable[..., Any]], *operands: Any, operand: Any = _UNSET
) -> Any:
    """`branches[index](*operands)`, with `index` clamped into range."""
    index, branches = as_array(index), list(branches)
    if index.ndim or not is_integer_or_bool(index.dtype):
        raise DTypeError(f"switch needs an integer scalar as its index, not {index.type}.")
    if not branches:
        raise ArgumentError("switch needs at least one branch.")
    index = minimum(maximum(as_index(index), 0), len(branches) - 1)
    operands = operands if operand is _UNSET else (operand,)
    return _choose(index, branches, operands, [f"branch {k}" for k in range(len(branches))])
