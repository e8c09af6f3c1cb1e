"""Maps and sums on a scheduler and two worker processes on loopback."""

import contextlib
import http.client
import os
import socket
import ssl
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from plait.distributed import _cluster
from plait.distributed._local import LocalCluster

spread, total = plait.distributed.map, plait.distributed.sum
RNG = np.random.default_rng(0)
ROWS, TARGETS, WEIGHTS = RNG.normal(size=(21, 3)), RNG.normal(size=21), RNG.normal(size=3)
SLOPE = 2 * ROWS.T @ (ROWS @ WEIGHTS - TARGETS)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(workers=2)
    yield cluster.client
    cluster.close()


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-13, strict=True)


def squared_error(w, x, y):
    return (x @ w - y) ** 2


def compilations(client):
    def count():
        from plait.distributed._shipping import executable_of

        return executable_of.cache_info().misses

    return np.array([n for _, n in sorted(client.run(count).items())])


def test_a_gradient_equals_the_closed_form(client):
    def loss(w):
        return total(lambda x, y: squared_error(w, x, y), client)(ROWS, TARGETS)

    for run in (plait.value_and_grad(loss), plait.jit(plait.value_and_grad(loss))):
        value, slope = run(WEIGHTS)
        close(value, np.sum((ROWS @ WEIGHTS - TARGETS) ** 2))
        close(slope, SLOPE)
    assert plait.explain(plait.value_and_grad(loss))(WEIGHTS).callbacks == ["on_cluster"]


def test_transformations_compose(client):
    errors = spread(squared_error, client, in_axes=(None, 0, 0))
    loss = total(squared_error, client, in_axes=(None, 1, 0))
    residuals = ROWS @ WEIGHTS - TARGETS
    close(plait.jacfwd(errors)(WEIGHTS, ROWS, TARGETS), 2 * residuals[:, None] * ROWS)
    close(plait.jacrev(errors, 2)(WEIGHTS, ROWS, TARGETS), np.diag(-2 * residuals))
    close(plait.jvp(lambda w: loss(w, ROWS.T, TARGETS), [WEIGHTS], [WEIGHTS])[1], SLOPE @ WEIGHTS)
    close(plait.jit(plait.hessian(loss))(WEIGHTS, ROWS.T, TARGETS), 2 * ROWS.T @ ROWS)


def test_keys_give_the_same_draws_as_on_one_machine(client):
    def chain(key):
        def step(x, key):
            return (0.5 * x + plait.random.normal(key),) * 2

        path = lax.scan(step, 0.0, plait.random.split(key, 5))[1]
        return {"path": path, "die": plait.random.randint(key, (), 1, 7)}

    keys = plait.random.split(plait.random.key(0), 11)
    expected = plait.jit(plait.vmap(chain))(keys)
    for size in (None, 4):
        found = spread(chain, client, chunk_size=size)(keys)
        close(found["path"], expected["path"])
        assert_array_equal(found["die"], expected["die"])


def test_each_worker_compiles_once_for_chunks_of_any_size(client):
    before = compilations(client)
    for n in (21, 5, 0):
        close(spread(pnp.tanh, client, chunk_size=2)(ROWS[:n]), np.tanh(ROWS[:n]))
    assert set(compilations(client) - before) in ({1}, {0, 1})


def test_loops_custom_rules_and_run_time_sizes(client):
    halved = plait.custom_jvp(lambda x: x)
    halved.defjvp(lambda primals, tangents: (primals[0], tangents[0] / 2))

    @plait.jit
    def loss(scale, xs, table):
        kept = table[table > 0]

        def term(x):
            power = lax.while_loop(lambda p: p < 10, lambda p: p * x, x)
            return halved(scale) * kept.sum() + power

        return total(term, client)(xs[xs > 1])

    by_scale, by_x = plait.grad(loss, (0, 1))(1.0, np.array([2.0, 0.5, 3.0]), np.array([-1.0, 4]))
    close(by_scale, 4.0)
    close(by_x, np.array([32.0, 0, 27]))


def test_terms_of_a_hamiltonian(client):
    qml = plait.quantum

    @qml.qnode(qml.device("default.qubit", wires=2))
    def term(angle, basis):
        qml.RY(angle, wires=0)
        qml.CNOT([0, 1])
        qml.RY(basis, wires=1)
        return qml.expval(qml.Z(1))

    energy = total(term, client, in_axes=(None, 0))
    close(plait.grad(energy)(0.3, TARGETS), -np.sin(0.3) * np.cos(TARGETS).sum())


def test_sums_of_integers_and_of_nothing(client):
    count = total(lambda x: (x > 0, x.astype(np.float32)), client)
    positive, summed = count(ROWS)
    assert_array_equal(positive, (ROWS > 0).sum(0), strict=True)
    assert_allclose(summed, ROWS.sum(0).astype(np.float32), rtol=1e-5, strict=True)
    assert [x.tolist() for x in count(ROWS[:0])] == [[0, 0, 0]] * 2


def test_large_shards_are_sent_once(client):
    shards = np.arange(40_000.0).reshape(2, -1)
    scaled = total(lambda scale, x: scale * x.sum(), client, in_axes=(None, 0))

    def data_keys():
        return client.run_on_scheduler(
            lambda dask_scheduler: {key for key in dask_scheduler.tasks if "plait-data" in key}
        )

    assert scaled(1.0, shards) == shards.sum()
    first = data_keys()
    assert scaled(2.0, shards) == 2 * shards.sum()
    assert data_keys() <= first
    assert scaled(1.0, shards + 1) == shards.sum() + shards.size


