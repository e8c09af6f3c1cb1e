"""Zero-noise extrapolation: a PennyLane program, with plait's density-matrix simulator under it.

    pip install pennylane
    python examples/zero_noise_extrapolation.py

A chain of spins evolves under noisy gates. Folding the circuit repeats its noise but not its
effect, so the results at three levels of noise can be extrapolated to none.
"""

from importlib.util import find_spec

import numpy as np
import pennylane as qml

from plait.pennylane_plugin import PlaitMixed  # What qml.device("plait.mixed") makes.

SPINS, STEPS, ERROR_RATE = 5, 4, 0.004
TIMES = np.linspace(0.1, 2, 12)
SCALES = [1, 3, 5]


def magnetisation(time):
    """That of the middle spin, in an Ising chain with a transverse field."""
    for _ in range(STEPS):
        for spin in range(SPINS):
            qml.RX(2 * time / STEPS, spin)
        for spin in range(SPINS - 1):
            qml.IsingZZ(time / STEPS, [spin, spin + 1])
    return qml.expval(qml.Z(SPINS // 2))


def depolarise(gate, **_):
    for wire in gate.wires:
        qml.DepolarizingChannel(ERROR_RATE, wire)


def plot(curves):
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(layout="constrained")
    for (name, values), style in zip(curves.items(), ["-", "s", "o"], strict=True):
        axes.plot(TIMES, values, style, label=name)
    axes.set(xlabel="time", ylabel="magnetisation", title="Zero-noise extrapolation")
    axes.legend()
    plt.savefig("zero_noise_extrapolation.png")


def main():
    device = PlaitMixed(wires=SPINS)
    after_pairs = qml.BooleanFn(lambda gate: len(gate.wires) == 2)
    noisy_device = qml.add_noise(device, qml.NoiseModel({after_pairs: depolarise}))
    noisy = qml.QNode(magnetisation, noisy_device)
    circuits = {
        "ideal": qml.QNode(magnetisation, device),
        "noisy": noisy,
        "extrapolated": qml.noise.mitigate_with_zne(
            noisy, SCALES, qml.noise.fold_global, qml.noise.richardson_extrapolate
        ),
    }
    curves = {name: np.array([run(time) for time in TIMES]) for name, run in circuits.items()}
    errors = {name: abs(values - curves["ideal"]).max() for name, values in curves.items()}
    print(f"Largest error: {errors['noisy']:.4f} with noise, {errors['extrapolated']:.4f} after it")
    assert errors["extrapolated"] < errors["noisy"] / 10
    if find_spec("matplotlib"):
        plot(curves)


if __name__ == "__main__":
    main()
