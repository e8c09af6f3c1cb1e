"""The device `plait.qubit`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pennylane
from pennylane.devices import Device, ExecutionConfig, modifiers, preprocess
from pennylane.exceptions import DeviceError
from pennylane.math import Interface
from pennylane.measurements import ClassicalShadowMP, SampleMeasurement, ShadowExpvalMP

import plait
from plait.pennylane_plugin._preprocessing import decompose, defer_if_needed, trains_array
from plait.pennylane_plugin._recipes import DIFFERENTIABLE, Describer
from plait.pennylane_plugin._simulation import Simulation

_ADJOINT = ("adjoint", "best", "device")


def _trains_conditional(circuit: Any) -> bool:
    """PennyLane has no shift rule there, and its finite differences of shots are mere noise."""
    gates = (op for op in circuit.operations if isinstance(op, pennylane.ops.Conditional))
    return any(pennylane.math.requires_grad(x) for op in gates for x in op.data)


def _has_derivatives(measurement: Any) -> bool:
    if type(measurement) not in DIFFERENTIABLE:
        return False
    return measurement.mv is not None or Describer().measurement(measurement) is not None


@modifiers.simulator_tracking
@modifiers.single_tape_support
class PlaitQubit(Device):
    """A PennyLane device that runs on plait's state-vector simulator.

    A circuit is compiled when its gates, wires, measurements or shots are new, but not for new
    parameters. Without shots, `diff_method="best"` is the adjoint method.

    Args:
        wires: A number, or labels. Without them, a circuit has the wires that it mentions.
        shots: The default for circuits that set none.
        seed: For NumPy's `default_rng`. `"global"` draws one from NumPy's global generator.
        c_dtype: `complex128` or `complex64`.
    """

    __module__ = "plait.pennylane_plugin"
    pennylane_requires = ">=0.45"
    version = plait.__version__

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        seed: Any = "global",
        c_dtype: Any = np.complex128,
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        self.c_dtype = plait.quantum.device("default.qubit", c_dtype=c_dtype).c_dtype
        is_global = isinstance(seed, str) and seed == "global"
        self._rng = np.random.default_rng(np.random.randint(2**31) if is_global else seed)

    @property
    def name(self) -> str:
        return "plait.qubit"

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        if execution_config is None:
            return True
        method = execution_config.gradient_method
        if execution_config.derivative_order > 1:
            return False
        if circuit is None:
            return method in _ADJOINT
        if circuit.shots:
            is_ours = method in (*_ADJOINT, "parameter-shift") and _trains_conditional(circuit)
        else:
            is_ours = method in _ADJOINT
        return is_ours and all(map(_has_derivatives, circuit.measurements))

    supports_vjp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        if config.device_options:
            raise DeviceError(f"plait.qubit has no option {', '.join(config.device_options)}.")
        is_adjoint = self.supports_derivatives(config, circuit)
        observables = [m.obs for m in getattr(circuit, "measurements", ()) if m.obs is not None]
        # PennyLane's Jacobians have no place for a parameter that is an array.
        needs_vjp = is_adjoint and any(map(trains_array, observables))
        # Mid-circuit measurements always run natively, which gives what every method would.
        return replace(
            config,
            gradient_method="adjoint" if is_adjoint else config.gradient_method,
            use_device_gradient=is_adjoint,
            grad_on_execution=bool(config.grad_on_execution),
            use_device_jacobian_product=needs_vjp or bool(config.use_device_jacobian_product),
            mcm_config=replace(config.mcm_config, mcm_method="tree-traversal"),
        )

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        config = execution_config or ExecutionConfig()
        # Under `jax.jit`, PennyLane asks for Jacobians even with `device_vjp`.
        uses_vjp = config.use_device_jacobian_product and config.interface != Interface.JAX_JIT
        needs_scalars = config.gradient_method == "adjoint" and not uses_vjp
        pipeline = pennylane.CompilePipeline()
        pipeline.add_transform(decompose, needs_scalars=needs_scalars, name=self.name)
        pipeline.add_transform(preprocess.device_resolve_dynamic_wires, wires=self.wires)
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=self.name)
        sampled = SampleMeasurement, ClassicalShadowMP, ShadowExpvalMP
        pipeline.add_transform(
            preprocess.validate_measurements,
            sample_measurements=lambda measurement: isinstance(measurement, sampled),
            name=self.name,
        )
        pipeline.add_transform(defer_if_needed)
        pipeline.add_transform(pennylane.transforms.broadcast_expand)
        return pipeline

    def _simulation(self, tape: Any, config: Any) -> Simulation:
        asked = config and config.mcm_config.postselect_mode
        mode = "fill-shots" if asked == "fill-shots" else "hw-like"
        return Simulation(tape, self.c_dtype, mode, self._rng)

    def execute(self, circuits: Any, execution_config: Any = None) -> Any:
        return tuple(self._simulation(tape, execution_config).results() for tape in circuits)

    def compute_derivatives(self, circuits: Any, execution_config: Any = None) -> Any:
        return tuple(self._simulation(tape, execution_config).jacobian() for tape in circuits)

    def compute_vjp(self, circuits: Any, cotangents: Any, execution_config: Any = None) -> Any:
        pairs = zip(circuits, cotangents, strict=True)
        return tuple(self._simulation(tape, execution_config).vjp(own) for tape, own in pairs)
