"""Write docs/jax-names.md: which of JAX's public names plait has, module by module.

Run it with JAX installed: `python scripts/jax_coverage.py`. With `--check` it writes nothing, and
fails if the page is out of date.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import textwrap
import types
import warnings
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "jax-names.md"
MODULES = [
    "",
    "numpy",
    "numpy.fft",
    "numpy.linalg",
    "lax",
    "lax.linalg",
    "nn",
    "nn.initializers",
    "random",
    "image",
    "ops",
    "debug",
    "tree",
    "tree_util",
    "flatten_util",
    "test_util",
    "scipy.fft",
    "scipy.integrate",
    "scipy.interpolate",
    "scipy.linalg",
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.signal",
    "scipy.sparse.linalg",
    "scipy.special",
    "scipy.stats",
]
INTRODUCTION = """\
# JAX's names in plait

This page compares plait with JAX {version}; `python scripts/jax_coverage.py` writes it. A public
name is one that `dir()` lists and that has no leading underscore. Deprecated names, JAX's primitive
objects (`*_p`) and submodules do not count, except for the distributions of `scipy.stats`.
Using a missing name raises an `AttributeError` that says plait lacks it.
"""


def qualified(package: str, module: str) -> str:
    return f"{package}.{module}".rstrip(".")


def public_names(module: str) -> list[str]:
    namespace = importlib.import_module(qualified("jax", module))

    def counts(name: str) -> bool:
        with warnings.catch_warnings(record=True) as deprecations:
            warnings.simplefilter("always")
            value = getattr(namespace, name)
        is_submodule = isinstance(value, types.ModuleType) and module != "scipy.stats"
        return not (deprecations or is_submodule or name.endswith("_p"))

    return [name for name in dir(namespace) if not name.startswith("_") and counts(name)]


def missing_names(module: str, names: list[str]) -> list[str]:
    ours = qualified("plait", module)
    try:
        namespace = importlib.import_module(ours)
    except ModuleNotFoundError as error:
        if not ours.startswith(str(error.name)):
            raise
        return names
    return [name for name in names if not hasattr(namespace, name)]


def page() -> str:
    version = importlib.import_module("jax").__version__
    table = ["| module | JAX has | plait has | share |", "|---|--:|--:|--:|"]
    sections = []
    for module in MODULES:
        names = public_names(module)
        missing, title = missing_names(module, names), f"`{qualified('jax', module)}`"
        present = len(names) - len(missing)
        table.append(f"| {title} | {len(names)} | {present} | {100 * present // len(names)}% |")
        if missing:
            listed = textwrap.fill(", ".join(f"`{name}`" for name in missing), 100)
            sections.append(f"### {title}\n\n{listed}\n")
    introduction = INTRODUCTION.format(version=version)
    return "\n".join([introduction, *table, "", "## Missing names", "", *sections])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit(f"{PAGE.name} is out of date: run scripts/jax_coverage.py.")


if __name__ == "__main__":
    main()
