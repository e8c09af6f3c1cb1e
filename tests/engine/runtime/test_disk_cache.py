import ctypes
import os
import signal
import stat

import numpy as np
import pytest

import plait
from plait.engine.compiler import pipeline
from plait.engine.cpu import llvm
from plait.engine.runtime import disk_cache, linking
from plait.engine.runtime.python import entry
from tests.child import in_child, only_on_posix, run_python


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """The texts that LLVM is given, with an empty cache."""
    for part in (*linking.PARTS, entry.PART):
        linking.address(part.exports[0], part)
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    texts, original = [], llvm.machine_code
    monkeypatch.setattr(
        llvm, "machine_code", lambda *a, **k: texts.append(a[0]) or original(*a, **k)
    )
    return texts


def pick(index=1):
    return plait.jit(lambda x, i: x[i] * 2)(np.arange(30.0), index)


def test_cached_code_is_reused_and_still_names_its_errors(compilations, monkeypatch):
    assert pick() == pick() == 2
    monkeypatch.setattr(pipeline, "lower", None)  # The error needs no second generation.
    with pytest.raises(IndexError, match=r"(?s)index 30 .*x\[i\] \* 2"):
        pick(30)
    with pytest.raises(IndexError, match=r"(?s)index 31 .*other\[k\] \* 2"):
        plait.jit(lambda other, k: other[k] * 2)(np.arange(30.0), 31)
    assert len(compilations) == 1


@in_child()
def test_the_runtime_is_compiled_as_far_as_it_is_needed():
    assert plait.jit(lambda x: x + 1)(1.0) == 2
    assert set(linking._addresses) == {"plait_enter"}
    assert plait.jit(lambda x: x + 1)(np.zeros(10**6)).sum() == 10**6
    assert {"plait_run_tasks", "plait_poll", "plait_reserve"} < set(linking._addresses)


def test_cached_code_calls_the_right_callback(compilations):
    for function in (np.sin, np.cos):
        assert plait.jit(lambda x, f=function: plait.pure_callback(f, x, x))(0.0) == function(0.0)
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:-9] + bytes(9 * [7])]
)
def test_a_damaged_entry_is_a_miss(compilations, damage):
    pick()
    ((path, _),) = disk_cache.entries()
    path.write_bytes(damage(path.read_bytes()))
    assert pick() == pick() == 2
    assert len(compilations) == 2


def let_everyone_write(folder):
    if os.name != "nt":
        return folder.chmod(0o777)
    rights, security = ctypes.c_void_p(), ctypes.windll.advapi32
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:(A;;FA;;;WD)", 1, ctypes.byref(rights), None)
    assert security.SetFileSecurityW(str(folder), 4, rights)


def test_the_folder_is_private_and_is_not_used_otherwise(compilations):
    pick()
    folder = disk_cache.entries()[0][0].parent
    assert os.name == "nt" or stat.S_IMODE(folder.stat().st_mode) == 0o700
    let_everyone_write(folder)
    assert pick() == 2
    assert len(compilations) == 2


def test_an_entry_that_another_process_is_reading_can_be_written_and_cleared(compilations):
    disk_cache.write("key", b"code")
    with disk_cache.entries()[0][0].open("rb"):
        disk_cache.write("key", b"code")
        assert disk_cache.read("key") == b"code"
        assert len(disk_cache.entries()) == 1
        disk_cache.shrink(0)
    disk_cache.shrink(0)
    assert not disk_cache.entries()


def test_a_folder_that_cannot_be_made_costs_only_time(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert pick() == pick() == 2
    assert len(compilations) == 2


@only_on_posix
@in_child
def test_a_full_disk_costs_only_time():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    assert plait.jit(lambda x: x + os.getpid())(0) == os.getpid()
    assert not any(status.st_size == 100 for _, status in disk_cache.entries())


def test_the_least_recently_used_entries_go_first(compilations):
    for age, key in enumerate("cba"):
        disk_cache.write(key, bytes(1000))
        os.utime(disk_cache.entries()[0][0], (age, age))
    disk_cache.read("c")
    assert disk_cache.shrink(2500) == 1
    assert [disk_cache.read(key) is not None for key in "abc"] == [True, False, True]


def test_another_process_finds_the_entries(tmp_path):
    code = """
import sys, plait
from plait.engine.cpu import llvm
if {warm}:
    llvm.machine_code = None
print(plait.jit(plait.grad(lambda x: plait.lax.fori_loop(0, 9, lambda i, y: y * x, 1.0)))(2.0))
"""
    for warm in (False, True):
        assert run_python(code.format(warm=warm), PLAIT_CACHE_DIR=str(tmp_path)) == "2304.0\n"


def test_another_process_does_not_generate_the_simulator_again(tmp_path):
    code = """
import plait, plait.quantum as qml
from plait.engine.kernel.functions import Routine
if {warm}:
    Routine.module = None

@qml.qnode(qml.device("default.qubit", wires=9))
def circuit(angle):
    for wire in range(9):
        qml.RX(angle, wire)
        qml.CNOT([wire, (wire + 1) % 9])
    return qml.expval(qml.Z(0))

print(plait.jit(plait.grad(circuit))(0.3))
"""
    cold, warm = (run_python(code.format(warm=w), PLAIT_CACHE_DIR=str(tmp_path)) for w in (0, 1))
    assert cold == warm
