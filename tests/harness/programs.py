"""Installing the outside programs of the `servers` suites, each once, under .tools/."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from headrace.core.ids import digest
from tests.harness.files import REPOSITORY
from tests.harness.offline import INSTALLING

TOOLS = Path(os.environ.get("HEADRACE_TEST_TOOLS", REPOSITORY / ".tools"))
UV = REPOSITORY / ".tools" / "uv" / "bin" / "uv"


def install(*command, **options):
    """Run an installer, which alone may reach the package registries."""
    result = subprocess.run(
        list(map(str, command)), env=INSTALLING, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def _once(name, packages, build):
    prefix = TOOLS / f"{name}-{digest(packages, length=8)}"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with Path(f"{prefix}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            build(prefix)
            (prefix / ".ready").touch()
    return prefix


def python_environment(name, *packages, python=None, compiled=False):
    """The prefix of a virtual environment that has these packages, on our Python or another.

    Compiling every module takes longer than a test that imports a few, so only benchmarks ask.
    """

    def build(prefix):
        interpreter = []
        if python:
            interpreter = ["--python", conda_environment("python", f"python={python}")]
        install(UV, "venv", *interpreter, prefix, cwd=REPOSITORY)
        options = ["--compile-bytecode"] if compiled else []
        install(UV, "pip", "install", "--python", prefix, *options, *packages)

    return _once(name, packages, build)


def conda_environment(name, *packages):
    """The prefix of an environment that has these packages from conda-forge."""

    def build(prefix):
        channel = ["--override-channels", "-c", "conda-forge"]
        install("micromamba", "create", "-y", "-p", prefix, *channel, *packages)

    return _once(name, packages, build)


def node_modules(name, *packages):
    """The folder that has these packages from npm."""

    def build(prefix):
        npm = shutil.which("npm") or conda_environment("node", "nodejs") / "bin" / "npm"
        options = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"]
        path = f"PATH={Path(npm).parent}:{os.environ['PATH']}"
        install("env", path, npm, "install", "--no-update-notifier", *options, *packages)

    return _once(name, packages, build) / "node_modules"
