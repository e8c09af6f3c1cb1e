"""OpenQASM's classical types, operators and jumps, with known and with traced values."""

import numpy as np
import pytest
from numpy import pi
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml

pytest.importorskip("openqasm3")

INPUTS = {
    "int[8] m": -7,
    "int two": 2,
    "uint[2] u": 3,
    "uint[6] w": 0b100101,
    "bit b": 1,
    "bool yes": True,
    "bit[4] r": [1, 1, 0, 1],
    "angle[4] a": 7 * pi / 8,
    "angle[4] c": 5 * pi / 4,
    "angle free": -1.0,
    "float f": -2.5,
}
EXPRESSIONS = {
    "7 / two * 2": 6,
    "m / two": -3,
    "m % two": -1,
    "7 % -two": 1,
    "mod(m, 4)": -3,
    "f % 2": -0.5,
    "m / 2.0": -3.5,
    "(2**53 + 3) / two - 2**52": 1,
    "two ** u": 8,
    "two ** -1": 0.5,
    "u + 1": 4,
    "-u": -3,
    "uint[2](u + 1)": 0,
    "int[2](u)": -1,
    "uint[8](m)": 249,
    "int(f)": -2,
    "floor(f) / 2": -1.5,
    "~u": 0,
    "~w": 0b011010,
    "~m": 6,
    "~b": 0,
    "~yes": 0,
    "~r": 0b0100,
    "~r[2]": 1,
    "~(r[0] ^ 1)": 1,
    "~(w & 1)": 0b111110,
    "!u": 0,
    "u | 8": 11,
    "u << 1": 2,
    "r << two": 0b1100,
    "r >> 1": 0b0101,
    "b << 3": 8,
    "m >> 1": -4,
    "1 << u": 8,
    "yes + yes": 2,
    "popcount(w) + 10 * popcount(r)": 33,
    "rotl(w, 3)": 44,
    "rotr(r, two)": 0b1110,
    "rotl(r, -1)": 0b1101,
    "w[2]": 1,
    "m[-1]": 1,
    "w[0:2:4]": 0b011,
    "int[4](r)": -5,
    "int(r)": 11,
    "bool(r[2:2])": 0,
    "a + a + a": 5 * pi / 8,
    "a - c": 13 * pi / 8,
    "-a": 9 * pi / 8,
    "a / two": 3 * pi / 8,
    "two * c": pi / 2,
    "c / a": 1,
    "a << 2": 3 * pi / 2,
    "a[3] + 2 * c[3]": 2,
    "bit[4](c)": 0b1010,
    "angle[4](r)": 11 * pi / 8,
    "angle[2](c)": pi,
    "angle[2](f)": pi,
    "c == -3 * pi / 4": 1,
    "2 * c < c": 1,
    "free": 2 * pi - 1,
    "float[32](f / 25)": float(np.float32(-0.1)),
    "two == 2 || 1 / (two - 2) > 0": 1,
    "two != 2 && 1 / (two - 2) > 0": 0,
}
ASSIGNMENTS = {
    "uint[2] x = u; x += 2;": 1,
    "int[8] x = m; x /= 2;": -3,
    "int[8] x = m; x[7] = 0;": 121,
    'uint[6] x = w; x[0:1] = "10";': 0b100110,
    "bit[4] x = r; x[{2, 0}] = u - 2;": 0b1110,
    "angle[4] x = a; x *= 3;": 5 * pi / 8,
    "float x = 1 / two;": 0,
    "int x = 0; for int i in [0:5] { if (i == two) continue; if (i > u) break; x += i + 1; }": 7,
    "int x = 0; while (true) { x += 1; if (x < two) continue; if (x > u) break; x *= 1; }": 4,
    "int x = 0; for int i in [0:2] { for int j in [0:2] { if (j == two) break; x += 1; } }": 6,
    "int x = first_above(u);": 4,
    "int x = first_above(9 * u);": -1,
    "int x = 0; if (!yes) { count(); } x = calls;": 0,
}
SUBROUTINES = """int calls = 0;
def count() { calls += 1; }
def first_above(int n) -> int { for int i in [0:5] { if (i > n) return i; } return -1; }"""


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["known", "traced"])
def test_operators_and_statements(wrap):
    cases = {f"float x = {text};": value for text, value in EXPRESSIONS.items()} | ASSIGNMENTS
    lines = [f"input {declaration};" for declaration in INPUTS] + [SUBROUTINES]
    lines += [f"output float y{k}; {{ {case} y{k} = x; }}" for k, case in enumerate(cases)]
    program = qml.from_qasm3("\n".join(lines))

    @qml.qnode(qml.device("default.qubit", 1))
    def results(inputs):
        return [qml.expval(plait.numpy.asarray(x)) for x in program(**inputs).values()]

    found = wrap(results)({declaration.split()[1]: x for declaration, x in INPUTS.items()})
    assert dict(zip(cases, map(float, found), strict=True)) == pytest.approx(cases, abs=1e-12)


