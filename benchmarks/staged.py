"""Staging one file in a process of its own, so that its time and its memory are its own."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple


class Staged(NamedTuple):
    seconds: float
    megabytes: float
    rows: int
    refusal: str


def peak_megabytes(pid="self"):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def _stage(path, settings):
    from headrace.core.errors import BadInput
    from headrace.files.input_file import InputFile
    from headrace.files.settings import FileSettings
    from headrace.files.staging import to_parquet
    from headrace.ports.objects import ObjectInfo

    size, now = path.stat().st_size, datetime.now(UTC)
    version = ObjectInfo(bucket="b", name=path.name, generation="1", size=size, created=now)
    source, began = InputFile(version, lambda: path.open("rb")), time.perf_counter()
    try:
        rows, refusal = to_parquet([source], FileSettings(**settings), keep=lambda _: "").rows, ""
    except BadInput as error:
        rows, refusal = 0, str(error)
    return Staged(time.perf_counter() - began, peak_megabytes(), rows, refusal)


def staged(path, **settings):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_stage, path, settings).result()
