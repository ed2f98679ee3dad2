"""Carrying out an order: importing the user's file, calling its function and storing the result."""

import datetime
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from headrace.runner.folder import ORDER, ROWS, VALUE, Folder, LocalFolder
from headrace.runner.inputs import File, rows_in
from headrace.runner.results import BadResult, as_json, parquet_parts


def carry_out(folder: Folder) -> int:
    """The working directory is the project's. Returns the process's exit status."""
    with folder.open(ORDER) as stream:
        order = json.load(stream)
    try:
        function = _imported(*order["call"].rsplit(":", 1))
        result = function(**_arguments(function, order, folder))
        if order["left_out"] is None:
            folder.write(VALUE, as_json(result).encode())
        else:
            for number, part in enumerate(parquet_parts(result, order["left_out"])):
                folder.write(f"{ROWS}{number:06d}.parquet", part)
    except BadResult as error:
        print(error, file=sys.stderr)
        return 1
    except (Exception, SystemExit) as error:
        print(_users_traceback(error), file=sys.stderr)
        return 1
    return 0


def main() -> int:
    return carry_out(LocalFolder(Path(sys.argv[-1])))


def _imported(file: str, name: str) -> Callable[..., Any]:
    path = Path(file).absolute()
    # As for a script, and for a module of the project.
    sys.path[:0] = [str(path.parent), str(Path.cwd())]
    spec = importlib.util.spec_from_file_location(".".join(Path(file).with_suffix("").parts), path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function: Callable[..., Any] = getattr(module, name)
    return function


def _arguments(function: Callable[..., Any], order: Mapping[str, Any], folder: Folder) -> Any:
    offered = order["offered"] | {
        "date": datetime.date.fromisoformat(order["offered"]["ds"]),
        "secrets": {name: os.environ[own].rstrip("\r\n") for name, own in order["secrets"].items()},
        "files": [
            File(f["bucket"], f["name"], f["uri"], folder, f["copy"]) for f in order["files"]
        ],
    }
    asked = inspect.signature(function).parameters
    arguments = {name: value for name, value in offered.items() if name in asked} | order["args"]
    for name, given in order["inputs"].items():
        reader = rows_in(folder, given["folder"], given["fields"])
        arguments[name] = reader if given["stream"] else reader.read_all()
    return arguments


def _users_traceback(error: BaseException) -> str:
    shown = traceback.TracebackException.from_exception(error)
    ours = (str(Path(__file__).parent), "<frozen importlib")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
    text = "".join(shown.format()).replace(f'File "{Path.cwd()}/', 'File "').rstrip()
    if isinstance(error, ModuleNotFoundError):
        text += "\nAdd its package to the step's `packages`, or its file to `files`."
    return text
