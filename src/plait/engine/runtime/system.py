"""How much of the machine this process may use. Only this file knows Linux's ways of saying so."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from plait.engine.base.errors import ArgumentError

MOST_THREADS = 1024

_PROCESS = Path("/proc/self")


def _read(path: Path) -> str:
    """The text of a file, or nothing where this system lacks it."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it. Each can set a limit."""
    groups = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), Path(group)))
    for line in _read(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        (root, mount), kind, options = fields[3:5], fields[-3], fields[-1].split(",")
        if kind == "cgroup2":
            group_path = groups.get("")  # Version 2 has one tree for all controllers.
        elif kind == "cgroup" and controller in options:
            group_path = groups.get(controller)
        else:
            continue
        if group_path is not None and group_path.is_relative_to(root):
            below_mount = group_path.relative_to(root)
            yield from (mount / path for path in (below_mount, *below_mount.parents))


def _limit(folder: Path, *names: str) -> list[int]:
    """The numbers in some files of a cgroup. "max" and -1 mean no limit, and give none."""
    words = [word for name in names for word in _read(folder / name).split()]
    return list(map(int, words)) if all(word.isdecimal() for word in words) else []


def usable_cores() -> int:
    """The cores that the process may run on, or as many as its quota of CPU time keeps busy."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        match _limit(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def usable_memory() -> int:
    """The bytes of the machine's memory, or of the tightest limit on this process's cgroups."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in _control_groups("memory"):
        limits += _limit(folder, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _is_thread_count(setting: str) -> bool:
    return setting.isdecimal() and 1 <= int(setting) <= MOST_THREADS


def thread_count() -> int:
    """`PLAIT_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that may be used."""
    if setting := os.environ.get("PLAIT_NUM_THREADS", "").strip():
        if not _is_thread_count(setting):
            raise ArgumentError(
                f"PLAIT_NUM_THREADS is {setting!r}.",
                f"Set it to a whole number from 1 to {MOST_THREADS}, or unset it.",
            )
        return int(setting)
    # OpenMP takes a count for each level of nesting. A bad value is for OpenMP to report.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if _is_thread_count(outermost) else min(usable_cores(), MOST_THREADS)
