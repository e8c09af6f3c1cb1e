import signal
import threading

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import lax
from tests.child import in_child


def counted(n):
    return lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, pnp.cos(s[1])), (0, 0.0))[1]


def products(n):
    return lax.fori_loop(0, n, lambda i, x: pnp.tanh(x @ x), pnp.eye(300))


@qml.qnode(qml.device("default.qubit", wires=20))
def deep_circuit(n):
    @qml.for_loop(0, pnp.minimum(n, 300_000), 1)  # Its gates are listed before they run.
    def layer(i):
        qml.RY(0.1, wires=i % 20)
        qml.CNOT(wires=[i % 20, (i + 7) % 20])

    layer()
    return qml.expval(qml.Z(0))


ENDLESS = {
    "circuit": deep_circuit,
    "while": counted,
    "lanes on threads": lambda n: plait.vmap(counted)(n + pnp.arange(5000)),
    "fused sum": lambda n: pnp.sin(pnp.arange(n) * 1.0).sum(),
    "products": products,
    "copies": lambda n: lax.fori_loop(0, n, lambda i, x: x[::-1], pnp.arange(8_000_000.0))[0],
    "short inner loops": lambda n: lax.fori_loop(0, n, lambda i, x: x + counted(3 + i % 2), 0.0),
}


@pytest.mark.parametrize("size", [5000, 1_000_000, "n"])
@pytest.mark.parametrize("move", [pnp.flip, pnp.cumsum])
def test_a_pass_over_memory_counts_towards_a_look_for_ctrl_c(size, move):
    compiled = plait.jit(move, dynamic_axes={0: ("n",)} if size == "n" else None)
    assert "@plait_poll" in plait.explain(compiled)(np.ones(3 if size == "n" else size)).llvm


@in_child(PLAIT_NUM_THREADS="3")
def test_ctrl_c_ends_any_loop_and_leaves_it_usable():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for function in map(plait.jit, ENDLESS.values()):
        before = function(5)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            function(10**15)
        np.testing.assert_array_equal(function(5), before)
