"""The bridges import their hosts only when used."""

import subprocess
import sys

import pytest

import plait


def test_importing_the_bridges_imports_no_host():
    code = (
        "import sys, plait.catalyst, plait.interop, plait.distributed;"
        "print(sorted({'jax', 'dask', 'distributed', 'cloudpickle'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("module", "name", "host", "extra"),
    [
        ("interop", "from_jax", "jax", "jax"),
        ("interop", "as_jax", "jax", "jax"),
        ("interop", "to_jax", "jax", "jax"),
        ("catalyst", "accelerate", "jax", "jax"),
        ("distributed", "map", "distributed", "dask"),
        ("distributed", "sum", "distributed", "dask"),
    ],
)
def test_a_missing_host_names_the_extra(module, name, host, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, host, None)
    with pytest.raises(ModuleNotFoundError, match=rf"plait\[{extra}\]"):
        getattr(getattr(plait, module), name)(abs)
