"""Loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.api.signatures import arrays_of, require_structure
from plait.engine.base.dtypes import promote
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.base.state import blaming
from plait.engine.base.tracebacks import boundary
from plait.engine.control.loops.budget import Keeping
from plait.engine.control.loops.staging import StagedLoop, stage_loop
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.ir import BOOL, INDEX, Dim
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives import narrowing
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_size, at_least_zero, require_countable
from plait.engine.primitives.shapes import move_axis, repeat_over, reshape, zeros
from plait.lax._branches import cond
from plait.lax._carries import Carry
from plait.lax._statements import without_statements
from plait.lax._stepwise import is_stepwise, stepwise_scan
from plait.numpy._promotion import normalize_axis


def _in_blocks(staged: StagedLoop, checkpoint: bool) -> StagedLoop:
    return staged.replace(keeping=Keeping("blocks")) if checkpoint else staged


def _length(rows: Sequence[Array], length: Any, name: str) -> Dim:
    if any(x.ndim == 0 for x in rows):
        raise ShapeError(
            f"{name} needs arrays with a leading axis, not scalars.", "Close over the scalars."
        )
    sizes = [x.type.shape[0] for x in rows] + ([] if length is None else [as_size(length)])
    if not sizes:
        raise ArgumentError(f"{name} has no arrays to loop over.", "Pass xs or length.")
    steps = min(sizes, key=lambda size: not isinstance(size, int))
    if not all(may_agree((size,), (steps,)) for size in sizes):
        raise ShapeError(
            f"{name} got different lengths: {', '.join(str(size) for size in sizes)}.",
            "The leading axes of xs, and length if it is given, must be equal.",
        )
    return steps


def _scan(
    f: Any, init: Any, xs: Any, length: Any, reverse: bool, checkpoint: bool, name: str
) -> Any:
    """`scan`, for a body `f(index, carry, x)`."""
    carry = Carry(init, name)
    rows, row_tree = arrays_of(xs, "xs")
    steps = _length(rows, length, name)
    rows = [conform(x, (steps, *x.type.shape[1:]), f"{name}'s lengths differ") for x in rows]
    if is_stepwise() and isinstance(steps, int) and steps:
        start = carry.treedef.unflatten(carry.values)
        return stepwise_scan(f, start, row_tree.unflatten(rows), steps, reverse)
    stacked_tree: Any = None
    weak: list[bool] = []
    most_steps = max(narrowing.size_bounds(steps)[1], 1)

    def step(index: Array, current: list[Array], row: list[Array]) -> Any:
        nonlocal stacked_tree, weak
        index.variable.bounds = 0, most_steps - 1
        holders, values = carry.split(current)
        with blaming(None):
            returned = f(index, carry.treedef.unflatten(values), row_tree.unflatten(row))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ShapeError(
                f"scan's body must return a pair (carry, y), not {type(returned).__name__}.",
                "Return (carry, None) if there is nothing to stack.",
            )
        ys, stacked_tree = arrays_of(returned[1], "y")
        weak = [y.weak_type for y in ys]
        return holders + carry.check(returned[0], values), ys, ()

    def attempt() -> StagedLoop:
        initial, sized = carry.initial()
        return stage_loop(step, steps, initial, rows, bool(reverse), checks_sizes=True, sized=sized)

    outcome = _in_blocks(carry.stage(attempt), checkpoint).run(carry.initial()[0], rows)
    stacked = [y.with_weak_type(w) for y, w in zip(outcome.stacked, weak, strict=True)]
    return carry.final(outcome.carries), stacked_tree.unflatten(stacked)


@boundary
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` over the leading axis of `xs`; return the carry and all `y`.

    `length` may be traced, and the carry may change its size. Reverse mode saves each step's carry
    if they fit in `config.checkpoint_budget`. Otherwise, or with `checkpoint`, it keeps some and
    recomputes the others. `unroll` changes nothing.

    Example:
        >>> powers = plait.jit(lambda k: lax.scan(lambda c, _: (2 * c, c), 1, length=k)[1])
        >>> powers(4).tolist()
        [1, 2, 4, 8]
    """
    return _scan(lambda _, carry, x: f(carry, x), init, xs, length, reverse, checkpoint, "scan")


