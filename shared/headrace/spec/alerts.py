"""The `alerts` block of headrace.yaml."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from headrace.manifest import cron
from headrace.spec.addresses import MailAddresses
from headrace.spec.base import Duration, Mistake, Model, Slug
from headrace.spec.fields import ObjectPattern, Template, connection_of


class EmailAlerts(Model):
    connection: Annotated[str, connection_of("smtp")]
    to: Annotated[MailAddresses, Field(min_length=1)]


class SlackAlerts(Model):
    connection: Annotated[str, connection_of("slack")]


class Expectation(Model):
    file: ObjectPattern | None = None
    """BUCKET/NAME or BUCKET/PATTERN. Its templates see the dates, `macros` and `vars`."""
    pipeline: Slug | None = None
    """Instead of `file`: a pipeline whose `tables` trigger must have been met."""
    date: Template = "{{ ds }}"
    """With `pipeline`: the date for which they must have been. `ds` is the day of the deadline."""
    by: Annotated[str, AfterValidator(cron.check)]
    """Five cron fields, in the project's time zone: the times by which it must have come."""
    within: Annotated[Duration, Field(gt=0)] | None = None
    """How long before that time it may have come. Default: since the time before."""

    @model_validator(mode="after")
    def _expects_one_thing(self) -> Self:
        if (self.file is None) == (self.pipeline is None):
            raise ValueError("say what is expected, with either `file` or `pipeline`.")
        if (setting := "date" if self.file else "within") in self.model_fields_set:
            raise Mistake(
                f"it has no effect with `{'file' if self.file else 'pipeline'}`.", setting
            )
        return self


class AlertsSpec(Model):
    email: EmailAlerts | None = None
    slack: SlackAlerts | None = None
    expect: dict[Slug, Expectation] = {}
    """Files and tables whose absence is worth an alert, each under a name of your choice."""

    @model_validator(mode="after")
    def _reaches_someone(self) -> Self:
        if not (self.email or self.slack):
            raise ValueError("say where alerts go, with `email`, `slack` or both.")
        return self
