"""Which rejected row each row of a fix stands for, and so which place it takes in its file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from headrace.state.uploads import Line

# A word that more rejected rows share than this tells nothing.
_COMMON = 20


def match(
    rows: Mapping[Line, str], rejected: Mapping[Line, str], last_line: int
) -> dict[Line, Line]:
    """Both map lines to their text. Rows beyond the rejected ones follow the file's last line."""
    members = {member for member, _ in rejected}
    if len(members) < 2 or not {member for member, _ in rows} <= members:
        return _match(rows, rejected, last_line)
    places: dict[Line, Line] = {}
    for member in members:
        own, its = ({k: v for k, v in each.items() if k[0] == member} for each in (rows, rejected))
        places |= _match(own, its, last_line)
    return places


def _match(
    rows: Mapping[Line, str], rejected: Mapping[Line, str], last_line: int
) -> dict[Line, Line]:
    given, wanted = sorted(rows), sorted(rejected)
    places = {} if len(given) == len(wanted) else _by_words(rows, rejected)
    taken = set(places.values())
    free = (line for line in wanted if line not in taken)
    for number, line in enumerate(given, 1):
        if line not in places:
            places[line] = next(free, (wanted[-1][0], last_line + number))
    return places


def _by_words(rows: Mapping[Line, str], rejected: Mapping[Line, str]) -> dict[Line, Line]:
    """Where rows were left out or added, their positions no longer tell."""
    having = defaultdict[str, list[Line]](list)
    for line in sorted(rejected):
        for word in _words(rejected[line]):
            having[word].append(line)
    places: dict[Line, Line] = {}
    taken = set[Line]()
    for line in sorted(rows):
        lists: Iterable[Sequence[Line]] = (having.get(word, ()) for word in _words(rows[line]))
        votes = Counter(c for each in lists if len(each) <= _COMMON for c in each if c not in taken)
        if votes:
            places[line] = min(votes, key=lambda candidate: (-votes[candidate], candidate))
            taken.add(places[line])
    return places


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
