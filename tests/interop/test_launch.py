"""`plait run`."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
os.environ["JAX_ENABLE_X64"] = "1"
import jax
from beside import STEPS
total = jax.lax.fori_loop(0, STEPS, lambda i, x: x + i, 0.0)
print(__name__, sys.argv[1:], total, total.dtype)
"""


def run(folder, *arguments):
    command = [sys.executable, "-m", "plait", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("target", [["fit.py"], ["-m", "fit"]])
def test_a_program_runs_as_under_python_with_its_own_settings(tmp_path, target):
    (tmp_path / "fit.py").write_text(SCRIPT, "utf-8-sig")
    (tmp_path / "beside.py").write_text("STEPS = 4")
    done = run(tmp_path, "--report", *target, "--report", "-m", "2")
    assert done.stdout == "__main__ ['--report', '-m', '2'] 6.0 float64\n"
    assert "jit(scan)" in done.stderr


def test_a_script_is_the_main_module_until_python_exits(tmp_path):
    (tmp_path / "late.py").write_text(
        "import atexit, os, pickle\n"
        "class Result: size: int\n"
        "atexit.register(lambda: print(bool(pickle.dumps(Result())), os.path.isabs(__file__)))\n"
        "print(Result.__annotations__['size'] is int)\n"
    )
    assert run(tmp_path, "late.py").stdout.split() == ["True"] * 3


def test_errors_and_exit_codes_are_the_programs(tmp_path):
    (tmp_path / "fails.py").write_text("open('missing')")
    (tmp_path / "exits.py").write_text("raise SystemExit(3)")
    failed = run(tmp_path, "fails.py")
    assert (failed.returncode, failed.stderr.count("File ")) == (1, 1)
    assert run(tmp_path, "exits.py").returncode == 3


@pytest.mark.parametrize("arguments", [[], ["missing.py"], ["-m", "no_such_module"]])
def test_a_missing_program_is_explained(arguments, tmp_path):
    failed = run(tmp_path, *arguments)
    assert (failed.returncode, "module" in failed.stderr) == (1, True)
    assert "Traceback" not in failed.stderr
