"""From a file's headers to a table's column names."""

import functools
import unicodedata
from collections.abc import Collection

from headrace.ports.warehouse import Field

SOURCE_URI = "_source_uri"
SOURCE_LINE = "_source_line"
UPLOADED_AT = "_uploaded_at"
RUN_ID = "_run_id"

PROVENANCE = (
    Field(name=SOURCE_URI, type="STRING", description="The file that the row came from"),
    Field(name=SOURCE_LINE, type="INT64", description="The line on which the row starts"),
    Field(name=UPLOADED_AT, type="TIMESTAMP", description="When the file was uploaded"),
    Field(name=RUN_ID, type="STRING", description="The run that loaded the row"),
)
# An append has it once it has loaded a sheet that is not its workbook's first.
SOURCE_SHEET = Field(
    name="_source_sheet", type="STRING", description="The row's sheet, unless that is the first"
)
# A table has it once it has loaded a zip archive.
SOURCE_MEMBER = Field(
    name="_source_member", type="STRING", description="The row's file in the archive"
)
# A table has them once it has been given a fix.
FIX_URI, FIX_LINE = FIX_LINEAGE = (
    Field(name="_fix_uri", type="STRING", description="The fix that the row came from, if any"),
    Field(name="_fix_line", type="INT64", description="The line on which it starts in that fix"),
)
# A table has them once it has loaded a batch of events.
EVENT_FIELDS = (
    Field(name="_event_id", type="STRING", description="The id by which duplicates are dropped"),
    Field(name="_event_time", type="TIMESTAMP", description="When the event was published"),
    Field(name="_event_attributes", type="JSON", description="The event's attributes"),
)


def arrival_order(columns: Collection[str]) -> tuple[str, ...]:
    """What makes one row later than another. Never the generation, which need not increase."""
    member = [SOURCE_MEMBER.name] if SOURCE_MEMBER.name in columns else []
    return (UPLOADED_AT, SOURCE_URI, *member, SOURCE_LINE)


@functools.lru_cache(maxsize=16_384)
def column_name(header: str) -> str:
    """Empty if the header has no letter or digit."""
    # Marks count as letters: many scripts write their vowels with them.
    spaced = "".join(
        character if unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFC", header.lower())
    )
    name = "_".join(spaced.split())
    return f"c_{name}" if name[:1].isdigit() else name
