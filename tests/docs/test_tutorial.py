import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.harness.files import REPOSITORY
from tests.harness.programs import install

pytestmark = pytest.mark.servers


def test_the_tutorial_works_word_for_word_in_a_fresh_clone(tmp_path):
    clone = tmp_path / "headrace"
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, clone], check=True)
    # The one command that needs the registries. The tutorial then finds it done.
    install("make", "setup", "COMPILE=", cwd=clone)
    follow("docs/tutorial.md", clone)


def test_a_team_gets_from_init_to_its_builds_word_for_word(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    follow("docs/team.md", tmp_path)
    assert len(list(tmp_path.glob("sales/build-*/*.tf"))) >= 2


def follow(page, folder):
    """Run the page's commands, and find the output that it shows, in its order."""
    script, promised = [], []
    for prose, language, text in blocks(REPOSITORY / page):
        if language == "sh":
            script.append(text)
        elif language == "text":
            promised += text.splitlines()
        else:
            [name] = re.findall(r"Save this as `(.*)`:\s*$", prose)
            script.append(f"cat > {name} <<'END'\n{text}END\n")
    result = subprocess.run(
        ["bash", "-e", "-c", "".join(script)], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    shown = iter(line.split() for line in result.stdout.splitlines())
    assert promised
    for line in promised:
        assert line.split() in shown, f"{line}\n{result.stdout}"
