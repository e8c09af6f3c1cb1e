"""Train a circuit on finite shots: `jit(vmap(grad(...)))`, compiled once for all keys."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

import plait
import plait.quantum as qml
from plait import Array, random

SHOTS, STARTS, STEPS, STEP_SIZE = 1000, 16, 100, 0.2
# The CHSH sum in the bases that suit a Bell state. Classical physics allows it 2 at most.
CHSH = np.sqrt(2) * (qml.Z(0) @ qml.Z(1) + qml.X(0) @ qml.X(1))


def ansatz(angles: Array) -> Any:
    qml.RY(angles[0], wires=0)
    qml.RY(angles[1], wires=1)
    qml.CNOT(wires=[0, 1])
    qml.RY(angles[2], wires=1)
    return qml.expval(CHSH)


def sampled_score(angles: Array, key: Array) -> Array:
    return qml.QNode(ansatz, qml.device("default.qubit", shots=SHOTS, seed=key))(angles)


@plait.jit
def ascend(batch: Array, key: Array) -> Array:
    """One step for each row of angles. Every shifted circuit draws shots of its own."""
    slopes = plait.vmap(plait.grad(sampled_score))(batch, random.split(key, len(batch)))
    return batch + STEP_SIZE * slopes


def main() -> None:
    batch = random.uniform(random.key(0), (STARTS, 3), minval=-np.pi, maxval=np.pi)
    first, *keys = random.split(random.key(1), STEPS)
    start = time.perf_counter()
    batch = ascend(batch, first)
    compiled = time.perf_counter()
    for key in keys:
        batch = ascend(batch, key)
    elapsed = time.perf_counter() - compiled
    scores = np.asarray(plait.vmap(qml.QNode(ansatz, qml.device("default.qubit")))(batch))
    print(f"Bell test, {STARTS} random starts trained on {SHOTS} shots a circuit")
    print("  " + qml.draw(ansatz)(batch[scores.argmax()]).replace("\n", "\n  "))
    print(f"  median CHSH score {np.median(scores):.3f}: classical limit 2, quantum limit 2.828")
    print(f"  compiled in {compiled - start:.2f} s; {len(keys)} more steps in {elapsed:.3f} s")
