"""Process-wide settings."""

from __future__ import annotations

import os


class Config:
    """Settings, changed by assignment or by `update`.

    Attributes:
        verify: Check every program that a pass makes. `PLAIT_VERIFY=1` turns it on.
        disable_jit: Run `jit`, loops and branches on NumPy, an operation at a time.
    """

    __slots__ = ("disable_jit", "verify")

    def __init__(self) -> None:
        self.verify = os.environ.get("PLAIT_VERIFY") == "1"
        self.disable_jit = False


config = Config()
