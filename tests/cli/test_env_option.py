"""`--env` on every command, including those that are yet to be written."""

import pytest
import typer
from typer.testing import CliRunner

from headrace.cli.main import app
from tests.harness.files import write_files

COMMANDS = typer.main.get_command(app).commands
WITHOUT_A_PROJECT = {"demo", "init", "schema"}
# Where a made-up value for each required argument does not get a command as far as the project.
ARGUMENTS = {
    "compile": ["argo"],
    "inspect": ["headrace.yaml", "--pipeline", "p"],
}


def arguments_of(name):
    required = (each for each in COMMANDS[name].params if each.required)
    words = ([each.opts[0], "x"] if each.opts[0][0] == "-" else ["x"] for each in required)
    return ARGUMENTS.get(name, [word for each in words for word in each])


# `doctor` always acts on a deployment, which says what the environment is.
@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - WITHOUT_A_PROJECT - {"doctor"}))
@pytest.mark.parametrize("way", ["flag", "variable"])
def test_a_command_reads_the_project_in_the_chosen_environment(name, way, tmp_path, monkeypatch):
    """One that fails here has to get its project from `session.here`."""
    write_files(tmp_path, {"headrace.yaml": "name: test\nenvironments: {staging: {}}"})
    monkeypatch.chdir(tmp_path)
    flag, variables = (
        (["--env", "stagin"], {}) if way == "flag" else ([], {"HEADRACE_ENV": "stagin"})
    )
    result = CliRunner().invoke(app, [name, *arguments_of(name), *flag], env=variables)
    assert 'has no environment "stagin". Did you mean "staging"?' in str(result.exception)
    assert not (tmp_path / ".headrace").exists()
