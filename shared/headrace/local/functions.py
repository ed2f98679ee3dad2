"""The functions of `python` steps as processes in the project's folder."""

import sys

from msgspec.structs import replace

from headrace.local.programs import LocalPrograms
from headrace.ports.programs import Execution, Launch, exchange_prefix


class LocalFunctions(LocalPrograms):
    def run(self, launch: Launch) -> Execution:
        starter = [sys.executable, "-P", "-m", "headrace.local.python_environment"]
        folder = str(self.mount / exchange_prefix(launch.id))
        return super().run(replace(launch, arguments=[*starter, *launch.arguments, folder]))
