"""ZetaSQL, the front end of BigQuery's SQL, as the WASM module in the package `zetasql`.

The package's own client would compile the module at every start, and copy one byte at a time.
"""

import contextlib
import ctypes
import fcntl
from collections.abc import Callable
from importlib import metadata, resources
from typing import Any

import wasmtime
from google._upb._message import SetAllowOversizeProtos
from zetasql.wasi import get_wasm_path

from headrace.core.assets import cache_folder

_SIZE_BYTES = 4

# The syntax tree of a query with thirty joins is deeper than protobuf reads by default.
SetAllowOversizeProtos(True)


class Refusal(Exception):
    """Why ZetaSQL did not accept a request."""


class ZetaSql:
    """Not for two threads at once."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        config = wasmtime.Config()
        config.shared_memory = True
        config.max_wasm_stack = 2 * 1024 * 1024
        # This halves the compilation, which takes longer than all the statements of a project.
        config.cranelift_opt_level = "none"
        config.cranelift_flag_set("regalloc_algorithm", "single_pass")
        self._engine = wasmtime.Engine(config)
        self._module = _compiled(self._engine, announce)
        self._instantiate()

    def call(self, method: str, request: bytes) -> bytes:
        try:
            return self._call(f"ZetaSqlLocalService_{method}", request)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            # Such as a stack overflow, after which its memory cannot be trusted.
            self._instantiate()
            raise Refusal("The analyzer crashed.") from error

    def _instantiate(self) -> None:
        wasi = wasmtime.WasiConfig()
        zones = str(resources.files("tzdata") / "zoneinfo")
        wasi.preopen_dir(zones, "/usr/share/zoneinfo", fs_mutable=False)
        self._store = wasmtime.Store(self._engine)
        self._store.set_wasi(wasi)
        linker = wasmtime.Linker(self._engine)
        linker.define_wasi()
        self._exports: Any = linker.instantiate(self._store, self._module).exports(self._store)
        self._run("_initialize")

    def _call(self, function: str, request: bytes) -> bytes:
        sent, size = self._run("wasm_malloc", len(request)), self._run("wasm_malloc", _SIZE_BYTES)
        ctypes.memmove(self._address(sent), request, len(request))
        if received := self._run(function, sent, len(request), size):
            response = self._read(received, int.from_bytes(self._read(size, _SIZE_BYTES), "little"))
        else:
            error = self._run("wasm_get_last_error"), self._run("wasm_get_last_error_size")
            response = self._read(*error)
        for pointer in (sent, size, received):
            self._run("wasm_free", pointer)
        if not received:
            raise Refusal(response.decode(errors="replace").partition("Message: ")[2])
        return response

    def _run(self, function: str, *arguments: int) -> Any:
        return self._exports[function](self._store, *arguments)

    def _address(self, pointer: int) -> int:
        # wasmtime returns a pointer as a signed number.
        return ctypes.addressof(self._exports["memory"].data_ptr().contents) + pointer % 2**32

    def _read(self, pointer: int, size: int) -> bytes:
        return ctypes.string_at(self._address(pointer), size)


def _compiled(engine: wasmtime.Engine, announce: Callable[[str], None]) -> wasmtime.Module:
    folder = cache_folder()
    versions = "-".join(f"{name}-{metadata.version(name)}" for name in ("zetasql", "wasmtime"))
    cached, draft = folder / f"{versions}.cwasm", folder / f"{versions}.tmp"
    with contextlib.suppress(wasmtime.WasmtimeError):
        return wasmtime.Module.deserialize_file(engine, str(cached))
    announce(
        f"Compiling the SQL analyzer, which takes up to a minute. It is kept in {folder}, "
        "so this happens once."
    )
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, wasmtime.WasmtimeError):
            folder.mkdir(parents=True, exist_ok=True)
            # Processes that start together compile it once.
            fcntl.flock(held.enter_context((folder / "analyzer.lock").open("w")), fcntl.LOCK_EX)
            return wasmtime.Module.deserialize_file(engine, str(cached))
        module = wasmtime.Module.from_file(engine, get_wasm_path())
        try:
            draft.write_bytes(module.serialize())
            draft.replace(cached)
        except OSError as error:
            announce(f"It could not be kept: {error.strerror}. Set XDG_CACHE_HOME to a folder.")
        return module
