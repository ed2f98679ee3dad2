"""How `transfer` grows with a file's size and with the number of files.

Each figure has a `headrace dev` of its own, whose peak memory is that of the worker. The servers
are asyncssh's and moto's, on loopback. Each large copy has its connection cut halfway.
"""

import json
import logging
import os
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, ratio, show
from benchmarks.staged import peak_megabytes
from tests.harness.partners import PASSWORD, Bucket, s3_server, sftp_server
from tests.harness.terminal import Terminal

PIPELINE = 'steps: {copy: {transfer: {from: "partner:out/*", to: landing/in/, settle: 0s}}}'


def copied(kind, count, size):
    """The seconds and the megabytes that it takes."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        root = Path(name)
        if kind == "SFTP":
            partner = stack.enter_context(sftp_server(root / "remote"))
        else:
            partner = Bucket(stack.enter_context(s3_server()), uuid.uuid4().hex)
        with ThreadPoolExecutor(2) as pool:
            names = (f"out/{number}" for number in range(count))
            list(pool.map(partial(partner.put, content=b"x" * size), names))
        partner.line.cuts = [size // 2] * (count == 1)
        headrace = Terminal(root / "project")
        settings = {"name": "partner", "connections": {"partner": partner.connection}}
        headrace.write({"headrace.yaml": json.dumps(settings), "pipelines/copy.yaml": PIPELINE})
        with headrace.dev() as dev:
            began = time.perf_counter()
            headrace("run", "copy")
            figures = time.perf_counter() - began, peak_megabytes(dev.pid)
        copies = (headrace.root / ".headrace/buckets/landing/in").iterdir()
        if [copy.stat().st_size for copy in copies] != [size] * count:
            raise SystemExit("The copies are not whole.")
    return figures


def figures():
    # The server warns of each write to the line that was cut.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    os.environ["HEADRACE_SECRET_PARTNER"] = PASSWORD
    for kind in ("SFTP", "S3"):
        (_, small), (_, large) = (copied(kind, 1, size) for size in (10**8, 10**9))
        work = f"Memory to copy 1 GB from {kind}"
        yield Figure(work, f"{large:.0f} MB", f"100 MB: {small:.0f} MB", large / small, 1.2)
        (few, small), (many, large) = (copied(kind, count, 100) for count in (1_000, 10_000))
        yield ratio(f"Copying 10,000 files from {kind}", many, few, 12, "1,000")
        work = "The same, peak memory"
        yield Figure(work, f"{large:.0f} MB", f"1,000: {small:.0f} MB", large / small, 1.2)


if __name__ == "__main__":
    show(figures())
