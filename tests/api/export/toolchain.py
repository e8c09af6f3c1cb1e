"""Building C programs against exported functions, and running them."""

import os
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
PROLOGUE = """
#include <stdio.h>
#include <stdlib.h>

static inline void show(const double *values, long long count) {
    for (long long k = 0; k < count; k++) printf("%.17g ", values[k]);
    puts("");
}
"""


def missing(what):
    """CI installs every tool, so there a test may not be skipped."""
    (pytest.fail if os.environ.get("PLAIT_TESTS_NEED_TOOLS") else pytest.skip)(f"needs {what}")


def tool(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def output_of(*command):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def build(folder, exports, main, compiler=None, options=("-std=c99",)):
    """A program whose `main` has this body, and which links each export under its name."""
    compiler = compiler or tool("cc")
    files = [exported.save(folder / name) for name, exported in exports.items()]
    includes = "".join(f'#include "{header.name}"\n' for header, _ in files)
    source, program = folder / "main.c", folder / "main.exe"
    source.write_text(f"{PROLOGUE}{includes}int main(void) {{{main}\nreturn 0; }}\n")
    flags = [flag for exported in exports.values() for flag in exported.link_flags]
    libraries = [f"-l{name}" for name in exports]
    output_of(compiler, *options, *STRICT, source, "-o", program, f"-L{folder}", *libraries, *flags)
    return program


def numbers(output):
    return [np.array(line.split(), float) for line in output.splitlines()]
