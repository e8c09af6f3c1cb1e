"""Every template of PennyLane's gives the state of `default.qubit`: on `plait.qubit`, and
inside a plait QNode."""

import pytest
from numpy.testing import assert_allclose

import plait.quantum

qml = pytest.importorskip("pennylane")
from tests.pennylane_plugin.pennylane_templates import TEMPLATES  # noqa: E402

WIRES = [*range(9), "control"]


def stir():
    """The wires from 4 on stay in `|0>`, as work wires must."""
    for wire in (0, 1, 2, 3, "control"):
        qml.Rot(0.3, 1.1 + WIRES.index(wire) / 7, 0.5, wire)
    qml.CNOT([0, 3])


PLACES = {
    "alone": lambda make: make(),
    "adjoint": lambda make: (stir(), qml.adjoint(make())),
    "ctrl": lambda make: (stir(), qml.ctrl(make(), "control")),
    "in the middle": lambda make: (stir(), make(), stir()),
}


def test_the_list_is_whole():
    templates = {
        kind.__name__
        for kind in vars(qml.templates).values()
        if isinstance(kind, type) and issubclass(kind, qml.operation.Operator)
    }
    optical = {"CVNeuralNetLayers", "DisplacementEmbedding", "Interferometer", "SqueezingEmbedding"}
    assert templates - TEMPLATES.keys() == {
        *optical,
        "QutritBasisStatePreparation",
        "SubroutineOp",
    }


def state_of(library, device, place, name):
    def circuit():
        PLACES[place](TEMPLATES[name])
        return library.state()

    return library.QNode(circuit, library.device(device, wires=WIRES))()


@pytest.mark.parametrize("name", TEMPLATES)
def test_template(name):
    # PennyLane decomposes this one only by its graph, and fails to invert or control it.
    needs_graph = name == "SumOfSlatersPrep"
    with qml.decomposition.toggle_graph_ctx(needs_graph):
        for place in ("alone", "in the middle") if needs_graph else PLACES:
            expected = state_of(qml, "default.qubit", place, name)
            found = state_of(qml, "plait.qubit", place, name)
            assert_allclose(found, expected, atol=1e-7, err_msg=place)
            if not needs_graph:
                found = state_of(plait.quantum, "default.qubit", place, name)
                assert_allclose(found, expected, atol=1e-7, err_msg=f"{place}, in plait")
