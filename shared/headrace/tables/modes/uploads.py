"""Keeping an older upload from replacing a newer one.

Each row carries its upload's time and name, so the table itself is the high-water mark of any part
of it, such as a partition or the rows of one file.
"""

from headrace.files.names import SOURCE_URI, UPLOADED_AT
from headrace.tables.modes.base import Mode
from headrace.tables.rows import FileRows
from headrace.tables.statements import filtered


def upload_of(time: str, uri: str) -> str:
    """SQL for the text that `upload_name` gives."""
    return f"CONCAT(LPAD(CAST(UNIX_MICROS({time}) AS STRING), 20, '0'), ' ', {uri})"


UPLOAD = upload_of(UPLOADED_AT, SOURCE_URI)
# After `compare_uploads`: the parts to write, and the variable that lists the others.
NEWER_PARTS = "SELECT _part FROM _compared WHERE _is_newer"
LEFT_OUT = {"_left_out": "ARRAY<STRING>"}


def compare_uploads(mode: Mode, rows: FileRows, part: str, among_held: str) -> str:
    """Compare each staged part's newest upload with that of the table's rows `among_held`."""
    return f"""CREATE TEMP TABLE _compared AS
SELECT _part, MAX(IF(_is_staged, _upload, '')) >= MAX(_upload) AS _is_newer,
  LOGICAL_OR(NOT _is_staged) AS _is_held, MAX(_upload) AS _newest
FROM (
  SELECT {part} AS _part, {UPLOAD} AS _upload, TRUE AS _is_staged FROM {rows.staging.sql}
  UNION ALL
  SELECT {part}, {UPLOAD}, FALSE FROM {mode.table.sql}
  WHERE {filtered(mode.existing, among_held)}
)
GROUP BY _part;
SET _left_out =
  ARRAY(SELECT IFNULL(CAST(_part AS STRING), 'NULL') FROM _compared WHERE NOT _is_newer)"""


def newest_rows(rows: FileRows, part: str, condition: str) -> str:
    select = f"{rows.query.sql} WHERE {condition}"
    if rows.files_compete:
        select += f"\nQUALIFY {UPLOAD} = MAX({UPLOAD}) OVER (PARTITION BY {part})"
    return select
