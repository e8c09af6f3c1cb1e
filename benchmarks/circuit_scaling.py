#!/usr/bin/env python3
"""How a circuit's memory and compile time grow with its depth. Each figure is a fresh process."""

import json
import sys
import time

import numpy as np
from scaling import in_process, peak_megabytes

MEMORY_WIRES, COMPILE_WIRES = 22, 10


def gradient(wires):
    import plait
    import plait.quantum as qml

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def energy(angles):
        for layer in angles:
            for wire in range(wires):
                qml.RY(layer[wire], wire)
                qml.CNOT([wire, (wire + 1) % wires])
        return qml.expval(sum(qml.X(wire) @ qml.Z(wire + 1) for wire in range(wires - 1)))

    return plait.jit(plait.grad(energy))


def measure_memory(layers):
    gradient(12)(np.ones((1, 12)))  # Start-up, with the simulator compiled.
    before = peak_megabytes()
    gradient(MEMORY_WIRES)(np.ones((layers, MEMORY_WIRES)))
    return (peak_megabytes() - before) / (16 * 2**MEMORY_WIRES / 2**20)


def measure_compilation(gates):
    function, start = gradient(COMPILE_WIRES), time.process_time()
    function(np.ones((gates // (2 * COMPILE_WIRES), COMPILE_WIRES)))
    return time.process_time() - start


def main():
    print(f"Memory of an exact {MEMORY_WIRES}-qubit gradient, beyond start-up")
    for layers in (2, 8, 32):
        print(f"{layers:6} layers: {in_process('memory', layers, script=__file__):.2f} states")
    print(f"CPU time of the first call of a {COMPILE_WIRES}-qubit gradient")
    for gates in (100, 1000, 10_000):
        print(f"{gates:6} gates: {in_process('compilation', gates, script=__file__):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(globals()[f"measure_{sys.argv[2]}"](int(sys.argv[3]))))
    else:
        main()
