"""The embedded BigQuery's process. Arguments: the workspace's folder and a listening socket."""

import fcntl
import os
import socket
import sys
import threading
from pathlib import Path


def _exit_with_parent() -> None:
    sys.stdin.buffer.read()
    # No orderly shutdown: DuckDB's log already holds every commit, so this is as safe as a crash.
    os._exit(0)


def main(folder: Path, descriptor: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    data = folder / "bigquery"
    data.mkdir(parents=True, exist_ok=True)
    os.chdir(data)
    os.environ.update(DATA_DIR=str(data), GCS_LOCAL_ROOT=str(folder / "buckets"))

    import uvicorn
    from local_bigquery import app

    from headrace.local.bigquery import (
        bookkeeping,
        error_positions,
        json_values,
        limits,
        merging,
        parquet_types,
        patches,
        receipts,
        sized_types,
        staging,
    )

    with (data / "lock").open("w") as lock:
        # The server of a killed host may need a little while to notice.
        fcntl.flock(lock, fcntl.LOCK_EX)
        patches.apply()
        error_positions.apply()
        json_values.apply()
        bookkeeping.apply()
        merging.apply()
        sized_types.apply()
        staging.apply()
        parquet_types.apply()
        limits.apply()
        receipts.apply()
        receipts.settle_interrupted_jobs()
        config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=3600)
        listener = socket.socket(fileno=descriptor)
        # Inherited by each connection. Without it every response waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
