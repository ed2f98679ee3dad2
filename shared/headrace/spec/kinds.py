"""The bases of the two things that the spec leaves open: kinds of step, and of connection."""

import math
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, Self

from headrace.manifest.plan import Plan, Requirements
from headrace.spec.base import Mistake, Model


class Repeat(Enum):
    # Its new result takes the place of the old one.
    REPLACES = auto()
    # It sends or starts something outside once more.
    ACTS_AGAIN = auto()
    # It may write its rows a second time.
    MAY_DOUBLE = auto()


class StepSettings(Model):
    default_timeout: ClassVar[float] = 6 * 3600
    # A longer one is refused on the step, and cut short where `defaults` gives it.
    longest_timeout: ClassVar[float] = math.inf
    why_no_longer: ClassVar[str] = ""
    # The settings in which people are apt to type a credential, and the one that is meant for it.
    credential_settings: ClassVar[tuple[str, ...]] = ()
    secrets_setting: ClassVar[str] = ""
    repeat: ClassVar[Repeat] = Repeat.REPLACES

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        """What the step needs, given the text of the project files that it embeds."""
        return Requirements()

    def warnings(self, root: Path, variables: Mapping[str, Any]) -> Iterable[Mistake]:
        """What is allowed, and probably not meant."""
        return ()

    def on_repeat(self, files: Mapping[str, str]) -> Repeat:
        """What running it again does, once it has succeeded."""
        return self.repeat

    def why_no_rows(self, files: Mapping[str, str]) -> str:
        """Why a later step cannot read its rows. Empty if it can."""
        return "Only queries and functions keep rows. A load's have _run_id = @run_id in its table."

    @classmethod
    def own_names(cls, settings: Mapping[str, Any]) -> Mapping[str, Collection[str] | None]:
        """Names that this step adds for its own templates, from settings not yet validated."""
        return {}


class ConnectionSettings(Model):
    @classmethod
    def named(cls, name: str, plan: Plan) -> Self:
        """The connection as the run froze it."""
        return cls.model_validate(plan.connections[name])

    def requirements(self) -> Requirements:
        """What it needs besides its secrets, which are found by their type."""
        return Requirements()
