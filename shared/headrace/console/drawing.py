"""Where the shapes of a run's graph and of a plot go. The templates draw them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

_HEIGHT, _GAP_X, _GAP_Y, _MARGIN = 60, 40, 20, 4
# A box is as wide as the graph's longest name needs, within these bounds.
_FEWEST_LETTERS, _MOST_LETTERS, _LETTER, _PADDING = 15, 28, 9, 42


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    # The top left corner of each step's box.
    corners: dict[str, tuple[int, int]]
    # SVG paths.
    edges: list[str]
    box: tuple[int, int]
    # How much of a name fits into a box.
    letters: int


@dataclass(frozen=True)
class Bar:
    """In percent of the plot."""

    x: float
    width: float
    height: float


def graph(steps: Mapping[str, Sequence[str]]) -> Graph:
    """Boxes in columns, left to right, each after all that it needs.

    An edge that skips columns has a row of its own in each.
    """
    column: dict[str, int] = {}
    for name, needs in steps.items():
        column[name] = max((column[need] + 1 for need in needs), default=0)
    routes = [
        [*((need, each) for each in range(column[need], column[name])), (name, column[name])]
        for name, needs in steps.items()
        for need in needs
    ]
    rows = _rows(list(column.items()), routes)
    letters = min(max(_FEWEST_LETTERS, *map(len, steps)), _MOST_LETTERS)
    width = _PADDING + letters * _LETTER
    corner = {
        position: (_MARGIN + position[1] * (width + _GAP_X), _MARGIN + row * (_HEIGHT + _GAP_Y))
        for position, row in rows.items()
    }
    return Graph(
        width=max(x for x, _ in corner.values()) + width + _MARGIN,
        height=max(y for _, y in corner.values()) + _HEIGHT + _MARGIN,
        corners={name: corner[name, number] for name, number in column.items()},
        edges=[_path([corner[position] for position in route], width) for route in routes],
        box=(width, _HEIGHT),
        letters=letters,
    )


type _Place = tuple[str, int]


def _rows(boxes: list[_Place], routes: list[list[_Place]]) -> dict[_Place, int]:
    """Each as near as it can be to the row of what leads to it, so that few edges cross."""
    sources: dict[_Place, set[_Place]] = {box: set() for box in boxes}
    for route in routes:
        for source, target in pairwise(route):
            sources.setdefault(target, set()).add(source)
    columns: dict[int, list[_Place]] = defaultdict(list)
    for position in sources:
        columns[position[1]].append(position)
    rows: dict[_Place, int] = {}
    for number in sorted(columns):
        wanted = {
            position: sum(rows[source] for source in sources[position])
            / (len(sources[position]) or 1)
            for position in columns[number]
        }
        free = 0
        for position in sorted(wanted, key=wanted.__getitem__):
            rows[position] = max(free, int(wanted[position]))
            free = rows[position] + 1
    return rows


def _path(corners: Sequence[tuple[int, int]], width: int) -> str:
    curves = []
    for (x, y), (next_x, next_y) in pairwise(corners):
        start, end, bend = y + _HEIGHT // 2, next_y + _HEIGHT // 2, next_x - _GAP_X // 2
        curves.append(f"{x + width},{start} C{bend},{start} {bend},{end} {next_x},{end}")
    return f"M{' L'.join(curves)}"


def plot(values: Sequence[float | None], slots: int) -> list[Bar]:
    """Newest first, drawn from the right. A value of nought stays visible, and None does not."""
    highest, pitch = max(filter(None, values), default=1), 100 / slots
    return [
        Bar(
            x=round(100 - (position + 0.85) * pitch, 2),
            width=round(pitch * 0.7, 2),
            height=0 if value is None else round(max(100 * value / highest, 6), 2),
        )
        for position, value in enumerate(values)
    ]
