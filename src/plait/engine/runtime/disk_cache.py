"""Object code on disk, by key. A folder that is damaged, full or read-only costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from plait.engine.base.state import PACKAGE_FOLDER
from plait.engine.systems import HOST

_MOST_BYTES = 256 << 20
_SUFFIX = ".plait"
_CHECKSUM_BYTES = 32


def folder() -> Path | None:
    """Where the cache is. A user without a home folder has none, unless they name one."""
    if chosen := os.environ.get("PLAIT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    try:
        default = platformdirs.user_cache_path("plait")
    except RuntimeError:
        return None
    return default if default.is_absolute() else None  # Older platformdirs leave a "~" in it.


def _private_folder() -> Path:
    """Entries are code that this process will run, so nobody else may be able to write them."""
    if (shared := folder()) is None:
        raise FileNotFoundError("there is no folder for the cache")
    private = shared / f"user-{HOST.user()}"
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not HOST.is_private(private):
        raise PermissionError(f"{private} can be written by other users")
    return private


def _source_stamp() -> str:
    """Of contents, since package managers and container images may give all files one date."""
    stamp = hashlib.sha256()
    for parent, _, names in sorted(os.walk(PACKAGE_FOLDER)):
        for name in sorted(names):
            if name.endswith((".py", ".ll")):
                with open(os.path.join(parent, name), "rb") as file:
                    stamp.update(file.read())
    return stamp.hexdigest()


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


# Changes whenever a file of plait does. Taken later, it could describe files other than those that
# this process has loaded, whose code would then be stored as theirs.
SOURCE_STAMP = _source_stamp()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    try:
        path = _private_folder() / f"{key}{_SUFFIX}"
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # The least recently used go first.
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == _checksum(key, content) else None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        private = _private_folder()
        draft = private / f"draft-{os.urandom(16).hex()}{_SUFFIX}"
        try:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(_checksum(key, content) + content)
            os.replace(draft, private / f"{key}{_SUFFIX}")
        finally:
            draft.unlink(missing_ok=True)
        # Listing the folder is slow, so one write in sixteen does it, and every large one.
        if key.endswith("0") or len(content) > _MOST_BYTES // 256:
            shrink(_MOST_BYTES)


def entries() -> list[tuple[Path, os.stat_result]]:
    """The files of this user, from the most recently used."""
    if (shared := folder()) is None:
        return []
    found = []
    for path in (shared / f"user-{HOST.user()}").glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be shrinking too.
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: -entry[1].st_mtime)


def shrink(most_bytes: int) -> int:
    """Remove the least recently used entries down to a size, and return how many went."""
    total = removed = 0
    for path, status in entries():
        total += status.st_size + 1
        if total > most_bytes:
            with contextlib.suppress(PermissionError):  # Windows keeps a file that is being read.
                path.unlink(missing_ok=True)
                removed += 1
    return removed
