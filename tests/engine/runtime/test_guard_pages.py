"""Generated programs, with a page that cannot be touched after each of their arrays."""

import runpy
from pathlib import Path

import pytest

from tests.child import in_child, run_python

PROGRAMS = Path(__file__).parents[1] / "compiler" / "test_array_programs.py"
# SIGBUS or SIGSEGV. On Windows, ctypes makes an exception of it.
BAD_ACCESS = r"exit status -1[01]|access violation"
READ_AFTER_RESULT = """
import ctypes, numpy as np, plait
x = np.asarray(plait.jit(lambda x: x + 1)(np.ones(25)))
print(np.frombuffer(ctypes.string_at(x.ctypes.data + 8 * {}, 8))[0])
"""


def test_the_guard_is_right_after_the_last_element():
    assert run_python(READ_AFTER_RESULT.format(24), PLAIT_GUARD_PAGES="1") == "2.0\n"
    with pytest.raises(AssertionError, match=BAD_ACCESS):
        run_python(READ_AFTER_RESULT.format(25), PLAIT_GUARD_PAGES="1")


@in_child(PLAIT_GUARD_PAGES="1", PLAIT_NUM_THREADS="2")
def test_generated_programs_stay_inside_their_arrays():
    check = runpy.run_path(str(PROGRAMS))["test_compiled_program_matches_numpy"]
    for seed in range(100, 112):
        check(seed)
