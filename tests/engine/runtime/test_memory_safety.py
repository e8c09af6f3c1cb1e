import ctypes
import gc
import mmap
import os
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine.systems import HOST
from tests.child import in_child

LOWEST = np.iinfo(np.int64).min


@in_child
def test_impossible_allocations_raise():
    makers = [
        lambda n: pnp.arange(n) * 2.0,
        lambda n: pnp.cumsum(pnp.ones((n, n)), 1),
        lambda n: pnp.ones((n, n, n, n)),
        lambda n: pnp.concatenate([pnp.arange(n) + k for k in range(4)]),
        lambda n: lax.scan(lambda c, _: (c, pnp.full(1000, c)), 1.0, length=n)[1],
        lambda n: plait.vmap(lambda i: pnp.cumsum(pnp.arange(n) * i).sum())(pnp.arange(200)),
    ]
    for function in map(plait.jit, makers):
        for n in (2**40, 2**55, 2**62):
            with pytest.raises((MemoryError, ValueError)):
                function(n)
        assert np.isfinite(function(3)).all()
    for shape in ((2**40,), (2**40, 2**40)):
        with pytest.raises((MemoryError, ValueError)):
            plait.jit(lambda x, shape=shape: pnp.cumsum(pnp.full(shape, x), 0))(1.0)
    with pytest.raises(ValueError, match="negative"):
        plait.jit(pnp.zeros)(-1)


@in_child
def test_no_index_or_division_crashes():
    x = np.arange(100.0)
    for function in (lambda x, i: x[i], lambda x, i: x.at[i].add(1.0)):
        for wrong in (100, -101, 2**62, LOWEST):
            for index in (wrong, np.r_[np.zeros(99_999, int), wrong]):
                with pytest.raises(IndexError, match=f"index {wrong} is out of range"):
                    plait.jit(function)(x, index)
    clamped = plait.jit(lambda x, i: lax.dynamic_slice(x, [i], [20]))
    assert (clamped(x, 2**63 - 1)[0], clamped(x, LOWEST)[0]) == (80, 0)
    between = plait.jit(lambda x, i, j: x[i:j].sum())
    for bounds in ((LOWEST, 2**63 - 1), (2**63 - 1, LOWEST), (-3, 2**62)):
        assert between(x, *bounds) == x[slice(*bounds)].sum()
    a, b = np.tile([LOWEST, 7, -7, 0], 10), np.tile([-1, 0, 0, 0], 10)
    with np.errstate(all="ignore"):
        assert_array_equal(plait.jit(pnp.divmod)(a, b), np.divmod(a, b))


def forbid(address, size):
    if os.name == "nt":
        assert ctypes.windll.kernel32.VirtualProtect(address, size, 1, (ctypes.c_uint32 * 1)())
    else:
        assert HOST.c_library().mprotect(address, size, 0) == 0


