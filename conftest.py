"""Settings for every test and docstring example."""

import importlib.util
import os
import tempfile

os.environ.setdefault("PLAIT_VERIFY", "1")
_cache = tempfile.TemporaryDirectory(prefix="plait-tests-")
os.environ.setdefault("PLAIT_CACHE_DIR", _cache.name)
# One for each worker: importing ArviZ rewrites a file there, and two imports at once collide.
_user_cache = tempfile.TemporaryDirectory(prefix="plait-tests-")
os.environ["XDG_CACHE_HOME"] = _user_cache.name

import numpy as np  # noqa: E402
import pytest  # noqa: E402

import plait  # noqa: E402

# Looking for examples imports each module, and this bridge refuses to load without its host.
collect_ignore = [] if importlib.util.find_spec("pytensor") else ["src/plait/pytensor"]


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    doctest_namespace.update(np=np, plait=plait, pnp=plait.numpy, lax=plait.lax)
