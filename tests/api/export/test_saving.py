"""The files of an export, its target, and what is refused."""

import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import cli
from plait.engine.export.targets import export_target
from tests.api.export import models


@pytest.fixture(scope="module")
def exported():
    return plait.export_c(models.step, models.state, models.reading)


def declarations(header):
    return re.findall(r"^    (.*?),? +/\* (.*) \*/$", header, re.MULTILINE)[1:]


def test_the_header_gives_names_shapes_and_dtypes(exported):
    assert declarations(exported.header("kalman")) == [
        ("const double *state_mean", "in: float64[4] state.mean"),
        ("const double *state_covariance", "in: float64[4, 4] state.covariance"),
        ("const double *reading", "in: float64[2] reading"),
        ("double *result_mean", "out: float64[4] result.mean"),
        ("double *result_covariance", "out: float64[4, 4] result.covariance"),
    ]


def test_equal_functions_give_equal_files(exported, tmp_path):
    first = exported.save(tmp_path / "new" / "folder" / "kalman")
    again = plait.export_c(models.step, models.state, models.reading)
    assert [path.name for path in first] == ["kalman.h", "libkalman.a"]
    contents = [path.read_bytes() for path in first]
    assert contents == [path.read_bytes() for path in again.save(first[0].with_suffix(""))]
    assert len(list(first[0].parent.iterdir())) == 2


@pytest.mark.parametrize(
    "name", ["my-filter", "2d", "f(); g", "größe", "", "_f", "a.h", "int", "class", "exp", "main"]
)
def test_a_name_that_c_cannot_have_is_refused(exported, tmp_path, name):
    with pytest.raises(plait.ArgumentError, match="Choose another path"):
        exported.save(f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())


def test_a_header_of_the_users_own_is_not_overwritten(exported, tmp_path):
    (own := tmp_path / "kalman.h").write_text("int mine;")
    with pytest.raises(plait.ArgumentError, match="plait did not write it"):
        exported.save(tmp_path / "kalman")
    assert (own.read_text(), list(tmp_path.iterdir())) == ("int mine;", [own])


@qml.qnode(qml.device("default.qubit", wires=1, seed=3), shots=10)
def seeded(angle):
    qml.RX(angle, 0)
    return qml.sample(wires=0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (models.noisy, r'(?s)calls back into Python.*models.py", line \d+.*debug.print'),
        (lambda x: plait.pure_callback(np.sin, x, x), r"(?s)pure_callback calls.*np.sin, x, x"),
        (lambda x: plait.scipy.linalg.schur(x * pnp.eye(3)), r"(?s)schur calls back.*pnp.eye"),
        (seeded, "Take a random key as an argument"),
    ],
)
def test_a_call_back_into_python_is_refused_with_its_line(function, message):
    with pytest.raises(plait.UnsupportedError, match=message):
        plait.export_c(function, np.float64(1))


def test_a_traced_value_cannot_be_captured():
    with pytest.raises(plait.ArgumentError, match="outside jit"):
        plait.jit(lambda y: plait.export_c(lambda x: x * y, 1.0))(2.0)


@pytest.mark.parametrize(
    ("target", "start", "index"),
    [
        ("aarch64-linux-gnu", b"\x7fELF", b"/ "),
        ("arm64-apple-macos", b"\xcf\xfa\xed\xfe\x0c", b"#1/20"),
        ("x86_64-pc-windows-msvc", b"\x64\x86", b"/ "),
    ],
)
def test_each_system_gets_its_own_formats(tmp_path, target, start, index):
    exported = plait.export_c(models.above, np.ones((2, 2)), 0, target=target)
    content = exported.save(tmp_path / "above")[1].read_bytes()
    assert content.startswith(b"!<arch>\n" + index)
    if "apple" in target:
        place = struct.unpack_from("<I", content, 96)[0] + 80
    else:
        place = struct.unpack_from(">I", content, 72)[0] + 60
    assert content[place:].startswith(start)
    assert not re.search(rb"pthread|Thread|mmap|Virtual", content)


def test_a_cpu_decides_the_vectors_and_none_means_any():
    def vectors(cpu):
        target = export_target("x86_64-linux-gnu", cpu)
        return target.vector_bytes, target.has_fma, target.converts_float16

    assert vectors(None) == vectors("sandybridge") == (16, False, False)
    assert vectors("x86-64-v3") == vectors("znver3") == (32, True, True)
    assert vectors("skylake-avx512") == (64, True, True)
    assert export_target(None, None).vector_bytes <= 32


@pytest.mark.parametrize(
    ("target", "cpu", "message"),
    [
        ("armv7-linux-gnueabihf", None, "Name x86_64 or aarch64"),
        ('x86_64-linux-gnu"\n', None, "cannot export for"),
        ("x86_64-linux-gnu", "pentium9", "knows no CPU 'pentium9'"),
        ("aarch64-linux-gnu", "skylake", "knows no CPU 'skylake'"),
    ],
)
def test_an_unknown_machine_is_refused(target, cpu, message):
    with pytest.raises(plait.ArgumentError, match=message):
        plait.export_c(pnp.sin, 1.0, target=target, cpu=cpu)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "filters.py").write_bytes(Path(models.__file__).read_bytes())
    yield lambda *words: cli.main(["export", *words])
    sys.modules.pop("filters", None)


@pytest.mark.parametrize(
    "words",
    [["filters:step"], ["./filters.py:step", "state", "f64[2]"], ["filters:step", "-o", "step"]],
)
def test_the_command_writes_what_python_does(command, exported, capsys, words):
    command(*words)
    assert Path("step.h").read_text() == exported.header("step")
    assert "libstep.a" in capsys.readouterr().out


def test_the_command_takes_trees_of_types_with_named_axes(command):
    Path("trees.py").write_text("def total(tree, k): return tree['a'][0].sum(1) + tree['b'] + k")
    command("trees:total", "{'a': (f32[n, 3],), 'b': float32[n]}", "i8[]", "-o", "out/total")
    assert [row[0] for row in declarations(Path("out/total.h").read_text())] == [
        "int64_t n",
        "const float *tree_a_0",
        "const float *tree_b",
        "int8_t k",
        "float *result",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["filters"], "module:function"),
        (["absent:step"], "no module 'absent'"),
        (["filters:absent"], "has no 'absent'"),
        (["filters:MOVE"], "not a function"),
        (["filters:square_root"], "nothing gives the type of a"),
        (["filters:square_root", "f64[-1]"], "describes no argument"),
        (["filters:square_root", "exit(3)"], "describes no argument"),
        (["filters:square_root", "double"], "has no 'double'.*such as f64"),
        (["filters:square_root", "f64", "f64"], "do not fit"),
        (["filters:noisy", "f64"], r'calls back.*filters.py", line \d+'),
    ],
)
def test_the_command_says_what_is_wrong(command, words, message):
    with pytest.raises(SystemExit, match=f"(?s)^plait: .*{message}"):
        command(*words)
