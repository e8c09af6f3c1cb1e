"""Reading OpenQASM."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm, sqrtm

import plait
import plait.quantum as qml

pytest.importorskip("openqasm3")
DATA = Path(__file__).parent / "data"
STATES = json.loads((DATA / "states.json").read_text())


@pytest.fixture
def default_recursion_limit():
    """Importing PyTensor raises the limit, and deep nesting then simply loads."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)


def run(source, measurement=None, wires=None, **inputs):
    circuit = qml.from_qasm(source, measurement or qml.state())
    return np.asarray(qml.QNode(circuit, qml.device("default.qubit", wires))(**inputs))


def listed(text, **inputs):
    return list(map(repr, qml.recorded(qml.from_qasm(text), **inputs).operations))


@pytest.mark.parametrize("name", STATES)
def test_files_of_qiskit_and_cirq_give_their_states(name):
    expected, found = np.array(STATES[name]) @ [1, 1j], run(DATA / name)
    phase = np.vdot(expected, found)  # Neither library writes the global phase.
    assert_allclose(found, phase / abs(phase) * expected, atol=1e-8)  # Cirq rounds to 10 digits.


def test_a_dynamic_file_of_qiskit_is_differentiable_by_its_input():
    teleport = qml.from_qasm3(DATA / "qiskit_dynamic_3.qasm")

    @qml.qnode(qml.device("default.qubit"))
    def circuit(angle):
        bits = teleport(θ=angle)["m"]
        return qml.expval(qml.Z("q[2]") + qml.Z("q[1]")), qml.expval(bits[0])

    (value, last_bit), slope = plait.jit(plait.value_and_grad(circuit, has_aux=True))(0.4)
    assert_allclose([value, slope, last_bit], [np.cos(0.8) + 1, -2 * np.sin(0.8), 0], atol=1e-9)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\xa0\r").encode("utf-8-sig"),
        lambda text: "/* é\n; */" + text.replace(";\n", " ;\t// opaque x; ^\n").rstrip(),
    ],
)
def test_the_way_that_a_file_is_saved_changes_nothing(saved):
    text = (DATA / "cirq_gates_2.qasm").read_text()
    assert listed(saved(text)) == listed(text)


def test_version_2_has_its_own_operators_and_names():
    text = """OPENQASM 2.0; qreg input[2]; opaque magic(x) a, b;
        gate turn(angle) in { rx(-angle^2 * 3 + 1/2 + ln(exp(1))) in; }
        turn(2) input;"""
    assert listed(text) == ["RX(-10.5, wires=[0])", "RX(-10.5, wires=[1])"]


def test_conditions_read_registers_from_their_lowest_bit():
    text = """OPENQASM 2.0; qreg q[2]; qreg r[2]; creg c[2];
        x q[1]; measure q -> c; if(c==2) x r[0]; if(c==1) x r[1];"""
    assert_allclose(run(text, qml.probs(), 4), np.eye(16)[0b0110])


def test_only_final_measurements_are_left_out():
    text = "qubit[3] q; bit[3] c; h q; c = measure q; barrier q; h q[0]; if (c[0]) {}"
    assert_allclose(run(text, qml.expval(qml.X(1))), 0, atol=1e-14)
    text = "qubit[3] q; bit[3] c; h q; c = measure q; barrier q; h q[0];"
    assert_allclose(run(text, qml.expval(2 * qml.Z(0) + qml.X(1))), 1)
    assert sum("MidMeasure" in line for line in listed(text)) == 3


def test_modifiers_apply_to_defined_gates():
    text = """qubit[3] q; gate g(x) a { rx(x) a; s a; gphase(0.2); }
        negctrl @ inv @ g(0.3) q[0], q[2]; ctrl(2) @ pow(3) @ g(0.4) q[2], q[0], q[1];
        pow(0.5) @ g(0.5) q[1]; pow(1/2) @ z q[0];"""

    def g(x):
        return np.exp(0.2j) * np.diag([1, 1j]) @ expm(-0.5j * x * np.array([[0, 1], [1, 0]]))

    def expected():
        qml.ControlledQubitUnitary(g(0.3).conj().T, [0, 2], [0])
        qml.ControlledQubitUnitary(g(0.4) @ g(0.4) @ g(0.4), [2, 0, 1])
        qml.QubitUnitary(sqrtm(g(0.5)), 1), qml.S(0)

    found = qml.matrix(qml.from_qasm(text), range(3))()
    assert_allclose(found, qml.matrix(expected, range(3))(), atol=1e-12)


def test_relative_phase_toffolis_are_qiskits():
    (definition,) = [x for x in (DATA / "qiskit_gates_2.qasm").open() if "gate rcccx" in x]
    built_in, defined = (
        qml.matrix(
            qml.from_qasm(f"{definition} qreg q[4]; {name} q[0],q[1],q[2],q[3];"), range(4)
        )()
        for name in ("rc3x", "rcccx")
    )
    assert_allclose(built_in, defined, atol=1e-12)


