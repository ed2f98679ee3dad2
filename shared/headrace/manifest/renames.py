"""The real names that an environment gives to datasets, topics, buckets and secrets."""

import re
from collections.abc import Mapping

from msgspec import Struct

# As a key it stands for every name that is not listed, and in a value for the name itself.
ANY = "*"

_DATASET = r"(?:[a-z0-9][a-z0-9.:-]*?\.)??\w+"
_PATH = re.compile(rf"({_DATASET})\.(?:(?i:INFORMATION_SCHEMA)\.\w+|[^.]+)")
# As the dataset of a table, it stands for the rows of the step of that name.
STEP_ROWS = "_steps"
_NO_DATASETS = ("_SESSION", "INFORMATION_SCHEMA", STEP_ROWS.upper())


class Renames(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each is from the name in the project to the real one."""

    datasets: dict[str, str] = {}
    topics: dict[str, str] = {}
    buckets: dict[str, str] = {}
    secrets: dict[str, str] = {}

    def table(self, name: str) -> str:
        """For a name that someone has typed, which may be the real one already."""
        return name if self.is_real(dataset_of(name) or "") else renamed_path(name, self.datasets)

    def is_real(self, dataset: str) -> bool:
        results = (renamed(name, self.datasets) for name in self.datasets)
        patterns = (re.escape(result).replace(r"\*", r"\w+") for result in results)
        return dataset not in self.datasets and any(re.fullmatch(p, dataset) for p in patterns)


def in_environment(name: str, environment: str | None, separator: str = "-") -> str:
    """For what each environment has one of, such as a build's folder."""
    return f"{name}{separator}{environment}" if environment else name


def renamed(name: str, names: Mapping[str, str]) -> str:
    return names.get(name, names.get(ANY, ANY)).replace(ANY, name)


def renamed_dataset(name: str, datasets: Mapping[str, str]) -> str:
    """One that is named with its project may be anyone's, so `*` does not stand for it."""
    is_fixed = name == STEP_ROWS or ("." in name and name not in datasets)
    return name if is_fixed else renamed(name, datasets)


def dataset_of(path: str) -> str | None:
    """Of a table or a routine as SQL writes it, with the project if it names one."""
    plain = re.sub(r"[`\s]", "", path)
    found = None if plain.upper().endswith("_SCHEMA.SCHEMATA") else _PATH.fullmatch(plain)
    return found[1] if found and found[1].rpartition(".")[2].upper() not in _NO_DATASETS else None


def renamed_path(path: str, datasets: Mapping[str, str]) -> str:
    """Only the dataset changes, and quotes stay where they are."""
    dataset = dataset_of(path)
    if dataset is None or (real := renamed_dataset(dataset, datasets)) == dataset:
        return path
    *_, rest = path.split(".", dataset.count(".") + 1)
    written = path.removesuffix(f".{rest}").rstrip()
    if written.count("`") % 2:
        real = f"`{real}"
    elif "`" in written or not real.isidentifier():
        real = f"`{real}`"
    return real + path.removeprefix(written)
