"""The limits and gaps of the process that plait finds itself in."""

import ctypes
import os

import numpy as np
import pytest
import scipy.linalg.cython_lapack
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import cli
from plait.engine.runtime import disk_cache, threads
from plait.engine.systems import HOST, linux
from tests.child import in_child, only_on_linux, only_on_posix, run_python


@only_on_linux
@in_child(PLAIT_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
def test_workers_have_enough_stack_for_lapack_whatever_the_default_is():
    """It is 2 MB under `ulimit -s unlimited`, and 0.5 MB on macOS."""
    c, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, ctypes.c_size_t(512 << 10))
    assert c.pthread_setattr_default_np(attributes) == 0
    a = np.random.default_rng(0).normal(size=(16, 300, 300))
    solutions = plait.jit(plait.vmap(pnp.linalg.solve))(a, a[..., 0])
    assert_allclose(solutions, np.eye(300)[[0] * 16], atol=1e-6)


@only_on_posix
def test_without_a_home_folder_there_is_no_cache(monkeypatch, tmp_path, capsys):
    for name in ("HOME", "XDG_CACHE_HOME", "PLAIT_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert plait.jit(lambda x: x + 1)(1.0) == 2
    cli.main(["info"])
    cli.main(["cache", "clear"])
    assert capsys.readouterr().out.count("Set PLAIT_CACHE_DIR") == 2
    assert not list(tmp_path.iterdir())


def test_a_tilde_in_the_folder_of_the_cache_is_the_home_folder(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PLAIT_CACHE_DIR", "~/code")
    assert disk_cache.folder() == tmp_path / "code"


@pytest.mark.parametrize(
    ("own", "openmp", "expected"),
    [("", "3", 3), ("", " 5,2", 5), ("4", "1", 4), ("", "", 7), ("", "0", 7), ("", "all", 7)],
)
def test_omp_num_threads_is_the_default(monkeypatch, own, openmp, expected):
    monkeypatch.setenv("PLAIT_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(HOST, "usable_cores", lambda: 7)
    assert threads.thread_count() == expected


VERSION_2 = {
    "cgroup": "0::/jobs/job:1/step\n",
    "mountinfo": "30 23 0:26 / {0}/fs rw,nosuid shared:4 - cgroup2 cgroup2 rw\n",
    "fs/jobs/cpu.max": "250000 100000\n",
    "fs/jobs/memory.max": "9000\n",
    "fs/jobs/job:1/cpu.max": "800000 100000\n",
    "fs/jobs/job:1/memory.max": "5000\n",
    "fs/jobs/job:1/step/cpu.max": "max 100000\n",
    "fs/jobs/job:1/step/memory.max": "max\n",
    "fs/other/memory.max": "1\n",
}
# A container sees its own group at the mount point.
VERSION_1 = {
    "cgroup": "4:memory:/docker/abc/inner\n2:cpu,cpuacct:/docker/abc/inner\n0::/\n",
    "mountinfo": "37 36 0:33 /docker/abc {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "40 36 0:36 /docker/abc {0}/memory rw - cgroup cgroup rw,memory\n"
    "41 36 0:37 / {0}/tmp rw - tmpfs tmpfs rw\n",
    "cpu/cpu.cfs_quota_us": "150000\n",
    "cpu/cpu.cfs_period_us": "50000\n",
    "cpu/inner/cpu.cfs_quota_us": "-1\n",
    "cpu/inner/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/inner/memory.limit_in_bytes": "5000\n",
}


@only_on_linux
@pytest.mark.parametrize("files", [VERSION_2, VERSION_1, {}])
def test_the_tightest_of_nested_cgroups_holds(monkeypatch, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    monkeypatch.setattr(linux, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    expected = (3, 5000) if files else (64, physical)
    assert (HOST.usable_cores(), HOST.usable_memory()) == expected


def test_the_process_has_some_of_the_machine():
    assert 1 <= HOST.usable_cores() <= os.cpu_count()
    assert 1 << 28 < HOST.usable_memory() < 1 << 48


def test_a_scipy_with_64_bit_blas_integers_is_refused(monkeypatch):
    signature = b"void (int64_t *, int64_t *, double *, int64_t *, int64_t *, int64_t *)"
    new_capsule = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )(("PyCapsule_New", ctypes.pythonapi))
    routines = scipy.linalg.cython_lapack.__pyx_capi__
    monkeypatch.setitem(routines, "dgetrf", new_capsule(1, signature, None))
    with pytest.raises(plait.UnsupportedError, match="64-bit integers to dgetrf"):
        plait.jit(pnp.linalg.inv)(np.eye(123))


def test_linear_algebra_leaves_scipy_linalg_to_be_imported_later():
    code = """
import sys, numpy as np, plait, plait.numpy as pnp
a = 2 * np.eye(100)
for inverse in (pnp.linalg.inv, plait.jit(pnp.linalg.inv)):
    assert np.array_equal(inverse(a), a / 4)
assert "scipy.linalg" not in sys.modules
import scipy.linalg
assert np.array_equal(scipy.linalg.inv(a), a / 4)
assert "dgetrf" in scipy.linalg.cython_lapack.__pyx_capi__
"""
    run_python(code)