def test_classical_statements():
    text = """const int n = 5; qubit[n] q; let ends = q[{0, -1}] ++ q[1:2:3]; uint[2] k = 3;
        def twice(float x, qubit a) -> float { rz(x) a; return 2 * x; }
        bit[3] c = "100"; k += 2;
        for int i in [n - 1:-1:0] { if (i == 3) continue; if (i < n / 2) break; x ends[i - 1]; }
        while (k < 3) { k += 1; ry(twice(k, $0) + int(c)) q[k]; }
        end; h q;"""
    expected = ["X(3)", "X(4)", "RZ(2.0, wires=[0])", "RY(8.0, wires=[2])"]
    assert listed(text) == [*expected, "RZ(3.0, wires=[0])", "RY(10.0, wires=[3])"]


def test_wires_can_be_renamed():
    text = "qubit a; qubit[1] b; cx a, b[0];"
    for circuit, arguments, wires in [
        (qml.from_qasm3(text), {}, ["a", "b[0]"]),
        (qml.from_qasm3(text, {"a": 3, "b[0]": "x"}), {}, [3, "x"]),
        (qml.from_qasm(text), {"wires": [7, 5]}, [7, 5]),
    ]:
        assert list(qml.recorded(circuit, **arguments).wires) == wires
    with pytest.raises(qml.WireError, match=r"lacks the qubit 'b\[0\]'"):
        qml.from_qasm3(text, {"a": 0})


def definitions(count, calls):
    lines = [f"gate g{k + 1} a {{ {f'g{k} a; ' * calls}}}" for k in range(count)]
    return " ".join(["gate g0 a { x a; }", *lines])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("foo q[0];", "gate foo is opaque, or has not been defined"),
        ("rx q[0];", "takes 1 parameters"),
        ("cx q[0];", "takes 2 qubits"),
        ("cx q[0], q[0];", "same qubit twice"),
        ("qubit[3] r; cx q, r;", "differ in size"),
        ("h q[2];", "outside a register of 2"),
        ("let r = q ++ q;", "cannot be joined"),
        ("h r;", "r has not been declared"),
        ("qubit q;", "declared twice"),
        ("bit[3] c; c = measure q;", "2 bits do not fit"),
        ("rx(1 / 0) q;", "division by zero"),
        ("rx(sqrt(-1)) q;", "sqrt is not defined"),
        ("rx(1e999) q;", "finite"),
        ("h q", "lacks a semicolon"),
        ("h q[0]];", "']' is out of place"),
        ("h q?", "character '\\?'"),
        ("qreg r[0];", "must be positive"),
        ('include "mine.inc";', "paste in mine.inc"),
        ("extern f(int) -> int;", "extern is not supported"),
        ("defcal x $0 { }", "defcal is not supported"),
        ("#pragma braket noise bit_flip(0.1) q[0]", "pragma is not supported"),
        ("array[int, 2] a;", "an array is not supported"),
        ("bit c = measure q[0]; h q[c];", "cannot depend on a measurement"),
        ("bit c = measure q[0]; if (c) end;", "end is not supported where"),
        ("gate g a { g a; }", "recursive"),
        ("gate f a { g a; } gate g a { f a; }", "has not been defined"),
        ("def f(int n) { f(n); }", "recursive"),
        (definitions(60, 1), "nested more than"),
        (definitions(40, 2), "more than 1,000,000 steps"),
        ("qubit[10000000000] r;", "10,000,000,000 qubits is refused"),
        ("creg c[10000000000];", "bits is refused"),
        ("for int i in [0:2**62] { x q; }", "more than 1,000,000 steps"),
        ("for int i in [0:9999] for int j in [0:9999] x q;", "more than 1,000,000 steps"),
        ("pow(1e12) @ x q;", "more than 1,000,000 steps"),
        ("while (true) { }", "have not ended"),
        ("rx(9**9**9**9) q;", "range error"),
        (f"rx({'(' * 500}1{')' * 500}) q;", "nested more than"),
        (f"{'if (true) ' * 1000}x q;", "nested too deeply"),
        (f"rx({'1+' * 2000}1) q;", "nested too deeply"),
        (f"rx({'1' * 5000}) q;", "too long"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.usefixtures("default_recursion_limit")
def test_a_fault_is_named_with_its_line(statement, cause, capsys):
    with pytest.raises(qml.QasmError, match=f"line 4: .*{cause}") as raised:
        qml.from_qasm(f"OPENQASM 3;\r\n// Two qubits\r\nqubit[2] q;\r\n{statement}\r\nx q;")
    assert raised.value.line == 4
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("// nothing", "empty"),
        ("OPENQASM 4.0;", "versions 2 and 3"),
        ("circuit.qasm", "pathlib.Path"),
        ("qubit q;".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_no_program_is_refused(source, cause):
    with pytest.raises(ValueError, match=cause):
        qml.from_qasm(source)


def test_powers_inside_definitions_multiply():
    with pytest.raises(qml.QasmError, match="more than 1,000,000 steps"):
        listed("gate f a { pow(9999) @ x a; } gate g a { pow(9999) @ f a; } qubit q; g q;")


def test_inputs_must_be_given():
    with pytest.raises(ValueError, match=r"has the inputs \['x'\]"):
        listed("input float x; qubit q; rx(x) q;")


def test_a_missing_parser_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"plait\[qasm\]"):
        qml.from_qasm("qubit q;")
