"""What a benchmark measures, and how it is printed: as the tables of docs/performance.md."""

from dataclasses import dataclass

HEADER = "| Work | Headrace | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Figure:
    work: str
    # What each side took, with its unit. A count or a size has no baseline.
    ours: str
    baseline: str
    # Lower is better, and the target is an upper limit.
    result: float
    target: float | None
    unit: str = "x"

    @property
    def is_missed(self):
        return self.target is not None and round(self.result, 2) > self.target

    def row(self):
        result = f"{self.result:,.{2 if self.unit in ('x', ' s') else 0}f}{self.unit}"
        if self.target is None:
            target = met = ""
        else:
            target, met = f"{self.target:g}{self.unit}", "no" if self.is_missed else "yes"
        return f"| {' | '.join((self.work, self.ours, self.baseline, result, target, met))} |"


def ratio(work, seconds, baseline_seconds, target, baseline=""):
    """Headrace's time as a multiple of the baseline's."""
    theirs = f"{baseline}: {baseline_seconds:.2f} s".removeprefix(": ")
    return Figure(work, f"{seconds:.2f} s", theirs, seconds / baseline_seconds, target)


def show(figures):
    """Print a Markdown table, each row as soon as it is measured."""
    print(HEADER, flush=True)
    for figure in figures:
        print(figure.row(), flush=True)
