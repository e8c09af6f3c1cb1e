"""`plait run`: a Python program, with the switch on from the moment that it imports JAX.

JAX reads its settings from the environment when it is imported, and a program may set them first.
"""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from plait import interop
from plait.engine.base.imports import after_import


def _print_users_frames(error: BaseException) -> None:
    """As Python would print an uncaught exception, without the frames of the launcher."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _run_script(path: str) -> None:
    """Unlike `runpy`, this leaves the script as `__main__`, for its threads and exit handlers."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def launch(target: str, arguments: Sequence[str], is_module: bool, reports: bool) -> None:
    """Run a script or a module as `python` would."""
    sys.argv[:] = [target, *arguments]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    logs: list[interop.Log] = []
    after_import("jax", lambda: logs.append(interop.enable()))
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        elif target.endswith(".py"):
            _run_script(os.path.abspath(target))
        else:
            runpy.run_path(target, run_name="__main__")
    except Exception as error:
        _print_users_frames(error)
        sys.exit(1)
    finally:
        if reports:
            print(logs[0] if logs else "The program did not import JAX.", file=sys.stderr)
