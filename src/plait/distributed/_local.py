"""The cluster that plait starts when it is given no client."""

from __future__ import annotations

import atexit
import logging
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress

import distributed
from dask.system import CPU_COUNT

from plait.core.errors import PlaitError

_LOOPBACK = "127.0.0.1"
# Dask would serve HTTP on every interface unless it is given an address.
_ANY_LOOPBACK_PORT = f"{_LOOPBACK}:0"
_POLL_SECONDS, _SHUTDOWN_SECONDS = 0.5, 10.0
_LOG_BYTES_SHOWN = 2000


class LocalCluster:
    """A scheduler in this process, and `workers` processes of one thread each.

    The workers are started as a command, so unlike Dask's own local cluster they do not import
    the user's script, which therefore needs no `if __name__ == "__main__"`.
    """

    def __init__(self, workers: int) -> None:
        with ExitStack() as stack:
            cluster = distributed.LocalCluster(
                n_workers=0,
                host=_LOOPBACK,
                dashboard_address=_ANY_LOOPBACK_PORT,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            stack.enter_context(cluster)
            self._log = stack.enter_context(tempfile.TemporaryFile())
            self._process = self._start_workers(cluster.scheduler_address, workers)
            stack.callback(self._stop_workers)
            self.client = distributed.Client(cluster, set_as_default=False)
            stack.callback(self.client.close)
            while len(self.client.nthreads()) < workers:
                self.require_alive()
                with suppress(TimeoutError):
                    self.client.wait_for_workers(workers, _POLL_SECONDS)
            self.close = stack.pop_all().close

    def _start_workers(self, scheduler: str, count: int) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler]
        command += ["--nworkers", str(count), "--nthreads", "1", "--host", _LOOPBACK]
        command += ["--no-dashboard", "--dashboard-address", _ANY_LOOPBACK_PORT]
        command += ["--memory-limit", "0", "--death-timeout", "60"]
        settings = {"PLAIT_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        # In a session of their own, the workers survive a Ctrl-C that stops one call.
        return subprocess.Popen(
            command,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            start_new_session=True,
        )

    def _stop_workers(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def require_alive(self) -> None:
        if not self.is_alive:
            self._log.seek(0)
            log = self._log.read()[-_LOG_BYTES_SHOWN:].decode(errors="replace")
            raise PlaitError("the workers of the local cluster have stopped.", log)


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
