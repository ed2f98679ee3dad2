"""A project joined to the services that it runs on."""

import functools
import gc
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from headrace.adapters import PROVIDERS
from headrace.core import logs
from headrace.manifest.plan import Manifest
from headrace.ports.services import Deployment, Services

if TYPE_CHECKING:
    from headrace.engine.step import StepFactory

MANIFEST_FILE = "manifest.json"
# Those that every deployment has.
FUNCTIONS = ("on_upload", "on_message", "on_request", "worker")
# Only a project with a webhook has it.
WEBHOOK_FUNCTION = "on_webhook"


@dataclass(frozen=True)
class App:
    services: Services
    # A call, because on a laptop the project changes while it runs.
    manifest: Callable[[], Manifest]
    # In place of the real steps, for `headrace test`.
    make_step: "StepFactory | None" = None


@functools.cache
def deployed(bundle: Path, port: str = "ObjectStore") -> App:
    """The app of a function on GCP, from its environment and its bundle's manifest."""
    logs.configure(structured=True)
    manifest = msgspec.json.decode((bundle / MANIFEST_FILE).read_bytes(), type=Manifest)
    services = Services(Deployment.from_environment(os.environ), PROVIDERS)
    # Or the Storage client reads each bucket's settings for traces, which no role here allows.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    # The function needs this port's client. Its import makes many objects and no garbage, so
    # collecting during it, or looking at them later, only lengthens a cold start.
    gc.disable()
    try:
        importlib.import_module(PROVIDERS[port].partition(":")[0])
    finally:
        gc.freeze()
        gc.enable()
    return App(services, lambda: manifest)
