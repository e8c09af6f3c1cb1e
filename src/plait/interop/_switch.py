"""The switch that has plait compile what JAX would hand to XLA."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from plait.engine.base.collector import collector_paused
from plait.engine.base.state import blaming, using
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER, stage
from plait.engine.ir import Program
from plait.interop import _private as private
from plait.interop._jaxprs.division import divided, is_mostly_compiling, is_trivial
from plait.interop._jaxprs.values import Untranslatable, from_stored, stored_type, to_stored
from plait.interop._jaxprs.walk import Walk
from plait.interop._log import Compiled, LeftToXla, Log
from plait.interop._xla import XlaProgram

_trial = threading.local()  # During the self-check, it has the `choice` for this thread's programs.
_PROGRAM = Primitive("plait_program")
_PROGRAM.multiple_results = True
mlir.register_lowering(
    _PROGRAM,
    lambda context, *operands, program, has_effects: program.lower(
        context, *operands, has_effects=has_effects
    ),
    platform="cpu",
)


def translated(closed: Any) -> Program:
    """A jaxpr as a program on the arrays in which XLA stores its arguments and results."""

    def run(*stored: Array) -> list[Array]:
        results = Walk().run(closed, list(map(from_stored, stored, closed.in_avals)))
        return list(map(to_stored, results, closed.out_avals))

    for aval in closed.out_avals:
        stored_type(aval)
    with collector_paused(), using(EAGER), blaming(None):
        return stage(run, map(stored_type, closed.in_avals), embed=True)[0]


def _compiled(closed: Any) -> dict[str, Any]:
    program = XlaProgram(translated(closed), keeps_subnormals=False)
    return {"program": program, "has_effects": bool(closed.effects)}


def _replacement(closed: Any, donated: Sequence[bool] = ()) -> Any:
    return private.with_runs_replaced(closed, divided(closed.jaxpr, donated), _PROGRAM, _compiled)


def _small_program() -> Any:
    def step(state: Any, key: Any) -> Any:
        count, values = state
        count = jax.lax.while_loop(lambda n: n % 3 != 0, lambda n: n + 1, count + 1)
        values = jax.lax.cond(count % 2 == 0, lambda: values.at[count].add(1), lambda: -values)
        return (count, values), jax.random.bits(key) ^ values[count // 2].astype("uint32")

    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), 5)
    return jax.tree.leaves(jax.lax.scan(step, (0, jax.numpy.arange(9)), keys))


@cache
def _fault_of_this_jax() -> str | None:
    """A version that plait is not tested with must give a small program's results rightly."""
    if jax.__version__ in private.TESTED_VERSIONS:
        return None

    results = []
    try:
        with jax.core.eval_context():
            for choice in (_replacement, lambda closed: closed):
                _trial.choice = choice
                results.append([x.tolist() for x in jax.jit(lambda: _small_program())()])
    except Exception as error:
        return f"JAX {jax.__version__} fails plait's self-check with {error!r}"
    finally:
        del _trial.choice
    is_right = results[0] == results[1]
    return None if is_right else f"JAX {jax.__version__} gives other results in plait's self-check"


def _choose(log: Log, name: str, closed: Any, donated: Sequence[bool], obstacle: str | None) -> Any:
    """The jaxpr that XLA is to compile in place of `closed`."""
    if hasattr(_trial, "choice"):
        return _trial.choice(closed)
    if obstacle is None and is_trivial(closed.jaxpr.eqns):
        log.trivial += 1
        if is_mostly_compiling(closed.jaxpr.eqns) and _fault_of_this_jax() is None:
            with suppress(Exception):  # Nothing is lost if XLA compiles it.
                return _replacement(closed)
        return closed
    if (reason := obstacle or _fault_of_this_jax()) is None:
        start = time.perf_counter()
        try:
            replacement = _replacement(closed, donated)
        except Untranslatable as error:
            reason = str(error)
        except Exception as error:  # XLA may well compile what plait has a fault in.
            reason = f"plait failed with {error!r}"
        else:
            log.compiled.append(Compiled(name, time.perf_counter() - start))
            return replacement
    log.left_to_xla.append(LeftToXla(name, reason))
    return closed


def set_switch(log: Log | None) -> None:
    """Programs that JAX has compiled before would stay as they are, so it has to forget them."""
    private.intercept_lowering(None if log is None else partial(_choose, log))
    jax.clear_caches()
