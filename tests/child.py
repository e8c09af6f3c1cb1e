"""Running a function of a test module in a process of its own, under caps on time and memory."""

import functools
import inspect
import os
import subprocess
import sys

import pytest

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
only_on_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")

_LAUNCH = """
import runpy, sys
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (12 << 30, 12 << 30))
sys.path.insert(0, {root!r})
runpy.run_path({file!r})[{name!r}].__wrapped__(**{arguments!r})
"""


def run_python(code, seconds=240, **environment):
    """The standard output of `code`, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def in_child(test=None, **environment):
    """Decorates a test whose parameters, if any, are literals."""
    if test is None:
        return functools.partial(in_child, **environment)

    @functools.wraps(test)
    def launch(**arguments):
        place = {"root": os.path.dirname(os.path.dirname(__file__)), "file": inspect.getfile(test)}
        code = _LAUNCH.format(name=test.__name__, arguments=arguments, **place)
        run_python(code, **environment)

    return launch
