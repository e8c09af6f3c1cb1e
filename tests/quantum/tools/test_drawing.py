"""Diagrams and counts of circuits."""

import io

import numpy as np
import pytest

import plait
import plait.quantum as qml

pennylane = pytest.importorskip("pennylane")


def gates(q):
    q.H(0), q.RX(0.3, 1), q.CNOT([0, 2]), q.CRX(0.3, [2, 1]), q.IsingXX(0.3, [0, 2])
    q.SWAP([0, 1]), q.Toffoli([0, 1, 2]), q.Barrier([0, 1]), q.Rot(1, 2, 3, "a")
    q.ctrl(q.S(0), [1, 2], [0, 1]), q.adjoint(q.T(1)), q.CSWAP([0, 1, 2])
    return q.expval(q.Z(0) @ q.X(1)), q.probs(wires=[2, "a"]), q.var(q.Z(2))


def templates(q):
    q.AngleEmbedding(np.array([0.1, 0.2]), [1, 0])
    q.QubitUnitary(np.eye(2), 0), q.QubitUnitary(np.eye(2), 1)
    return q.expval(q.Z(0)), q.state()


def teleportation(q):
    q.H(0), q.CNOT([0, 1])
    first, second = q.measure(0), q.measure(1, reset=True)
    q.cond(second, q.X)(2), q.cond(first, q.Z)(2)
    return q.expval(q.Z(2))


def node(q, circuit, wires=None):
    return q.QNode(lambda: circuit(q), q.device("default.qubit", wires=wires))


@pytest.mark.parametrize(
    ("circuit", "options"),
    [
        (gates, {"max_length": 200}),
        (gates, {"max_length": 50, "decimals": None}),
        (gates, {"wire_order": [2, 7, "a"], "show_all_wires": True, "max_length": 200}),
        (templates, {}),
        (templates, {"level": "device", "show_matrices": False, "show_wire_labels": False}),
    ],
)
def test_text_is_pennylanes(circuit, options):
    ours, theirs = (q.draw(node(q, circuit), **options)() for q in (qml, pennylane))
    assert ours == theirs


def test_outcomes_are_drawn_as_double_lines():
    assert [line.rstrip() for line in qml.draw(node(qml, teleportation))().splitlines()] == [
        "0: ──H─╭●──┤↗├─────────────────┤",
        "1: ────╰X──║────┤↗│  │0⟩───────┤",
        "2: ────────║────║─────────X──Z─┤  <Z>",
        "           ╚════║═════════║══╝",
        "                ╚═════════╝",
    ]


def test_loops_jit_and_angles_from_outcomes_are_drawn():
    @plait.jit
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(angles):
        qml.for_loop(2)(lambda i: qml.RY(angles[i], i))()
        outcome = qml.measure(0)
        qml.RX(0.5 * outcome, 1)
        return qml.expval(outcome)

    assert [line.rstrip() for line in qml.draw(circuit)(np.array([1.0, 2.0])).splitlines()] == [
        "0: ──RY(1.00)──┤↗├─────┤",
        "1: ──RY(2.00)──║────RX─┤",
        "               ╚════╩══╡  <MCM>",
    ]


def test_an_empty_function_draws_nothing():
    assert qml.draw(lambda: None)() == ""


@pytest.mark.parametrize("level", ["top", "device"])
def test_specs_count_as_pennylane_does(level):
    def circuit(q):
        q.BasicEntanglerLayers(np.ones((2, 3)), range(3))
        return *templates(q), q.var(q.X(4))

    ours, theirs = (q.specs(node(q, circuit), level=level)() for q in (qml, pennylane))
    for name in ("num_gates", "gate_types", "gate_sizes", "depth", "num_allocs", "measurements"):
        assert ours["resources"][name] == getattr(theirs.resources, name)
    assert ours.device_name == theirs.device_name


def test_depth_follows_outcomes():
    assert qml.specs(node(qml, teleportation))().resources.depth == 5


@pytest.mark.parametrize(
    ("circuit", "labels"), [(gates, {"H", "RX", "T†", "a", "<Z@X>"}), (teleportation, {"M", "Z"})]
)
def test_figure_renders_with_every_label(circuit, labels):
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    figure, axes = qml.draw_mpl(node(qml, circuit))()
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert labels <= {text.get_text() for text in axes.texts}
    pyplot.close(figure)
