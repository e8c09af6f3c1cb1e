"""Everything that plait uses of JAX's private names, and of what differs between its versions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from jax._src import callback, core, dtypes, source_info_util
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jax._src.random import core as samplers
from jax._src.random import prng
from jax.extend.core import ClosedJaxpr

TESTED_VERSIONS = ("0.10.2", "0.12.2")
# JAX's own digamma is infinite at zero. XLA's, which older versions use, is NaN there.
HAS_OWN_DIGAMMA = find_spec("jax._src.lax.digamma") is not None
_LOWER = mlir.lower_jaxpr_to_module
_LOWERING_OPTIONS = {
    "donated_args",
    "num_const_args",
    "platforms",
    "axis_context",
    "lowering_parameters",
}

Token, is_user_file = core.AbstractToken, source_info_util.is_user_filename
CALLBACKS: dict[str, Any] = {
    "pure_callback": callback.pure_callback_impl,
    "io_callback": callback.io_callback_impl,
}


def accept_as_array(kind: Any) -> None:
    """Jitted functions, as most of `jax.numpy` is, do not look for `__jax_array__` themselves."""
    core.pytype_aval_mappings[kind] = lambda x: core.ShapedArray(
        x.shape, dtypes.canonicalize_dtype(x.dtype), x.weak_type and not x.ndim
    )
    dtypes.register_canonicalize_value_handler(kind, kind.__jax_array__)


def intercept_lowering(replace: Callable[..., Any] | None) -> None:
    """Have JAX lower `replace(name, jaxpr, donated, obstacle)` for each program; `None` ends that.

    `donated` has a flag for each argument. `obstacle` says why the program is not one for a single
    CPU, or is `None`.
    """
    if not set(inspect.signature(_LOWER).parameters) >= _LOWERING_OPTIONS:
        raise TypeError("lower_jaxpr_to_module has other parameters")

    def lower(name: str, jaxpr: Any, **options: Any) -> Any:
        chosen = replace(name, jaxpr, options["donated_args"], _obstacle(**options))  # type: ignore[misc]
        return _LOWER(name, chosen, **options)

    mlir.lower_jaxpr_to_module = lower if replace else _LOWER  # type: ignore[assignment]


def _obstacle(*, platforms: Sequence[str], axis_context: Any, **options: Any) -> str | None:
    if options["lowering_parameters"].for_export:
        return "it is being exported"
    if tuple(platforms) != ("cpu",):
        return f"it is for {' and '.join(platforms)}"
    if getattr(axis_context, "num_devices", None) != 1:
        return "it is sharded over several devices"
    return "JAX passes its constants as arguments" if options["num_const_args"] else None


def with_inner(equations: Sequence[Any]) -> Iterator[Any]:
    """The equations, and those of the jaxprs in them."""
    for equation in equations:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from with_inner(inner.eqns)


def _source_with_scopes_of(equations: Sequence[Any]) -> Any:
    """JAX's profiler shows one call in place of the equations, so it gets their named scopes."""
    entries = (x for e in with_inner(equations) for x in e.source_info.name_stack.stack)
    names = dict.fromkeys(x.name for x in entries if isinstance(x, source_info_util.Scope))
    stack = source_info_util.new_name_stack("+".join(names))
    return source_info_util.new_source_info().replace(name_stack=stack)


def _variables(atoms: Iterable[Any]) -> dict[Any, None]:
    return dict.fromkeys(x for x in atoms if type(x) is not core.Literal)


