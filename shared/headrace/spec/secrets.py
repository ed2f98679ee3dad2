"""A setting that refers to a secret. The value is never part of a project or a record."""

import os
from typing import Annotated, Any

from pydantic import ValidationInfo, field_validator, model_validator

from headrace.core.errors import PermanentError
from headrace.core.logs import conceal_in_step
from headrace.manifest.plan import Requirements, find_all
from headrace.manifest.renames import renamed
from headrace.ports.secrets import SecretStore, secret_variable
from headrace.ports.services import Services
from headrace.spec.base import Model, named
from headrace.spec.fields import surroundings

SecretName = Annotated[str, named(r"[A-Za-z0-9_-]{1,255}", "it is no secret's name")]


class Secret(Model):
    env: Annotated[str, named(r"[A-Za-z_][A-Za-z0-9_]*", "it is no variable's name")] | None = None
    """An environment variable."""
    secret: SecretName | None = None
    """A secret in Secret Manager."""

    @model_validator(mode="before")
    @classmethod
    def _is_one_reference(cls, data: Any) -> Any:
        # The message does not repeat what it found, which may be the secret itself.
        if not isinstance(data, dict) or sum(value is not None for value in data.values()) != 1:
            raise ValueError("a secret is a reference. Write {env: NAME} or {secret: NAME}.")
        return data

    @field_validator("secret")
    @classmethod
    def _real_name(cls, name: str | None, info: ValidationInfo) -> str | None:
        around = surroundings(info)
        return renamed(name, around.renames.secrets) if name and around else name

    @property
    def variable(self) -> str:
        """The environment variable in which a deployment gives it to users' code."""
        return self.env or secret_variable(str(self.secret))

    def reveal(self, services: Services) -> str:
        """The value, which is then kept out of the step's logs and records."""
        if self.secret:
            # `echo` ends what it pipes into `gcloud secrets` with a line break.
            value = services.use(SecretStore).latest(self.secret).rstrip("\r\n")
        elif self.env in os.environ:
            value = os.environ[str(self.env)].rstrip("\r\n")
        else:
            raise PermanentError(f"The environment variable {self.env} is not set. Set it.")
        conceal_in_step(value)
        return value


def secrets_in(settings: object) -> Requirements:
    """What it takes to read every secret in these settings, however deep."""
    found = [secret for _, secret in find_all(Secret, settings)]
    names = frozenset(each.secret for each in found if each.secret)
    return Requirements(
        secrets=names,
        environment=frozenset(each.env for each in found if each.env),
        apis=frozenset({"secretmanager.googleapis.com"} if names else ()),
        packages=frozenset({"google-cloud-secret-manager"} if names else ()),
    )