def test_errors_arrive_as_their_own_kind(client):
    with pytest.raises(IndexError, match="index 7") as caught:
        spread(lambda i: pnp.asarray(WEIGHTS)[i], client)(np.array([0, 7, 1]))
    assert caught.value.source.file == __file__
    with pytest.raises(plait.RaggedError):
        spread(lambda x: x[x > 0], client)(ROWS)
    with pytest.raises(plait.ShapeError, match="inconsistent sizes"):
        spread(pnp.add, client)(TARGETS, WEIGHTS)
    with pytest.raises(plait.UnsupportedError, match="inside another"):
        spread(spread(pnp.sin, client), client)(ROWS)
    with pytest.raises(plait.UnsupportedError, match="each would repeat it"):
        stream = np.random.default_rng(0)
        spread(lambda x: plait.io_callback(stream.normal, x), client)(WEIGHTS)
    with pytest.raises(plait.ArgumentError, match=r"distributed\.Client"):
        spread(pnp.sin, "a name")
    with pytest.raises(plait.ArgumentError, match="chunk_size"):
        spread(pnp.sin, client, chunk_size=0)


def test_a_derivative_does_not_repeat_effects(client, tmp_path):
    def note(_):
        with open(tmp_path / "log", "a") as log:
            log.write(".")
        return 3.0

    def logged(w, x):
        plait.debug.callback(note, x)
        return (x @ w) ** 2

    def scaled(w, x):
        return plait.io_callback(note, 0.0, x) * (x @ w) ** 2

    slopes = 2 * (ROWS @ WEIGHTS)[:, None] * ROWS
    for function, scale in ((logged, 1), (scaled, 3)):
        each, summed = (way(function, client, in_axes=(None, 0)) for way in (spread, total))
        close(plait.jacrev(each)(WEIGHTS, ROWS), scale * slopes)
        close(plait.jit(plait.hessian(summed))(WEIGHTS, ROWS), scale * 2 * ROWS.T @ ROWS)
    assert len((tmp_path / "log").read_text()) == 4 * len(ROWS)


def test_the_local_cluster_answers_only_holders_of_its_key(client):
    def ports(server):
        return server.address, server.http_server.port

    servers = [client.run_on_scheduler(lambda dask_scheduler: ports(dask_scheduler))]
    servers += client.run(lambda dask_worker: ports(dask_worker)).values()
    without_key = ssl.create_default_context(cafile=client.security.tls_ca_file)
    without_key.check_hostname = False
    for address, http_port in servers:
        assert address.startswith("tls://127.0.0.1:")
        place = "127.0.0.1", int(address.rpartition(":")[2])
        connection = without_key.wrap_socket(socket.create_connection(place, 60))
        with connection, contextlib.suppress(ssl.SSLError, ConnectionError):
            assert not connection.recv(1)  # With the key, Dask's handshake would arrive.
        web = http.client.HTTPConnection("127.0.0.1", http_port, timeout=60)
        web.request("GET", "/health")
        assert web.getresponse().status == 404
        web.close()
    assert not os.stat(os.path.dirname(client.security.tls_client_key)).st_mode & 0o077


def test_data_is_sent_again_after_its_task_has_failed(client, monkeypatch):
    summed = total(pnp.sum, client)
    with monkeypatch.context() as failing:
        failing.setattr(_cluster, "_kept", lambda value: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            summed(ROWS)
    close(summed(ROWS), ROWS.sum())


def test_progress_appears_for_long_runs(client, capsys, monkeypatch):
    monkeypatch.setattr(_cluster, "_QUIET_SECONDS", np.inf)
    spread(pnp.tanh, client)(ROWS)
    assert "rows" not in capsys.readouterr().err
    monkeypatch.setattr(_cluster, "_QUIET_SECONDS", 0)
    spread(pnp.tanh, client)(ROWS)
    assert "21/21 rows" in capsys.readouterr().err
    spread(pnp.tanh, client, progress=False)(ROWS)
    assert "rows" not in capsys.readouterr().err


def test_a_gradient_survives_a_worker_killed_part_way(client, tmp_path):
    workers = set(client.run(os.getpid).values())

    def die_at_the_middle_row(number):
        if number == 10:
            try:
                with open(tmp_path / "victim", "x") as note:
                    note.write(str(os.getpid()))
            except FileExistsError:
                return
            os._exit(1)

    def term(w, number, x, y):
        plait.debug.callback(die_at_the_middle_row, number)
        return squared_error(w, x, y)

    loss = total(term, client, in_axes=(None, 0, 0, 0), chunk_size=2)
    close(plait.jit(plait.grad(loss))(WEIGHTS, np.arange(21), ROWS, TARGETS), SLOPE)
    victim = int((tmp_path / "victim").read_text())
    assert len(workers) == 2
    assert victim in workers - set(client.run(os.getpid).values())


SCRIPT = """
import numpy as np, plait, psutil
print(plait.distributed.sum(lambda x: x * x)(np.arange(4.0)))
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
sockets = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
print(*{c.laddr.ip for c in sockets})
"""


def test_a_plain_script_gets_a_cluster_on_loopback(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=240)
    assert done.stdout.split() == ["14.0", "127.0.0.1"], done.stderr
    assert all(" rows, " in line for line in done.stderr.splitlines() if line)  # Only progress.
