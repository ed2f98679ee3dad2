"""The readers against what their row-by-row forerunners gave for the same seeded files."""

import json

import pytest

from tests.oracle.files import FORMS
from tests.oracle.outcomes import DIGESTS, digest, outcome


@pytest.mark.parametrize("form", FORMS)
def test_generated_files_give_the_recorded_rows_rejects_and_lines(form):
    recorded = json.loads(DIGESTS.read_text())["digests"][form].split()
    outcomes = [outcome(form, seed) for seed in range(len(recorded))]

    changed = [seed for seed, lines in enumerate(outcomes) if digest(lines) != recorded[seed]]
    assert not changed, (
        f"See: python -m tests.oracle compare --form {form} --seeds 0 {len(recorded)}"
    )
    for start in ("row", "reject"):
        files = sum(any(line.startswith(start) for line in lines) for lines in outcomes)
        assert files > len(recorded) / 4, f"Too few of the files have a {start} to compare."
