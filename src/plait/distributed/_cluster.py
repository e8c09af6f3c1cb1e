"""Running the chunks of a job as Dask's tasks."""

from __future__ import annotations

import hashlib
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from typing import Any

import distributed
import numpy as np

from plait.distributed._local import local_cluster
from plait.distributed._shipping import Parcel, run_chunk
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.base.overrides import ignoring_warnings

_TASKS_PER_THREAD = 4
# Larger operands are tasks of their own, which stay on the workers for the next call.
_LARGEST_INLINE_BYTES = 1 << 16
_QUIET_SECONDS, _REFRESH_SECONDS = 5.0, 0.5


class _Progress:
    """A line on standard error. With `wanted=None` it appears only once a run has proved long."""

    def __init__(self, name: str, total: int, wanted: bool | None) -> None:
        self.name, self.total, self.wanted = name, total, wanted
        self.start, self.line = time.monotonic(), ""

    def show(self, done: int) -> None:
        elapsed = time.monotonic() - self.start
        if self.wanted or (self.wanted is None and elapsed >= _QUIET_SECONDS):
            line = f"\r{self.name}: {done}/{self.total} rows, {elapsed:.0f} s"
            if line != self.line:
                print(line, end="", file=sys.stderr, flush=True)
            self.line = line

    def close(self) -> None:
        if self.line:
            print(file=sys.stderr, flush=True)


def _kept(value: Any) -> Any:
    return value


def _new_key(name: str) -> str:
    return f"plait-{name}-{uuid.uuid4().hex}"


class Cluster:
    """A client and the options of one `map` or `sum`."""

    def __init__(self, client: Any, chunk_size: int | None, progress: bool | None) -> None:
        if client is not None and not isinstance(client, distributed.Client):
            raise ArgumentError(
                f"client must be a distributed.Client or None, not {type(client).__name__}.",
                "Connect first, with distributed.Client(cluster_or_address).",
            )
        if client is not None and client.asynchronous:
            raise ArgumentError("the client must not be asynchronous.")
        self.client, self.chunk_size, self.progress = client, chunk_size, progress
        self._resident: dict[Any, Any] = {}

    def __reduce__(self) -> Any:
        raise UnsupportedError(
            "a distributed map or sum cannot run inside another.", "Use vmap for the inner one."
        )

    def _chunks(self, client: Any, rows: int) -> list[range]:
        threads = max(sum(client.nthreads().values()), 1)
        size = self.chunk_size or max(-(-rows // (threads * _TASKS_PER_THREAD)), 1)
        return [range(k, min(k + size, rows)) for k in range(0, rows, size)] or [range(0)]

    def _submit(
        self, client: Any, parcel: Parcel, operands: Any, axes: Any, chunks: Sequence[range]
    ) -> list[Any]:
        earlier, resident = self._resident, {}

        def sent(value: Any, content: Any, *description: Any) -> Any:
            """A task that yields `value`. Unlike scattered data, it outlives a worker."""
            key = (hashlib.sha256(content).digest(), *description)
            if key not in resident:
                future = earlier.get(key)
                if future is None or future.status in ("cancelled", "error"):
                    future = client.submit(_kept, value, key=_new_key("data"))
                resident[key] = future
            return resident[key]

        def operand(x: np.ndarray) -> Any:
            if x.nbytes <= _LARGEST_INLINE_BYTES:
                return x
            return sent(x, np.ascontiguousarray(x), x.shape, x.dtype)

        pairs = list(zip(operands, axes, strict=True))
        shared = [operand(x) if axis is None else None for x, axis in pairs]
        program, futures = sent(parcel, parcel.program), []
        for chunk in chunks:
            own = [
                whole if axis is None else operand(x.take(chunk, axis))
                for (x, axis), whole in zip(pairs, shared, strict=True)
            ]
            futures.append(
                client.submit(run_chunk, program, len(chunk), *own, key=_new_key("chunk"))
            )
        self._resident = resident
        return futures

    def run(
        self, parcel: Parcel, operands: Sequence[np.ndarray], axes: Sequence[int | None]
    ) -> list[list[np.ndarray]]:
        """The results for each chunk of the rows that `operands` have along `axes`."""
        local = local_cluster() if self.client is None else None
        client: Any = self.client if local is None else local.client
        rows = next(x.shape[k] for x, k in zip(operands, axes, strict=True) if k is not None)
        chunks = self._chunks(client, rows)
        with ignoring_warnings("Sending large graph"):
            futures = self._submit(client, parcel, operands, axes, chunks)
        pending = dict(zip(futures, chunks, strict=True))
        progress, news = _Progress(parcel.name, rows, self.progress), threading.Event()
        for future in futures:
            future.add_done_callback(lambda _: news.set())
        try:
            while pending:
                news.wait(_REFRESH_SECONDS)
                news.clear()
                for future in [future for future in pending if future.done()]:
                    if future.status != "finished":
                        future.result()
                    del pending[future]
                progress.show(rows - sum(map(len, pending.values())))
                if local is not None:
                    local.require_alive()
            return client.gather(futures)
        finally:
            progress.close()
            for future in futures:
                future.release()
