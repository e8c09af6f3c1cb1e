"""The linker and the mode, and their registration with PyTensor."""

from __future__ import annotations

import importlib
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from pytensor.compile.mode import Mode, register_linker, register_mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import JITLinker
from pytensor.link.jax.linker import JAXLinker

from plait.pytensor._compiled import CompiledGraph

# In newer PyTensors, these choose how inner graphs are rewritten by the class of the linker.
_INNER_REWRITES = {
    "pytensor.compile.rewriting": "rewrite_ofg_inner_graph",
    "pytensor.scan.rewriting.inner_graph": "rewrite_scan_inner_graph",
}


class FallbackWarning(UserWarning):
    """An Op has no translation, so compiled code calls its `perform` in Python."""

    __module__ = "plait.pytensor"


class PlaitLinker(JITLinker):
    """Links a PyTensor graph as one native function, for every size that its types allow."""

    __module__ = "plait.pytensor"
    required_rewrites = ("minimum_compile",)
    # plait fuses, picks BLAS routines and reuses memory by itself.
    incompatible_rewrites = (
        "cxx_only",
        "BlasOpt",
        "inplace",
        "fusion",
        "local_careduce_fusion",
        "scan_reduce_trace_prealloc",
        "scan_save_mem_prealloc",
    )

    def fgraph_convert(self, fgraph: Any, **kwargs: Any) -> CompiledGraph:
        compiled = CompiledGraph(fgraph, _inner_graph)
        for name, reason in compiled.fallbacks.items():
            warnings.warn(
                f"plait calls the Op {name} in Python, through its perform, which is slow: "
                f"{reason}\nplait.pytensor.register can give it a translation.",
                FallbackWarning,
                stacklevel=2,
            )
        return compiled

    def jit_compile(self, fn: CompiledGraph) -> Any:
        return fn.call

    def create_thunk_inputs(self, storage_map: dict[Any, list[Any]]) -> list[Any]:
        assert self.fgraph is not None
        return [storage_map[variable] for variable in self.fgraph.inputs]


PLAIT = Mode(
    PlaitLinker(),
    RewriteDatabaseQuery(
        include=["fast_run", "scan_reduce_trace_no_prealloc", "scan_save_mem_no_prealloc"]
    ),
)


def _register_inner_rewrites() -> bool:
    """Ask for the rewrites that update nothing in place. False if PyTensor offers none."""
    with suppress(ImportError, AttributeError):
        for module, name in _INNER_REWRITES.items():
            rewrite = getattr(importlib.import_module(module), name)
            rewrite.register(PlaitLinker, rewrite.dispatch(JAXLinker))
        return True
    return False


@cache
def _inner_rewriter() -> Any:
    # Recognition would find Softmax's pattern in Softmax's own body, without end.
    return PLAIT.excluding("symbolic_op_recognition").optimizer


def _inner_graph(op: Any) -> Any:
    """The rewritten body of a `Scan` or an `OpFromGraph`."""
    if _HOST_REWRITES_INNER_GRAPHS:
        return op.fgraph
    graph = op.fgraph.clone()
    _inner_rewriter().rewrite(graph)
    return graph


_HOST_REWRITES_INNER_GRAPHS = _register_inner_rewrites()
register_linker("plait", PlaitLinker())
register_mode("PLAIT", PLAIT)
