"""Cutting and merging the flat lists that rules pass around."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def cut(items: Iterable[Any], *lengths: int) -> list[list[Any]]:
    """Runs of `lengths`, and then the rest."""
    rest, runs = list(items), []
    for length in lengths:
        runs.append(rest[:length])
        rest = rest[length:]
    return [*runs, rest]


def present(items: Iterable[Any]) -> list[bool]:
    return [item is not None for item in items]


def positions(flags: Iterable[bool]) -> list[int]:
    return [k for k, flag in enumerate(flags) if flag]


def compact(items: Iterable[Any]) -> list[Any]:
    return [item for item in items if item is not None]


def separate(flags: Sequence[bool], items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The items whose flag is false, and those whose flag is true."""
    pairs = list(zip(flags, items, strict=True))
    return [x for flag, x in pairs if not flag], [x for flag, x in pairs if flag]


def merge(flags: Sequence[bool], unflagged: Iterable[Any], flagged: Iterable[Any]) -> list[Any]:
    """The inverse of `separate`."""
    sources = iter(unflagged), iter(flagged)
    return [next(sources[flag]) for flag in flags]


def expand(flags: Sequence[bool], items: Iterable[Any]) -> list[Any]:
    """The inverse of `compact`: `items` where the flag is true, and `None` elsewhere."""
    return merge(flags, [None] * len(flags), items)
