"""Tracebacks that show the user's frames, not plait's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

from plait.engine.base.config import config
from plait.engine.base.errors import PlaitError
from plait.engine.base.state import PACKAGE_FOLDER

Function = TypeVar("Function", bound=Callable[..., Any])


def trim(error: BaseException) -> None:
    """Drop plait's frames, unless the error is one that plait did not mean to raise."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    theirs = [e for e in entries if not e.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER)]
    is_meant = isinstance(error, PlaitError | MemoryError) or entries[-1] in theirs
    if is_meant and not config.full_tracebacks:
        for kept in reversed(theirs):
            entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
        error.__traceback__ = entry


def boundary(function: Function) -> Function:
    """Mark a function through which users enter plait."""

    @functools.wraps(function)
    def entered(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            trim(error)
            raise

    return entered  # type: ignore[return-value]
