"""The cluster that plait starts when it is given no client."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask
import distributed
from dask.system import CPU_COUNT

from plait.engine.base.errors import PlaitError
from plait.engine.systems import HOST

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS, _SHUTDOWN_SECONDS = 0.05, 30.0
_LOG_LETTERS_SHOWN = 2000


def _make_credentials(folder: Path) -> None:
    """A key, and a certificate that vouches for it. Only this user can read the `folder`."""
    if not HOST.has_openssl_command:
        made = distributed.Security.temporary()  # It uses the package `cryptography`.
        (folder / "key").write_text(made.tls_client_key)
        (folder / "certificate").write_text(made.tls_client_cert)
        return
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=plait"
    try:
        subprocess.run(
            [*request.split(), "-keyout", folder / "key", "-out", folder / "certificate"],
            check=True,
            capture_output=True,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise PlaitError(
            f"openssl could not make the key that closes the local cluster to others: {error}",
            "Install openssl, or pass a distributed.Client of your own.",
        ) from None


def _security(folder: Path) -> distributed.Security:
    """TLS in which both sides of a connection must have the key."""
    key, certificate = str(folder / "key"), str(folder / "certificate")
    roles = ("client", "scheduler", "worker")
    return distributed.Security(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_key": key for role in roles},
        **{f"tls_{role}_cert": certificate for role in roles},
    )


def serve(workers: int, folder: str) -> None:
    """Write down the address of a new cluster, and keep it up until standard input closes."""
    # Dask always serves HTTP, to anyone. Without routes it has nothing to tell.
    dask.config.set({f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")})
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=None,
        host=_LOOPBACK,
        protocol="tls://",
        security=_security(Path(folder)),
        local_directory=folder,
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        Path(folder, "address").write_text(f"{cluster.scheduler_address}\n")
        sys.stdin.read()


class LocalCluster:
    """A scheduler and `workers` processes of one thread each, which end when this process does.

    A child process starts them, so they do not import the user's script, which therefore needs
    no `if __name__ == "__main__"`.
    """

    def __init__(self, workers: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="plait-cluster-")
        folder = Path(self._folder.name)
        self._log, address = folder / "log", folder / "address"
        _make_credentials(folder)
        address.touch()
        script = f"from {__name__} import serve; serve({workers}, {str(folder)!r})"
        settings = {"PLAIT_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        with self._log.open("wb") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-c", script],
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stderr=log,
                **HOST.apart_from_ctrl_c(),  # A Ctrl-C stops one call, and not the cluster.
            )
        while not address.read_text().endswith("\n"):
            self.require_alive()
            time.sleep(_POLL_SECONDS)
        self.client = distributed.Client(
            address.read_text().strip(), security=_security(folder), set_as_default=False
        )

    def close(self) -> None:
        self.client.close()
        try:
            self._server.communicate(timeout=_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._server.kill()
        self._folder.cleanup()

    @property
    def is_alive(self) -> bool:
        return self._server.poll() is None

    def require_alive(self) -> None:
        if not self.is_alive:
            log = self._log.read_text(errors="replace")[-_LOG_LETTERS_SHOWN:]
            raise PlaitError("the local cluster has stopped.", log)


_started: dict[int, LocalCluster] = {}
_starting = threading.Lock()


def local_cluster() -> LocalCluster:
    """This process's cluster, which is started on first use, and again if it has stopped."""
    with _starting:
        cluster = _started.get(os.getpid())
        if cluster is None or not cluster.is_alive:
            cluster = _started[os.getpid()] = LocalCluster(CPU_COUNT)
            atexit.register(cluster.close)
        return cluster
