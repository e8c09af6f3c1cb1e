"""Linux, where cgroups can limit a process to a part of the machine."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

from plait.engine.systems.posix import Posix

_PROCESS = Path("/proc/self")


def _read(path: Path) -> str:
    """The text of a file, or nothing where there is no such file."""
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


class Linux(Posix):
    def usable_cores(self) -> int:
        """Those that the process may run on, or as many as its quota of CPU time keeps busy."""
        counts = [len(os.sched_getaffinity(0))]
        for folder in _control_groups("cpu"):
            match _limit(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
                case [quota, period]:
                    counts.append(math.ceil(quota / period))
        return min(counts)

    def usable_memory(self) -> int:
        """The machine's memory, or the tightest limit on this process's cgroups."""
        limits = [super().usable_memory()]
        for folder in _control_groups("memory"):
            limits += _limit(folder, "memory.max", "memory.limit_in_bytes")
        return min(limits)