def angle_of(text):
    (gate,) = qml.recorded(qml.from_qasm(text)).operations
    return float(gate.data[0])


@pytest.mark.parametrize(
    ("argument", "angle"),
    [
        ("-3/4*pi", -0.75 * pi),
        ("n/4", 0.75),
        ("-n/2 + sin(0/n)", -1.5),
        ("half(1/2)", 0.25),
        ("int(7/2*2)", 6),
        ("r[n/2]", 1),
        ("n/2 << 1", 2),
        ("a/4", pi / 8),
    ],
)
def test_division_in_the_argument_of_a_gate_is_real(argument, angle):
    start = 'qubit q; uint n = 3; bit[2] r = "10"; angle[2] a = pi/2;'
    text = f"{start} def half(float x) -> float {{ return x / 2; }} rx({argument}) q;"
    assert angle_of(text) == pytest.approx(angle)


def test_a_program_without_a_header_is_of_the_version_that_it_looks_like():
    assert angle_of("qreg in[1]; rx(2^3 * 3/4) in;") == 6
    assert angle_of("qreg q[1]; int k = 2^3; rx(k) q;") == 1
    assert angle_of("qreg q[1]; creg c[2]; rx(2) q; if (c[0] ^ c[1]) x q;") == 2


def run(text, measurement, **inputs):
    node = qml.QNode(qml.from_qasm(text, measurement), qml.device("default.qubit"))
    return node(**inputs)


def test_a_delay_of_version_2_keeps_a_measurement_final():
    text = "OPENQASM 2.0; opaque delay(t) a; qreg q[1]; creg c[1]; h q; measure q -> c; delay(9) q;"
    assert_allclose(run(text, qml.expval(qml.X(0))), 1)


@pytest.mark.parametrize("type", ["angle", "angle[20]", "angle[64]", "float[32]"])
def test_a_rounded_input_is_differentiable(type):
    def height(x):
        return run(f"input {type} x; qubit q; ry(x) q;", qml.expval(qml.Z(0)), x=x)

    assert_allclose(plait.value_and_grad(height)(-0.3), [np.cos(0.3), np.sin(0.3)], atol=1e-5)


def test_a_measurement_in_the_condition_of_a_loop_happens_once_a_step():
    text = """qubit[2] q; def toss(qubit a) -> bit { reset a; h a; return measure a; }
        while (toss(q[0])) { x q[1]; }"""
    assert_allclose(run(text, qml.expval(qml.Z(1))), 1 / 3)


@pytest.mark.parametrize("gate", ["p(x)", "rx(2 * x)", "ctrl @ gphase(x)"])
@pytest.mark.parametrize("angle", [1.5 * pi, -pi])
def test_a_fractional_power_is_the_principal_one(gate, angle):
    start = "input float x; qubit q; h q; t q;"
    padded = f"gate g(x) a {{ {gate} a; id a; }} {start} pow(0.3) @ g(x) q;"
    direct = plait.jit(lambda x: run(f"{start} pow(0.3) @ {gate} q;", qml.state(), x=x))
    assert_allclose(direct(angle), run(padded, qml.state(), x=angle), atol=1e-12)


def test_a_fault_at_run_time_names_its_line():
    with pytest.raises(qml.QasmError, match="line 2: division by zero"):
        run("qubit q; h q; bit c = measure q;\nint k = 1 / c; rx(k) q;", qml.probs())
