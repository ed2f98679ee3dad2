"""Every figure that has a target, in one table and one run."""

import importlib

from benchmarks.figures import show

NAMES = (
    *("formats", "merge", "memory", "cold_start", "growth", "refusals", "pipeline_tests"),
    "python_step",
)

if __name__ == "__main__":
    modules = (importlib.import_module(f"benchmarks.{name}") for name in NAMES)
    show(figure for module in modules for figure in module.figures())
