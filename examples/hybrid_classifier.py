"""Tell a disc from its surroundings, with a neural network that feeds a sampled quantum circuit.

The network turns a point into angles, and the circuit's estimate of <Z> is the prediction. Every
estimate comes from 100 shots, so the circuit's part of the gradient uses the parameter-shift rule,
as it would on hardware. The whole training loop is one compiled call.
"""

import matplotlib.pyplot as plt
import numpy as np

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import lax, optimizers, random

QUBITS, HIDDEN, SHOTS, BATCH, STEPS = 3, 8, 100, 16, 800


def initial_parameters(key):
    shapes = {"w1": (2, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, QUBITS), "turns": (2, QUBITS)}
    keys = dict(zip(shapes, random.split(key, len(shapes)), strict=True))
    return {name: 0.5 * random.normal(keys[name], shape) for name, shape in shapes.items()}


def predict(params, key, point):
    # The device's key is an array like any other, so a new one compiles nothing.
    @qml.qnode(qml.device("default.qubit", wires=QUBITS, shots=SHOTS, seed=key))
    def circuit(angles, turns):
        for wire in range(QUBITS):
            qml.RY(angles[wire], wire)
        for layer in turns:
            for wire in range(QUBITS):
                qml.CNOT([wire, (wire + 1) % QUBITS])
                qml.RY(layer[wire], wire)
        return qml.expval(qml.Z(0))

    return circuit(pnp.tanh(point @ params["w1"] + params["b1"]) @ params["w2"], params["turns"])


@plait.jit
def predict_all(params, key, points):
    return plait.vmap(predict, (None, 0, 0))(params, random.split(key, len(points)), points)


def examples(key, count):
    points = random.uniform(key, (count, 2), minval=-2, maxval=2)
    return points, pnp.where(pnp.linalg.norm(points, axis=1) < 1.5, 1.0, -1.0)


def loss(params, key):
    data_key, shot_key = random.split(key)
    points, labels = examples(data_key, BATCH)
    return pnp.mean((predict_all(params, shot_key, points) - labels) ** 2)


@plait.jit
def train(params, key):
    optimizer = optimizers.adam(optimizers.cosine_decay_schedule(0.08, STEPS))

    def step(carry, key):
        params, state = carry
        value, gradient = plait.value_and_grad(loss)(params, key)
        updates, state = optimizer.update(gradient, state)
        return (optimizers.apply_updates(params, updates), state), value

    (params, _), losses = lax.scan(step, (params, optimizer.init(params)), random.split(key, STEPS))
    return params, losses


def main():
    keys = random.split(random.key(0), 4)
    params, losses = train(initial_parameters(keys[0]), keys[1])
    points, labels = examples(keys[2], 1000)
    estimates = predict_all(params, keys[3], points)
    accuracy = pnp.mean(pnp.sign(estimates) == labels)
    print(f"accuracy on new points: {accuracy:.1%}")
    assert accuracy > 0.9

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.plot(losses)
    left.set(xlabel="step", ylabel="mean squared error", title="Training")
    figure.colorbar(right.scatter(*points.T, c=estimates, s=10, cmap="coolwarm"))
    around = np.linspace(0, 2 * np.pi)
    right.plot(1.5 * np.cos(around), 1.5 * np.sin(around), "k")
    right.set(aspect="equal", title=f"<Z> from {SHOTS} shots, and the true boundary")
    plt.savefig("hybrid_classifier.png")


if __name__ == "__main__":
    main()
