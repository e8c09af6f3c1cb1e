"""Process-wide settings."""

from __future__ import annotations

import os
import warnings
from numbers import Real
from typing import Any

from plait.engine import tuning
from plait.engine.base.caches import clear_caches
from plait.engine.base.errors import ArgumentError, UnsupportedError

_SWITCHES = ("debug_nans", "disable_jit", "full_tracebacks", "log_compiles", "verify")
_OPTIONS = ("checkpoint_budget", *_SWITCHES)
_UNLIMITED = 1 << 60  # Bytes. Sums of a few budgets still fit in 64 bits.
# JAX's options, without their prefix. For these, any other value would change results.
_FIXED = {
    "enable_x64": True,
    "default_prng_impl": "threefry2x32",
    "threefry_partitionable": True,
}
# These ask for reports or checks that plait does not make; the values are those that ask for none.
_DIAGNOSTIC = {
    "check_tracer_leaks": False,
    "debug_infs": False,
    "debug_key_reuse": False,
    "legacy_prng_key": "allow",
    "numpy_dtype_promotion": "standard",
    "numpy_rank_promotion": "allow",
}
_WITHOUT_EFFECT = {
    "compilation_cache_dir",
    "cpu_enable_async_dispatch",
    "default_device",
    "default_matmul_precision",
    "enable_checks",
    "enable_compilation_cache",
    "num_cpu_devices",
    "persistent_cache_enable_xla_caches",
    "persistent_cache_min_compile_time_secs",
    "persistent_cache_min_entry_size_bytes",
    "softmax_custom_jvp",
    "traceback_filtering",
    "transfer_guard",
}


def require_cpu(platforms: str | None) -> None:
    """`platforms` is one of JAX's lists of back ends, in which nothing stands for the default."""
    if platforms and "cpu" not in platforms.split(","):
        raise UnsupportedError(f"plait runs only on the CPU, not on {platforms!r}.")


class Config:
    """Settings, changed by assignment or by `update`.

    Attributes:
        verify: Check every program that a pass makes. `PLAIT_VERIFY=1` turns it on.
        disable_jit: Run `jit`, loops and branches on NumPy, an operation at a time.
        debug_nans: Raise `NanError`, naming the operation and line that made a NaN.
        log_compiles: Log to the logger "plait" why a jitted function is traced and compiled.
        full_tracebacks: Keep plait's own frames in tracebacks.
        checkpoint_budget: The bytes that reverse mode may save of a loop. Past them it keeps
            checkpoints, and recomputes the steps between. A change makes `jit` trace again.
    """

    __slots__ = (*_SWITCHES, "_checkpoint_budget")

    def __init__(self) -> None:
        self.verify = os.environ.get("PLAIT_VERIFY") == "1"
        self.debug_nans = self.disable_jit = self.full_tracebacks = self.log_compiles = False
        self._checkpoint_budget = tuning.CHECKPOINT_BUDGET

    @property
    def checkpoint_budget(self) -> int:
        return self._checkpoint_budget

    @checkpoint_budget.setter
    def checkpoint_budget(self, value: float) -> None:
        if isinstance(value, bool) or not isinstance(value, Real) or not value >= 0:
            raise ArgumentError(
                f"checkpoint_budget is a number of bytes, not {value!r}.",
                "Give one such as 2e9, or float('inf') to save every step.",
            )
        if (budget := int(min(value, _UNLIMITED))) != self._checkpoint_budget:
            self._checkpoint_budget = budget
            clear_caches()  # Their traces were made for the old one.

    @property
    def jax_enable_x64(self) -> bool:
        return True

    x64_enabled = jax_enable_x64

    def update(self, name: str, val: Any) -> None:
        """Change a setting. JAX's options are accepted unless they ask for other results."""
        option = name.removeprefix("jax_").replace("explain_cache_misses", "log_compiles")
        if option in _OPTIONS:
            setattr(self, option, val)
        elif option in ("platforms", "platform_name"):
            require_cpu(val)
        elif option in _FIXED:
            if val != _FIXED[option]:
                raise UnsupportedError(
                    f"in plait {name} is always {_FIXED[option]!r}.",
                    "For single precision pass float32 arrays: they stay float32."
                    if option == "enable_x64"
                    else "",
                )
        elif option in _DIAGNOSTIC:
            if val != _DIAGNOSTIC[option]:
                warnings.warn(f"{name}={val!r} has no effect in plait.", stacklevel=2)
        elif option not in _WITHOUT_EFFECT:
            raise ArgumentError(
                f"plait has no option {name!r}.", f"Its own are {', '.join(_OPTIONS)}."
            )


config = Config()