@boundary
def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
    checkpoint: bool = False,
) -> Any:
    """Run `state = body_fun(i, state)` for `i` from `lower` up to `upper`, which may be traced."""
    bounds = as_array(lower), as_array(upper)
    if any(x.ndim or not is_integer(x.dtype) for x in bounds):
        raise DTypeError(
            f"fori_loop needs integer scalar bounds, not {bounds[0].type} and {bounds[1].type}."
        )
    dtype, weak = promote(*((x.dtype, x.weak_type) for x in bounds))
    dtype = dtype if is_integer(dtype) else INDEX  # uint64 and a signed type promote to a float.
    distance = as_dim(bounds[1]) - as_dim(bounds[0])
    require_countable(distance)
    steps = at_least_zero(distance)

    def body(index: Array, value: Any, _: None) -> Any:
        starts_at_zero = type(lower) is int and lower == 0
        i = index if starts_at_zero else index + converted(bounds[0], index.dtype)
        i = i.with_weak_type(any(x.weak_type for x in bounds))  # Only a weak bound can lie outside.
        return without_statements(body_fun(converted(i, dtype).with_weak_type(weak), value)), None

    return _scan(body, init_val, None, steps, False, checkpoint, "fori_loop")[0]


@boundary
def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """Stack `f(x)` for each `x` along the leading axis of `xs`. `batch_size` changes nothing."""
    return _scan(lambda _, carry, x: (None, f(x)), None, xs, None, False, False, "map")[1]


@boundary
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    checkpoint: bool = False,
) -> Any:
    """Apply `body_fun` to the state for as long as `cond_fun` holds, and return the last state.

    Derivatives treat the number of steps as a constant. The state may change its size, and is
    saved as in `scan`. Under `vmap`, each example stops on its own.

    Example:
        >>> def power_past_ten(x):
        ...     return lax.while_loop(lambda p: p < 10, lambda p: p * x, x)
        >>> float(plait.grad(power_past_ten)(2.0))  # The loop computes x**4.
        32.0
    """
    carry = Carry(init_val, "while_loop")
    if is_stepwise():
        while cond_fun(value := pytrees.map_leaves(as_array, init_val)):
            init_val = body_fun(value)
        return value

    def goes_on(values: Sequence[Array]) -> Array:
        with blaming(None):
            verdict = cond_fun(carry.rebuild(values))
        leaves, treedef = arrays_of(verdict, "the result of cond_fun")
        if not treedef.is_leaf() or leaves[0].type.key != ((), BOOL):
            found = leaves[0].type if treedef.is_leaf() else pytrees.describe(treedef)
            raise DTypeError(
                f"while_loop's cond_fun must return a boolean scalar, not {found}.",
                "Reduce an array with any or all.",
            )
        return leaves[0]

    def step(index: Array, current: list[Array], row: list[Array]) -> Any:
        holders, values = carry.split(current[1:])
        with blaming(None):
            following = carry.check(body_fun(carry.treedef.unflatten(values)), values)
        return [goes_on(following), *holders, *following], (), ()

    def attempt() -> StagedLoop:
        initial, sized = carry.initial(first=1)
        return stage_loop(step, None, [as_array(True), *initial], sized=sized)

    staged = _in_blocks(carry.stage(attempt), checkpoint)
    return carry.final(staged.run([goes_on(carry.values), *carry.initial()[0]]).carries[1:])


@boundary
def associative_scan(
    fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """The running combination of `elems` along `axis`, for an associative `fn`.

    As in JAX, `fn` gets slices that keep the axis. plait combines them in order, inside one
    native loop: that takes half the work of a tree, and the length may be a run-time size.

    Example:
        >>> lax.associative_scan(pnp.add, pnp.arange(4)).tolist()
        [0, 1, 3, 6]
    """
    leaves, treedef = arrays_of(elems, "elems")
    axes = [normalize_axis(axis, x.ndim) for x in leaves]
    rows = [move_axis(x, a, 0) for x, a in zip(leaves, axes, strict=True)]

    def combine(total: list[Array], row: list[Array]) -> list[Array]:
        left, right = (
            treedef.unflatten(
                move_axis(repeat_over(1, x), 0, a) for x, a in zip(side, axes, strict=True)
            )
            for side in (total, row)
        )
        values, found = arrays_of(fn(left, right), "the result of fn")
        if found.num_leaves != treedef.num_leaves:
            require_structure(found, treedef, "the result of fn", "elems")
        return [reshape(x, old.type.shape) for x, old in zip(values, row, strict=True)]

    steps = _length(rows, None, "associative_scan")

    def body(index: Array, total: list[Array], row: list[Array]) -> Any:
        is_first = index == (size_array(steps - 1) if reverse else 0)
        return (cond(is_first, lambda: row, lambda: combine(total, row)),) * 2

    start = [zeros(x.type.row()) for x in rows]
    totals = _scan(body, start, rows, None, reverse, False, "associative_scan")[1]
    return treedef.unflatten(move_axis(x, 0, a) for x, a in zip(totals, axes, strict=True))
