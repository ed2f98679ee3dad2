"""What programs and people write below the rows of a table."""

import re
from collections.abc import Sequence

type Row = Sequence[str]

# As the clients of SQL Server, PostgreSQL, Oracle, Db2, MySQL and Snowflake end a result.
_COUNT = re.compile(
    r"\((?P<a>\d{1,18}) (?:rows?|row\(s\))(?: affected)?\)"
    r"|(?P<b>\d{1,18}) (?:rows?|records?|row\(s\)|record\(s\)) "
    r"(?:affected|selected|returned|fetched|produced|exported|in set)\b(?:\.?$|\.? \(|\. Time).*",
    re.IGNORECASE,
)
_BELOW_COUNT = re.compile(r"(Completion time|Elapsed|Time): \d.*")
# Enough wherever the row stands.
_NOTICE = re.compile(
    r"^\W*(©|copyright\s+(\(c\)|©|\d{4})|\(c\)\s*\d{4}|end of (file|report|data|export|list)\W*$"
    r"|(\w+ )?(generated|exported|printed|downloaded|extracted) (on|at|by|from)\b)"
    r"|\ball rights reserved\b",
    re.IGNORECASE,
)
# Data holds such words too, so they count only in a row that something else sets apart.
LABEL = re.compile(
    r"[©*#]|(sum|count|end|page|source|notes?|generated|created|exported|printed|copyright"
    r"|confidential|(\d+ )?(rows?|records?))\b",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"[-+(]?[0-9][-+0-9.,:/ TZ)]*")


def stated_count(row: Row) -> int | None:
    """The 3 of "(3 rows affected)"."""
    found = _COUNT.fullmatch(_sole_text(row))
    return int(found["a"] or found["b"]) if found else None


def follows_count(row: Row) -> bool:
    return bool(_BELOW_COUNT.fullmatch(_sole_text(row)))


def is_notice(row: Row, above: Sequence[Row], *, is_set_off: bool) -> bool:
    """Whether it is prose, and the rows above it are not. An empty line may set it off."""
    first = row[0].strip()

    def is_new(pattern: re.Pattern[str]) -> bool:
        return not any(pattern.search(other[0].strip()) for other in above)

    if stated_count(row) is not None:
        return all(stated_count(other) is None for other in above)
    if _NOTICE.search(first) and is_new(_NOTICE) and (above or is_set_off):
        return True
    is_apart = is_set_off or (bool(above) and len(row) != len(above[0]))
    if not is_apart or not above or _DIGITS.fullmatch(first):
        return False
    words, most = len(first.split()), max(len(other[0].split()) for other in above)
    is_label = LABEL.match(first) and not any(LABEL.match(other[0].strip()) for other in above)
    if words > max(most, 3) or (is_label and (words > 1 or len(row) == 1 or ":" in first)):
        return True
    is_text_among_figures = words > 1 and all(_DIGITS.fullmatch(each[0].strip()) for each in above)
    is_sentence = _is_sentence(row) and not any(map(_is_sentence, above))
    return is_set_off and (is_text_among_figures or (is_sentence and words > 1))


def _is_sentence(row: Row) -> bool:
    """It ends as one does, or a space follows its commas."""
    text = "".join(row).strip()
    has_commas = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
    return len(text.split()) > 3 and (text.endswith((".", "!")) or has_commas)


def _sole_text(row: Row) -> str:
    return "" if "".join(row[1:]).strip() else row[0].strip()
