"""plait compiles NumPy-style code to native code, and differentiates and vectorises it."""

import sys as _sys
from contextlib import suppress as _suppress

from plait import core, lax, numpy
from plait._moved import MovedModules as _MovedModules
from plait.api.callbacks import io_callback, pure_callback
from plait.api.checkpointing import checkpoint, checkpoint_policies
from plait.api.closures import closure_convert, custom_gradient
from plait.api.custom_rules import custom_jvp, custom_vjp
from plait.api.derivatives import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from plait.api.devices import (
    Device,
    block_until_ready,
    default_backend,
    default_device,
    device_count,
    device_get,
    device_put,
    devices,
    effects_barrier,
    local_devices,
    process_index,
)
from plait.api.export.exported import export_c
from plait.api.hints import (
    default_matmul_precision,
    enable_x64,
    named_call,
    named_scope,
)
from plait.api.jacobians import hessian, jacfwd, jacobian, jacrev
from plait.api.jitting.jit import jit
from plait.api.modes import debug_nans, disable_jit, ensure_compile_time_eval, log_compiles
from plait.api.reports.explain import explain
from plait.api.reports.profile import profile
from plait.api.signatures import ShapeDtypeStruct
from plait.api.staging import eval_shape, make_program, typeof
from plait.api.vmap import vmap
from plait.engine.base.caches import clear_caches
from plait.engine.base.config import config
from plait.engine.base.errors import (
    ArgumentError,
    AxisError,
    CheckError,
    ConcretizationError,
    DerivativeError,
    DTypeError,
    EscapedTracerError,
    IndexingError,
    IntegerOverflowError,
    NanError,
    PlaitError,
    RaggedError,
    ShapeError,
    TooLargeError,
    UnsupportedError,
)
from plait.engine.base.imports import after_import as _after_import
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.engine.base.state import hooks as _hooks
from plait.engine.control import masking as _masking  # noqa: F401  (It registers its rules.)
from plait.engine.control import taping as _taping  # noqa: F401  (So does this.)
from plait.engine.core.array import Array
from plait.engine.runtime.executable import run_natively as _run_natively


def _introduce_arrays_to_jax() -> None:
    with _suppress(ImportError, AttributeError):  # Under another JAX, users convert the arrays.
        from plait.interop._private import accept_as_array

        accept_as_array(Array)


__version__ = "0.1.0"
remat, make_jaxpr = checkpoint, make_program
local_device_count = process_count = device_count
_hooks.run_natively = _run_natively
_sys.meta_path.insert(0, _MovedModules())
_after_import("jax", _introduce_arrays_to_jax)

__all__ = [
    "ArgumentError",
    "Array",
    "AxisError",
    "CheckError",
    "ConcretizationError",
    "DTypeError",
    "DerivativeError",
    "Device",
    "EscapedTracerError",
    "IndexingError",
    "IntegerOverflowError",
    "NanError",
    "PlaitError",
    "RaggedError",
    "ShapeDtypeStruct",
    "ShapeError",
    "TooLargeError",
    "UnsupportedError",
    "block_until_ready",
    "checkpoint",
    "checkpoint_policies",
    "clear_caches",
    "closure_convert",
    "config",
    "core",
    "custom_gradient",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "default_backend",
    "default_device",
    "default_matmul_precision",
    "device_count",
    "device_get",
    "device_put",
    "devices",
    "disable_jit",
    "effects_barrier",
    "enable_x64",
    "ensure_compile_time_eval",
    "eval_shape",
    "explain",
    "export_c",
    "grad",
    "hessian",
    "io_callback",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "local_device_count",
    "local_devices",
    "log_compiles",
    "make_jaxpr",
    "make_program",
    "named_call",
    "named_scope",
    "numpy",
    "process_count",
    "process_index",
    "profile",
    "pure_callback",
    "remat",
    "typeof",
    "value_and_grad",
    "vjp",
    "vmap",
]

_LAZY_MODULES = {
    "ad_checkpoint",
    "catalyst",
    "custom_batching",
    "custom_derivatives",
    "debug",
    "distributed",
    "dtypes",
    "errors",
    "example_libraries",
    "experimental",
    "extend",
    "flatten_util",
    "image",
    "interop",
    "nn",
    "ops",
    "optimizers",
    "quantum",
    "random",
    "scipy",
    "test_util",
    "tree",
    "tree_util",
    "typing",
}
__getattr__ = _lazy_attributes(__name__, _LAZY_MODULES)
