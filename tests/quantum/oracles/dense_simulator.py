"""The oracle: circuits as products of NumPy tensors, and derivatives as central differences."""

import numpy as np

import plait.quantum as qml


def act(matrix, axes, tensor):
    count = len(axes)
    blocks = np.asarray(matrix).reshape((2,) * 2 * count)
    return np.moveaxis(
        np.tensordot(blocks, tensor, (range(count, 2 * count), axes)), range(count), axes
    )


def pure_state(operators, wires):
    state = np.eye(2**wires, 1, dtype=complex).reshape((2,) * wires)
    for operator in operators:
        state = act(operator.matrix(), list(operator.wires), state)
    return state


def mixed_state(operators, wires):
    rho = np.eye(4**wires, 1, dtype=complex).reshape((2,) * 2 * wires)
    for operator in operators:
        rows, columns = list(operator.wires), [wire + wires for wire in operator.wires]
        is_channel = isinstance(operator, qml.Channel)
        kraus = operator.kraus_matrices() if is_channel else [operator.matrix()]
        rho = sum(act(np.conj(np.asarray(K)), columns, act(K, rows, rho)) for K in kraus)
    return rho


def reduced(state, kept, wires):
    """The density matrix of the wires `kept`."""
    order = [*kept, *(wire for wire in range(wires) if wire not in kept)]
    size = 2 ** len(kept)
    if state.ndim == wires:
        rows = state.transpose(order).reshape(size, -1)
        return rows @ rows.conj().T
    blocks = state.transpose(order + [wire + wires for wire in order])
    return np.einsum("ajbj->ab", blocks.reshape(size, 2**wires // size, size, -1))


def measured(measurement, state, wires):
    if measurement.name == "state":
        return state.reshape((2**wires,) * (state.ndim // wires))
    rho = reduced(state, list(measurement.wires) or list(range(wires)), wires)
    if measurement.obs is not None:
        matrix = np.asarray(measurement.obs.matrix())
        mean = np.trace(rho @ matrix).real
        return (
            mean if measurement.name == "expval" else np.trace(rho @ matrix @ matrix).real - mean**2
        )
    eigenvalues = np.linalg.eigvalsh(rho).clip(1e-300)
    return {
        "probs": np.diag(rho).real,
        "density_matrix": rho,
        "purity": np.sum(eigenvalues**2),
        "vn_entropy": -np.sum(eigenvalues * np.log(eigenvalues)),
    }[measurement.name]


def simulate(qfunc, wires, is_mixed, *args):
    """The results of a quantum function without loops that end on measurements, as one vector."""
    operators, measurements = qml.recorded(qfunc, *args)
    state = (mixed_state if is_mixed else pure_state)(operators, wires)
    return flat([measured(measurement, state, wires) for measurement in measurements], np)


def flat(results, xp):
    parts = [xp.ravel(result) for result in results]
    return xp.concatenate(
        [p for x in parts for p in ([x.real, x.imag] if x.dtype.kind == "c" else [x])]
    )


def slope(function, x, direction, step=1e-3):
    """A directional derivative, with an error of the order of `step**4`."""
    at = [function(x + k * step * direction) for k in (-2, -1, 1, 2)]
    return (at[0] - 8 * at[1] + 8 * at[2] - at[3]) / (12 * step)
