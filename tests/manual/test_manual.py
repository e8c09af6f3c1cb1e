"""The code of the README, of the manual and of the examples runs, and asserts what it shows."""

import re
import runpy
import shutil
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL_PACKAGES = """
    blackjax diffrax distributed equinox flax jax numpyro optax pennylane pymc pytensor
"""
SMALL_VERSIONS = {"wave_inversion.py": ["--points", "100"]}


def code_of(page):
    """The page's Python, at the line numbers that it has there."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def require_imports(code):
    optional_imports(code)


def optional_imports(code):
    """The optional packages that `code` needs. The test is skipped if one is missing."""
    imported = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    imported |= {"jax"} if "plait.interop" in code else set()
    packages = sorted(imported.intersection(OPTIONAL_PACKAGES.split()))
    for package in packages:
        if find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    return packages


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    require_imports(code := code_of(page))
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    exec(compile(code, page, "exec"), vars(script))


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    require_imports(example.read_text(encoding="utf-8"))
    if example.with_suffix(".c").exists() and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(example), *SMALL_VERSIONS.get(example.name, ())])
    if "jax" in optional_imports(example.read_text(encoding="utf-8")):
        command = [sys.executable, "-m", "plait", "run", "--report", str(example)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
        assert done.returncode == 0, done.stderr
        assert "left to XLA: 0" in done.stderr
    else:
        runpy.run_path(str(example), run_name="__main__")
    assert (tmp_path / f"{example.stem}.png").stat().st_size > 10_000