def with_runs_replaced(
    closed: Any,
    runs: Sequence[tuple[bool, Sequence[Any]]],
    primitive: Any,
    params_for: Callable[[Any], dict[str, Any]],
) -> Any:
    """`closed`, in which each flagged run of its equations has become one use of `primitive`.

    `params_for` gets such a run as a jaxpr, with the constants that it uses.
    """
    old = closed.jaxpr
    constants = dict(zip(old.constvars, closed.consts, strict=True))

    def program(used: Any, inputs: Any, outputs: Any, equations: Any, names: Any) -> Any:
        own = [v for v in used if v in constants]
        jaxpr = core.Jaxpr(own, inputs, outputs, equations, old.effects, names)
        return ClosedJaxpr(jaxpr, [constants[v] for v in own])

    needed, equations = _variables(old.outvars), list[Any]()
    for is_replaced, run in reversed(runs):
        if is_replaced:
            made = _variables(v for equation in run for v in equation.outvars)
            used = _variables(x for equation in run for x in equation.invars)
            inputs = [v for v in used if v not in made and v not in constants]
            outputs = [v for v in made if v in needed]
            if not (outputs or old.effects):
                continue
            names = core.DebugInfo("plait", primitive.name, None, None)
            params = params_for(program(used, inputs, outputs, run, names))
            source = _source_with_scopes_of(run)
            run = [core.new_jaxpr_eqn(inputs, outputs, primitive, params, old.effects, source)]
        needed |= _variables(x for equation in run for x in equation.invars)
        equations[:0] = run
    return program(needed, old.invars, old.outvars, equations, old.debug_info)


def equation_as_function(equation: Any) -> Callable[..., Any]:
    """A JAX function from all operands, literals too, to the list of results."""
    inputs = [core.Var(atom.aval) for atom in equation.invars]
    outputs = [core.Var(var.aval) for var in equation.outvars]
    copy = equation.replace(invars=inputs, outvars=outputs)
    names = core.DebugInfo("from_jax", equation.primitive.name, None, None)
    jaxpr = core.Jaxpr([], inputs, outputs, [copy], equation.effects, names)
    return core.jaxpr_as_fun(ClosedJaxpr(jaxpr, []))


def keep_with_executable(context: Any, thing: Callable[..., Any]) -> None:
    """XLA keeps a callback as long as it may run, and keeps such programs out of its disk cache."""
    context.module_context.add_host_callback(thing)


def pass_tokens_on(context: Any) -> None:
    """For a lowering rule whose operation has the ordered effects of its equation."""
    context.set_tokens_out(context.tokens_in)


def scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """The numbers of a scan's constants and carries."""
    if "num_carry" in params:
        return params["num_consts"], params["num_carry"]
    constants, carries, _ = params["ft_in"].unpack()
    return len(constants), len(carries)


def python_lowering(equation: Any) -> Callable[..., Any] | None:
    """The function of the operands that JAX lowers in place of an equation, if there is one."""
    primitive, params = equation.primitive, equation.params
    entry = mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings.get(
        primitive
    )
    rule: Any = getattr(entry, "rule", None)
    if getattr(rule, "__qualname__", "").startswith("lower_fun."):
        return partial(inspect.getclosurevars(rule).nonlocals["fun"], **params)
    if primitive.name == "call_hi_primitive":
        return partial(primitive.to_lojax, **params)
    if primitive.name == "ragged_dot_general":
        wanted = inspect.signature(lax._ragged_dot_general_impl).parameters
        return partial(
            lax._ragged_dot_general_impl, **{k: params[k] for k in wanted if k in params}
        )
    if primitive.name == "random_gamma_grad":
        return partial(samplers._gamma_grad_one_shard, use_map=True)  # type: ignore[attr-defined]
    return None


def lowering_on_key_data(equation: Any) -> Callable[..., Any] | None:
    """As `python_lowering`, for a function that takes and gives the words of keys."""
    name, first = equation.primitive.name, equation.invars[0].aval
    params = {k: v for k, v in equation.params.items() if k != "out_sharding"}
    if name in ("random_gamma", "random_poisson"):
        decomposition = getattr(samplers, f"_{name}_decomp", None)
        avals = [x.aval for x in (*equation.invars, *equation.outvars)]
        return decomposition and decomposition(*avals, **params)
    function = getattr(prng, f"{name}_impl_base")
    if name == "random_seed":
        return partial(function, **params)
    if name == "random_fold_in":
        return partial(function, first.dtype._impl, keys_shape=first.shape)
    return partial(function, first.dtype._impl, keys_ndim=first.ndim, **params)
