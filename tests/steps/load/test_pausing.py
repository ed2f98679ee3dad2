import pytest

from headrace.files import parts
from headrace.files.readers import base
from headrace.files.typed import TypedFile
from headrace.steps.load import pausing, step
from tests.files.reading import loading

ROWS = 2000


class Killed(BaseException):
    pass


@pytest.mark.parametrize("mode", [{}, {"mode": "merge", "keys": "id"}])
def test_a_load_that_is_killed_midway_goes_on_from_its_checkpoint(site, monkeypatch, mode):
    monkeypatch.setattr(base, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    monkeypatch.setattr(pausing, "EVERY_PARTS", 3)
    monkeypatch.setattr(step, "MAX_LISTED_PARTS", 2)
    converted, convert = [], TypedFile.convert

    def dying_once(file, block):
        converted.append(block.cells.height)
        if sum(converted) - converted[-1] < ROWS * 0.7 <= sum(converted):
            raise Killed
        return convert(file, block)

    monkeypatch.setattr(TypedFile, "convert", dying_once)
    trailer = {"trailer": {"rows": 2}}
    loading(
        site, mode | {"columns": {"id": "INT64", "v": "STRING"}, "max_rejected": 1, "read": trailer}
    )
    lines = "".join(f"{n if n != 9 else 'x'},a value\n" for n in range(ROWS))
    site.put("landing/a.csv", f"id,v\n{lines}T,{ROWS}\n")
    with pytest.raises(Killed):
        site.drain()
    site.drain()
    [run] = site.runs()
    assert (run.error, run.steps["s"].attempts, run.steps["s"].rows_rejected) == (None, 1, 1)
    assert site.tuples("SELECT COUNT(*), COUNT(DISTINCT id) FROM raw.t") == [(ROWS - 1,) * 2]
    assert ROWS < sum(converted) < ROWS * 1.25
    assert not list(site.services.objects.list("_state", "staging/"))
