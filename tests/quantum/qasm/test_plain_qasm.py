"""The short ways for plain lines give the results and the errors of the full parser."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait.quantum as qml
from plait.quantum._qasm.library import DELAY, GATES
from plait.quantum._qasm.plain import PlainProgram

pytest.importorskip("openqasm3")
from plait.quantum._qasm import parsing

ANGLES = "0.3 -1.5e-2 pi/2 -3*pi/4 pi*-0.25 .5 2. 1e1 7 -0 1/3 007 9999999*9999999*3 1/-2/pi"
ODD_LINES = """
    rx(1/0) q[0];|rx(1e999) q[0];|rx(pi pi) q[0];|rx(2**2) q[0];|rx(--1) q[0];|rx() q[0];|h() q[0];
    rx(1,) q[0];|h q[0],;|h q[5];|h q[-1];|h z;|h c;|cx q[0],q[0];|cx q,r;|cx q,q[1];|foo q[0];|h;
    h q[0]|h q[0];;|hq[0];|h q [ 1 ] ;|h(1) q[0];|rx q[0];|cx q[0];|h q[0]; h q[1];|h\fq[0];
    measure q -> c;|measure q[0] -> c;|measure q -> q;|measure r[0] -> d;|c = measure r;|reset q,r;
    barrier;|barrier q,q[0];|barrier(1) q;|reset(1) q;|qreg q[1];|qreg pi[1];|qreg in[1];|qreg s[0];
    qubit[2] s;|bit[2] e;|qubits[2] s;|qregs[2];|float pi = 3;|delay(1) q[0];|gphase(1) q[0];|end;
    if (c == 1)|if (c == 1) {|else|}|/*|*/|// */|h q[0]; // */|ctrl @|@note|OPENQASM 2.0;|h é;
    include "a.inc";|gate h a { x a; }|gate g a {|opaque g a;|g q[0];|h $0;|h end;|rx(tau) q[0];
"""


def plain_line(rng):
    name = rng.choice([name for name in GATES if name not in ("gphase", DELAY)])
    angles = ", ".join(rng.choice(ANGLES.split(), GATES[name].angles))
    qubits = rng.permutation(["q[0]", "q[1]", "q[2]", "r[0]", "r[1]"])[: GATES[name].wires]
    others = ["h q;", "cx r, q[0];", "barrier q, r[1];", "reset r;", "measure q[1] -> c[0];", ""]
    gate = f"{name}{f'({angles})' * bool(angles)} {','.join(qubits)};{rng.choice(['', ' // a;'])}"
    return gate if rng.random() < 0.85 else rng.choice(others)


def program(seed, *odd_lines):
    rng = np.random.default_rng(seed)
    lines = [plain_line(rng) for _ in range(9)]
    for line in odd_lines:
        lines.insert(rng.integers(len(lines) + 1), line)
    header = ["OPENQASM 2.0;", "OPENQASM 3;", ""][seed % 3]
    registers = 'include "qelib1.inc";\nqreg q[3];\nqreg r[2];\ncreg c[2];\ncreg d[1];'
    return "\n".join([header, registers, *lines, "measure r -> c;"])


def outcome(text):
    try:
        whole, without_ending = qml.from_qasm3(text), qml.from_qasm(text, [])
        variables = []
        scripts = qml.recorded(lambda: variables.append(whole())), qml.recorded(without_ending)
    except qml.QasmError as error:
        return error.line, str(error).partition("  File")[0]
    return repr([script.operations for script in scripts]), repr(variables)


def assert_like_the_full_parser(text, monkeypatch):
    found = outcome(text)
    with monkeypatch.context() as patch:
        patch.setattr(PlainProgram, "read", lambda *_: None)
        patch.setattr(parsing, "_plain_stretches", lambda _: ())
        assert found == outcome(text), text


def test_plain_files(monkeypatch):
    for seed in range(24):
        assert PlainProgram.read(program(seed), lambda *_: 0) is not None
        assert_like_the_full_parser(program(seed), monkeypatch)


def test_files_with_odd_lines(monkeypatch):
    lines = [line for row in ODD_LINES.strip().split("\n") for line in row.strip().split("|")]
    pairs = [("/*", "*/"), ("if (c == 1) {", "}"), ("if (c == 1)", "else"), ("gate g a {", "}")]
    for seed, odd in enumerate([*zip(lines), *pairs * 4]):
        assert_like_the_full_parser(program(seed, *odd), monkeypatch)


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "data").glob("*_2.qasm")))
def test_files_of_qiskit_and_cirq(path, monkeypatch):
    assert_like_the_full_parser(path.read_text(), monkeypatch)


def test_the_parser_skips_the_plain_lines_of_any_file(monkeypatch):
    sizes, tokens = [], parsing._tokens
    monkeypatch.setattr(parsing, "_tokens", lambda *a: sizes.append(len(x := tokens(*a))) or x)
    for count in (10, 100):
        read = qml.from_qasm("gate g a { h a; }\nqreg q[2];\n" + "g q[0];\nrx(0.5) q;\n" * count)
        assert len(qml.recorded(read).operations) == 3 * count
    assert sizes[0] == sizes[1]


def test_a_plain_file_does_not_load_the_parser():
    script = (
        "import sys, plait.quantum as qml\n"
        "qml.recorded(qml.from_qasm('OPENQASM 2.0; qreg q[1]; creg c[1]; h q; measure q -> c;'))\n"
        "assert 'openqasm3' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