def between_guard_pages(values, at_end):
    """A copy of `values` that touches an unreadable page."""
    page = mmap.PAGESIZE
    inner = -(-values.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        forbid(ctypes.c_void_p(block.ctypes.data + start), page)
    start = page + (inner - values.nbytes) * at_end
    copy = block[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@in_child
def test_simd_code_reads_nothing_outside_its_inputs():
    def function(x):
        lanes = plait.vmap(lambda r: lax.cond(r[0] > 0, pnp.sin, pnp.cos, r))(x)
        return pnp.exp(x[::-1]).sum(0), x[:, -1] * x[:, 0], x.T @ x, x @ x.T, lanes

    for dtype, shape in [("f4", (37, 3)), ("f8", (67, 2)), ("f4", (19, 21)), ("c16", (33, 4))]:
        values = np.random.default_rng(0).normal(size=shape).astype(dtype)
        for axes in (None, {0: ("n", None)}):
            compiled = plait.jit(
                lambda x: function(x if x.dtype.kind == "f" else abs(x)), dynamic_axes=axes
            )
            for at_end in (False, True):
                found = compiled(between_guard_pages(values, at_end))
                plait.tree.map(assert_array_equal, found, compiled(values))


@in_child
def test_a_view_is_not_read_before_the_check_of_its_size():
    def function(x, picks):
        return x[picks, 0], pnp.sin(lax.dynamic_slice(x, (0, 0), (40, 20)))

    compiled, picks = plait.jit(function, dynamic_axes={0: (None, "n")}), np.arange(40)
    compiled(np.ones((40, 20)), picks)
    for at_end in (False, True):
        with pytest.raises((ValueError, IndexError)):
            compiled(between_guard_pages(np.ones((40, 2)), at_end), picks)


@in_child
def test_large_temporaries_stay_off_the_stack():
    total = plait.jit(lambda x: pnp.cumsum(pnp.cumsum(x + pnp.zeros(3_000_000)))[-1])
    results = []
    total(0.0)
    threading.stack_size(256 * 1024)
    thread = threading.Thread(target=lambda: results.append(total(1.0)))
    thread.start()
    thread.join()
    assert results == [3_000_000 * 3_000_001 / 2]


def bytes_in_use():
    class Statistics(ctypes.Structure):
        _fields_ = (("words", ctypes.c_size_t * 10),)

    gc.collect()
    mallinfo = HOST.c_library().mallinfo2
    mallinfo.restype = Statistics
    words = mallinfo().words
    return words[4] + words[7]


@pytest.mark.skipif(not hasattr(HOST.c_library(), "mallinfo2"), reason="needs glibc's statistics")
@in_child(PYTHONMALLOC="malloc", PLAIT_VERIFY="0")
def test_nothing_leaks_from_calls_failures_or_compilations():
    function = plait.jit(lambda x, i: (x[i], x[x > 0].sum(), pnp.cumsum(x)))
    x = np.linspace(-1, 1, 100)

    def calls(count):
        for k in range(count):
            function(x, 3)
            if k % 50 == 0:
                with pytest.raises(IndexError):
                    function(x, 100)

    def compilations(start):
        for k in range(start, start + 100):
            assert plait.jit(lambda y, k=k: y * k + 1)(2.0) == 2 * k + 1

    calls(100)
    compilations(2)
    before = bytes_in_use()
    calls(100_000)
    compilations(200)
    compilations(300)
    assert bytes_in_use() - before < 800_000


@pytest.mark.skipif(not hasattr(HOST.c_library(), "mallinfo2"), reason="needs glibc's statistics")
def test_a_short_result_does_not_keep_the_block_of_a_long_temporary():
    function, x = plait.jit(lambda x: pnp.arange((pnp.cumsum(x) < 3.5).sum())), np.ones(500_000)
    function(x)
    before = bytes_in_use()
    results = [function(x) for _ in range(10)]
    assert bytes_in_use() - before < x.nbytes
    assert_array_equal(results, [[0, 1, 2]] * 10)


def test_a_function_that_its_own_trace_refers_to_is_freed_in_the_end():
    doubled = plait.custom_jvp(lambda x: 2 * x)
    doubled.defjvp(lambda xs, slopes: (2 * xs[0], 2 * slopes[0]))
    assert plait.jit(doubled)(1.0) == 2
    reference = weakref.ref(doubled)
    del doubled
    later = [plait.jit(lambda x: x) for _ in range(100)]
    gc.collect()
    assert later and reference() is None


@in_child
def test_a_failed_allocation_names_its_line():
    with pytest.raises(MemoryError, match=r"(?s)cannot allocate.*pnp.arange\(n\) \* 2.0") as caught:
        plait.jit(lambda n: pnp.arange(n) * 2.0)(2**42)
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


@in_child(PLAIT_VERIFY="0")
def test_a_chain_of_twenty_thousand_operations_and_its_gradient():
    def chain(x):
        for _ in range(10_000):
            x = x * 0.9999 + 0.0001
        return x

    value, slope = plait.jit(plait.value_and_grad(chain))(2.0)
    assert_allclose([value, slope], [1 + 0.9999**10_000, 0.9999**10_000], rtol=1e-9)
