"""What a user writes under `command`, and what a deployment needs for it."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from headrace.manifest.plan import Requirements
from headrace.spec.base import Identifier, Mistake, Names, named
from headrace.spec.fields import ObjectPath, Text, real_dataset, surroundings
from headrace.spec.kinds import StepSettings
from headrace.spec.outlines import outline
from headrace.spec.secrets import Secret, secrets_in
from headrace.steps.base import BIGQUERY
from headrace.steps.command.shell import Word, words
from headrace.steps.command.shipping import BUILD_RECORD as BUILD_RECORD
from headrace.steps.command.shipping import Search, files_at

_CLOUD_RUN = Requirements(
    apis=frozenset({"run.googleapis.com"}), packages=frozenset({"google-cloud-run"})
)


def _not_reserved(name: str) -> str:
    if name.startswith(("HEADRACE_", "CLOUD_RUN_")):
        raise ValueError(f"{name} is reserved, like all HEADRACE_ and CLOUD_RUN_ names. Rename it.")
    return name


Variable = Annotated[
    str,
    named(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name has letters, digits and _"),
    AfterValidator(_not_reserved),
]
Image = Annotated[
    str, named(r"[a-z0-9][\w./:@-]*", "write an image like r-base:4.5.1, without a template")
]
Dataset = Annotated[
    str,
    named(r"([a-z0-9-]+\.)?[A-Za-z0-9_]+", "write it like reporting or project.reporting"),
    AfterValidator(real_dataset),
]


class CommandSettings(StepSettings):
    credential_settings = ("run", "env")
    secrets_setting = "secrets"

    run: Annotated[list[Text], Field(min_length=1)]
    """The program and its arguments. No shell reads them."""
    image: Image | None = None
    """The container in which it runs on GCP. It must have /bin/sh."""
    env: dict[Variable, Text] = {}
    """Environment variables."""
    secrets: dict[Variable, Secret] = {}
    """Environment variables whose values are secret."""
    inputs: dict[Identifier, ObjectPath] = {}
    """Objects, or folders ending in /, that it reads at the path `inputs.NAME`."""
    outputs: dict[Identifier, ObjectPath] = {}
    """Objects, or folders ending in /, that it writes at the path `outputs.NAME`."""
    datasets: list[Dataset] = []
    """BigQuery datasets that it uses. They are created if need be."""
    files: Names = []
    """Project files and folders that it needs on GCP, besides those that `run` and `env` name."""

    _uploads: frozenset[str] = PrivateAttr(frozenset())

    @field_validator("run", mode="before")
    @classmethod
    def _is_no_shell_line(cls, value: object) -> object:
        if isinstance(value, str):
            raise ValueError("write a list, such as [python, clean.py, --all]. No shell reads it.")
        return value

    @model_validator(mode="after")
    def _each_variable_once(self) -> Self:
        if twice := sorted(self.env.keys() & self.secrets.keys()):
            raise Mistake("it is under `secrets` too. Keep one of them.", "env", twice[0])
        return self

    @model_validator(mode="after")
    def _find_project_files(self, info: ValidationInfo) -> Self:
        if around := surroundings(info):
            root = around.root.resolve()
            for position, name in enumerate(self.files):
                if not files_at(root, name):
                    message = f"the project has no file at {name}. Paths start at its folder."
                    raise Mistake(message, "files", position)
            if self.image:
                listed = (file for name in self.files for file in files_at(root, name))
                self._uploads = frozenset({*listed, *Search(root, self._words({})).files})
        return self

    def warnings(self, root: Path, variables: Mapping[str, Any]) -> Iterator[Mistake]:
        if self.image:
            search = Search(root.resolve(), self._words(variables))
            yield from (Mistake(message, "run") for message in search.warnings(self._uploads))

    def _words(self, variables: Mapping[str, Any]) -> Iterator[Word]:
        yield from words([outline(argument, variables) for argument in self.run])
        for value in self.env.values():
            yield from words([outline(value, variables)], depth=1)

    @classmethod
    def own_names(cls, settings: Mapping[str, Any]) -> Mapping[str, Collection[str] | None]:
        given = {key: settings.get(key) for key in ("inputs", "outputs")}
        return {key: names if isinstance(names, dict) else () for key, names in given.items()}

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        data = Requirements(
            reads_objects=frozenset(self.inputs.values()),
            writes_objects=frozenset(self.outputs.values()),
            writes_tables=frozenset(f"{dataset}.*" for dataset in self.datasets),
        )
        if self.datasets:
            # The worker only looks the datasets up, and runs no query.
            data |= Requirements(apis=BIGQUERY.apis, packages=BIGQUERY.packages)
        if self.image is None:
            return data
        secrets = secrets_in(self.secrets)
        job = Requirements(
            images=frozenset({self.image}),
            uploads=self._uploads,
            job_secrets=secrets.secrets,
            job_environment=secrets.environment,
        )
        return data | job | _CLOUD_RUN
