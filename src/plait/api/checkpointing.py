"""`checkpoint`, and the policies that say what it saves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from plait.api.signatures import Flattened, wraps
from plait.engine.base.errors import ArgumentError
from plait.engine.control.cond import Branches
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.ir import INDEX
from plait.engine.primitives.contractions.correlation import Correlation
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.shapes import Named

# Given a primitive and the types of its operands, whether to save its results.
Policy = Callable[..., bool]


def everything_saveable(*_: Any, **__: Any) -> bool:
    return True


def nothing_saveable(*_: Any, **__: Any) -> bool:
    return False


def dots_saveable(primitive: Any, *_: Any, **__: Any) -> bool:
    return isinstance(primitive, Dot | Correlation)


def dots_with_no_batch_dims_saveable(primitive: Any, *_: Any, **__: Any) -> bool:
    return isinstance(primitive, Dot) and not primitive.batch_rank


def save_only_these_names(*names: str) -> Policy:
    return lambda primitive, *_, **__: isinstance(primitive, Named) and primitive.label in names


def save_any_names_but_these(*names: str) -> Policy:
    return lambda primitive, *_, **__: isinstance(primitive, Named) and primitive.label not in names


def save_anything_except_these_names(*names: str) -> Policy:
    is_named = save_only_these_names(*names)
    return lambda primitive, *_, **__: not is_named(primitive)


def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    return lambda *args, **kwargs: policy_1(*args, **kwargs) or policy_2(*args, **kwargs)


checkpoint_policies = SimpleNamespace(
    checkpoint_dots=dots_saveable,
    checkpoint_dots_with_no_batch_dims=dots_with_no_batch_dims_saveable,
    dots_saveable=dots_saveable,
    dots_with_no_batch_dims_saveable=dots_with_no_batch_dims_saveable,
    everything_saveable=everything_saveable,
    nothing_saveable=nothing_saveable,
    save_any_names_but_these=save_any_names_but_these,
    save_anything_except_these_names=save_anything_except_these_names,
    save_from_both_policies=save_from_both_policies,
    save_only_these_names=save_only_these_names,
)


def checkpoint_name(x: Any, name: str) -> Any:
    """The pytree `x`, under a name by which the policy of a `checkpoint` can save it."""

    def named(leaf: Any) -> Array:
        return Named(name)(as_array(leaf))

    return pytrees.map_leaves(named, x)


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] = (),
    prevent_cse: bool = True,
    policy: Policy | None = None,
) -> Any:
    """Make reverse mode recompute `fun` instead of keeping its intermediate values.

    It still keeps the values that `policy`, one of `checkpoint_policies`, allows. So it does the
    results of callbacks, and nothing with an effect runs twice. `fun` sees its arguments as they
    are, so JAX's other options change nothing.

    Example:
        >>> policy = plait.checkpoint_policies.dots_saveable
        >>> layer = plait.checkpoint(lambda x: pnp.tanh(x @ x), policy=policy)
        >>> plait.grad(layer)(pnp.zeros(2)).tolist()
        [0.0, 0.0]
    """
    if policy is not None and not callable(policy):
        raise ArgumentError(
            f"checkpoint's policy must be a function, not {policy!r}.",
            "Take one from plait.checkpoint_policies.",
        )
    if fun is None:
        return partial(checkpoint, policy=policy)
    saves = None if policy is nothing_saveable else policy

    @wraps(fun)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        flat = Flattened(partial(fun, *args, **kwargs), pytrees.flatten(())[1])
        if saves is everything_saveable:
            return flat.rebuild(flat())
        return flat.rebuild(Branches([flat], True, saves).select(scalar(0, INDEX)))

    return recomputed
