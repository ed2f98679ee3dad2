"""Compare today's readers with those of a git revision, or record that revision's digests.

    python -m tests.oracle compare [--form jsonl ...] [--seeds 0 1000] [--rows N] [--messages]
    python -m tests.oracle record [--revision REVISION]

The revision is by default the one that digests.json names. Record again after a change to the
generated files, and from a later revision only if a result was changed on purpose.
"""

import argparse
import difflib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.oracle.files import FORMS
from tests.oracle.outcomes import DIGESTS, digest, outcome, without_messages

ROOT = Path(__file__).parents[2]
RECORDED_SEEDS = 40
SHOWN_LINES = 12


def outcomes_at(revision, cases):
    with tempfile.TemporaryDirectory() as folder:
        source = subprocess.check_output(["git", "archive", revision, "shared"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=source, check=True)
        with subprocess.Popen(
            [sys.executable, "-m", "tests.oracle.outcomes", json.dumps(cases)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": f"{folder}/shared"},
            stdout=subprocess.PIPE,
        ) as process:
            yield from map(json.loads, process.stdout)


def record(revision):
    cases = list(itertools.product(FORMS, range(RECORDED_SEEDS)))
    digests = {form: [] for form in FORMS}
    for (form, _), lines in zip(cases, outcomes_at(revision, cases), strict=True):
        digests[form].append(digest(lines))
    by_form = {form: " ".join(each) for form, each in digests.items()}
    DIGESTS.write_text(json.dumps({"revision": revision, "digests": by_form}, indent=2) + "\n")


def compare(revision, cases, with_messages):
    """How many of the files are read differently."""
    different = 0
    for case, before in zip(cases, outcomes_at(revision, cases), strict=True):
        both = [
            each if with_messages else without_messages(each) for each in (before, outcome(*case))
        ]
        if both[0] != both[1]:
            different += 1
            lines = difflib.unified_diff(*both, revision, "today", lineterm="", n=0)
            print(f"{case[0]}, seed {case[1]}", *itertools.islice(lines, SHOWN_LINES), sep="\n  ")
    print(f"{different} of {len(cases)} files are read differently than at {revision}.")
    return different


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["compare", "record"])
    parser.add_argument("--revision", default=json.loads(DIGESTS.read_text())["revision"])
    parser.add_argument("--form", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 200], metavar=("FROM", "BELOW"))
    parser.add_argument("--rows", type=int, help="of each file; by default up to 600")
    parser.add_argument("--messages", action="store_true", help="compare the wording as well")
    arguments = parser.parse_args()
    if arguments.action == "record":
        record(arguments.revision)
    else:
        chosen = itertools.product(arguments.form, range(*arguments.seeds), [arguments.rows])
        sys.exit(bool(compare(arguments.revision, list(chosen), arguments.messages)))
