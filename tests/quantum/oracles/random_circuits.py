"""Seeded circuits over the whole catalogue."""

import numpy as np

import plait.quantum as qml
from tests.quantum.oracles.catalogue import CHANNELS, GATES, OBSERVABLES

ANGLES = 7
COMMON = ["RX", "RY", "RZ", "CNOT", "CZ", "Hadamard"]


def random_circuit(seed, wires, names, observables=("sum",), others=(), filler=2):
    """A quantum function of `ANGLES` angles, with the operators `names` among common ones."""
    rng = np.random.default_rng(seed)

    def placed(make):
        picks, on = rng.integers(ANGLES, size=3), rng.permutation(wires)[:4].tolist()
        return lambda angles: make(qml, angles[picks], on)

    chosen = rng.permutation([*names, *rng.choice(COMMON, filler * len(names))])
    gates = [placed((GATES | CHANNELS)[name]) for name in chosen]
    terms = [placed(OBSERVABLES[name]) for name in observables]
    subsets = [rng.permutation(wires)[:2].tolist() for _ in others]

    def circuit(angles):
        for wire in range(wires):
            qml.RY(1 + wire + angles[wire % ANGLES], wire)
        for gate in gates:
            gate(angles)
        results = [qml.expval(term(angles)) for term in terms] + [qml.var(terms[0](angles))]
        for name, subset in zip(others, subsets, strict=True):
            results.append(qml.state() if name == "state" else getattr(qml, name)(subset))
        return results

    return circuit
