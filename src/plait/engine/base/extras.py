"""The error for a bridge whose host is not installed."""

from __future__ import annotations

import importlib.util


def require_extra(package: str, extra: str, feature: str) -> None:
    """Raise unless `package`, which `feature` needs and `extra` installs, can be imported."""
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(
            f"{feature} needs the package {package!r}, which is not installed.\n"
            f"Install the extra: pip install 'plait[{extra}]'",
            name=package,
        )
