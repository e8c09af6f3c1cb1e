"""The devices `plait.qubit` and `plait.mixed`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pennylane
from pennylane.devices import Device, ExecutionConfig, modifiers
from pennylane.exceptions import DeviceError
from pennylane.math import Interface
from pennylane.measurements import CountsMP, SampleMP

import plait
from plait.pennylane_plugin._describing import is_sparse
from plait.pennylane_plugin._interfaces import nesting_of
from plait.pennylane_plugin._preprocessing import lacks_measurements, prepared
from plait.pennylane_plugin._simulation import Randomness, Simulation

_OWN_METHODS = ("adjoint", "backprop", "best", "device")
_JAX = Interface.JAX, Interface.JAX_JIT
_TENSORFLOW = Interface.TF, Interface.TF_AUTOGRAPH


def _trains_conditional(circuit: Any) -> bool:
    """PennyLane has no shift rule there, and its finite differences of shots are mere noise."""
    gates = (op for op in circuit.operations if isinstance(op, pennylane.ops.Conditional))
    return any(pennylane.math.requires_grad(x) for op in gates for x in op.data)


def _in_interface(result: Any, interface: Interface) -> Any:
    """With no parameter traced, a result comes back as NumPy's."""
    if isinstance(result, tuple):
        return tuple([_in_interface(x, interface) for x in result])
    if not isinstance(result, np.ndarray | np.generic) or interface is Interface.AUTOGRAD:
        return result
    if interface in (Interface.NUMPY, Interface.AUTO):
        return np.asarray(result)[()]
    return pennylane.math.asarray(result, like=interface.get_like())


@modifiers.simulator_tracking
@modifiers.single_tape_support
class _PlaitDevice(Device):
    """PennyLane is told that it does `"backprop"`, and so passes traced parameters on. The device
    then is one operation of Autograd's, PyTorch's or JAX's, with plait's derivatives."""

    pennylane_requires = ">=0.45"
    version = plait.__version__
    is_mixed: ClassVar[bool]

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        seed: Any = "global",
        c_dtype: Any = np.complex128,
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        self.c_dtype = plait.quantum.device("default.qubit", c_dtype=c_dtype).c_dtype
        self.randomness = Randomness(seed)

    @property
    def name(self) -> str:
        return "plait.mixed" if self.is_mixed else "plait.qubit"

    def _is_traceable(self, circuit: Any) -> bool:
        """Whether the results can be computed from traced parameters."""
        measurements = circuit.measurements
        if not circuit.shots:  # PennyLane's own code for sparse observables drops derivatives.
            is_dense = not any(m.obs is not None and is_sparse(m.obs) for m in measurements)
            return is_dense or not lacks_measurements(circuit, self.is_mixed)
        postselects = any(getattr(op, "postselect", None) is not None for op in circuit.operations)
        of_varying_size = (CountsMP, SampleMP) if postselects else CountsMP
        has_fixed_sizes = not any(isinstance(m, of_varying_size) for m in measurements)
        return has_fixed_sizes and not lacks_measurements(circuit, self.is_mixed)

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        if execution_config is None:
            return True
        method, interface = execution_config.gradient_method, execution_config.interface
        if interface in _TENSORFLOW:
            return False
        if circuit is None:
            return method in _OWN_METHODS
        if not circuit.shots:
            return method in _OWN_METHODS and self._is_traceable(circuit)
        if method not in (*_OWN_METHODS, "parameter-shift"):
            return False
        # The second call for a circuit comes with the method that the first has chosen.
        is_for_jax = interface in _JAX and method == "best"
        is_chosen = method == "backprop" and execution_config.use_device_gradient
        has_samples = any(isinstance(m, SampleMP) for m in circuit.measurements)
        is_ours = is_for_jax or is_chosen or (_trains_conditional(circuit) and not has_samples)
        return bool(is_ours and self._is_traceable(circuit))

    supports_vjp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        if config.device_options:
            raise DeviceError(f"{self.name} has no option {', '.join(config.device_options)}.")
        is_ours, order = self.supports_derivatives(config, circuit), config.derivative_order
        is_traced = is_ours
        if circuit is not None and not is_ours:
            is_traced = config.interface is Interface.JAX_JIT and self._is_traceable(circuit)
            # Beyond its `max_diff`, PennyLane would give zeros.
            order = max([order, *map(nesting_of, circuit.get_parameters(trainable_only=False))])
        # Mid-circuit measurements always run natively, which gives what every method would.
        return replace(
            config,
            gradient_method="backprop" if is_ours else config.gradient_method,
            use_device_gradient=is_ours,
            grad_on_execution=False,
            use_device_jacobian_product=bool(config.use_device_jacobian_product),
            derivative_order=order,
            convert_to_numpy=not is_traced,
            mcm_config=replace(config.mcm_config, mcm_method="tree-traversal"),
        )

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        pipeline = pennylane.CompilePipeline()
        pipeline.add_transform(prepared, self.wires, self.is_mixed, self.name)
        # PennyLane asks without a config to learn how its callbacks are to be vectorised.
        if execution_config is None:
            pipeline.add_transform(pennylane.transforms.broadcast_expand)
        return pipeline

    def execute(self, circuits: Any, execution_config: Any = None) -> Any:
        config = execution_config or ExecutionConfig()
        mode = "fill-shots" if config.mcm_config.postselect_mode == "fill-shots" else "hw-like"
        interface = Interface.NUMPY if config.convert_to_numpy else config.interface
        settings = self, mode, interface is Interface.JAX_JIT
        results = tuple([Simulation(tape, *settings).results() for tape in circuits])
        return _in_interface(results, interface)


class PlaitQubit(_PlaitDevice):
    """A PennyLane device that runs on plait's state-vector simulator.

    Without shots, derivatives of any order come from the adjoint method.

    Args:
        wires: A number, or labels. Without them, a circuit has the wires that it mentions.
        shots: The default for circuits that set none.
        seed: For NumPy's `default_rng`, or a key of JAX's. `"global"` draws one from NumPy's
            global generator.
        c_dtype: `complex128` or `complex64`.
    """

    __module__ = "plait.pennylane_plugin"
    is_mixed = False


class PlaitMixed(_PlaitDevice):
    """The same as `PlaitQubit` on a density matrix, so that it also takes channels."""

    __module__ = "plait.pennylane_plugin"
    is_mixed = True
