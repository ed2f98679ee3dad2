"""A load's columns: declared, held by the table, or inferred from every value."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_NAME_LENGTH
from headrace.files.names import column_name
from headrace.files.private import unless_private
from headrace.files.readers.base import Request, check_width
from headrace.files.rejects import Fault
from headrace.files.settings import FileSettings
from headrace.files.values.bulk import DTYPES
from headrace.ports.warehouse import Field

_IF_NO_HEADER = "Without a header, set read.header: false and declare the columns."
# By format.
_IF_NO_COLUMNS = {
    "csv": f"Otherwise check read.header_row and read.delimiter. {_IF_NO_HEADER}",
    "excel": f"Otherwise check read.header_row and read.sheet. {_IF_NO_HEADER}",
    "json": "If its records are wrapped in an object, set read.records to their path.",
    "parquet": "Otherwise narrow the pattern that matched this file.",
    "avro": "Otherwise narrow the pattern that matched this file.",
    "xml": "Otherwise check read.records.",
    "fixed": f"Otherwise check read.header_row and read.widths. {_IF_NO_HEADER}",
}


@dataclass(frozen=True)
class Guess:
    """What the values so far say about a new column."""

    # None until it has a value.
    type: str | None = None
    refuted: frozenset[str] = frozenset()
    # The file named the type, so no value is weighed.
    is_stated: bool = False
    # It has had only spaces, which were taken for text.
    has_blanks: bool = False
    # Why it is text, if most of its values look like something else.
    near_miss: str | None = None


@dataclass
class Binding:
    """Which header of one file fills which column."""

    headers: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, None] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)


class Columns:
    def __init__(
        self,
        settings: FileSettings,
        table_fields: Sequence[Field],
        keys: Sequence[str],
        wanted: Sequence[str] = (),
        *,
        is_embedded: bool = False,
    ) -> None:
        # The table is in the embedded BigQuery, which holds less.
        self.is_embedded = is_embedded
        self.settings, self._wanted = settings, [name.lower() for name in wanted]
        self._held = {f.name.lower(): f for f in table_fields if not f.name.startswith("_")}
        declared = settings.columns
        for name, column in declared.items():
            if (
                name in self._held
                and not column.drop
                and (held := self._held[name].type) != column.type
            ):
                raise BadInput(
                    f"Column {name} is declared {column.type}, and the table has {held}. Headrace "
                    "never changes a column's type: declare the table's, or alter the table."
                )
        self._policy = settings.new_columns or ("ignore" if declared else "add")
        self.read_from_file = [name for name, column in declared.items() if column.value is None]
        undeclared = [name for name in self._held if name not in declared]
        self._expected = dict.fromkeys([*self.read_from_file, *undeclared * settings.is_open])
        if settings.is_open and not settings.new_columns:
            self._policy = "add"
        self.keys = [key.lower() for key in keys if not key.startswith("_")]
        self.required = {
            *self.keys,
            *(name for name, column in declared.items() if column.required),
            *(name for name, held in self._held.items() if held.mode == "REQUIRED"),
        }
        # The table's columns that declare a precision or a length.
        self.limited = {n: f for n, f in self._held.items() if f.precision or f.max_length}
        self.limited = {n: f for n, f in self.limited.items() if n not in settings.private_columns}
        aliases = [(alias, name) for name, column in declared.items() for alias in column.aliases]
        aliases += [(c.renamed_from, name) for name, c in declared.items() if c.renamed_from]
        self._exact = {alias.strip().casefold(): name for alias, name in aliases}
        loose = {(column_name(alias), name) for alias, name in aliases}
        meanings = Counter(alias for alias, _ in loose)
        self._loose = {column_name(name): name for name in self._held}
        self._loose |= {alias: name for alias, name in loose if alias and meanings[alias] == 1}
        self._loose |= {name: name for name in (*self._held, *declared)}
        # Every column that a file has filled, in order. None for those with a settled type.
        self.found: dict[str, Guess | None] = {}

    def request(self, name: str, found: Collection[str] = ()) -> Request:
        # In a first load of several files, the earlier ones show the later ones' header.
        expected = self._expected or found
        return Request(
            name,
            self.settings.read,
            is_known=lambda header: self._name(header) in expected,
            known=len(expected),
            type_of=lambda header: self._settled_type(self._name(header)),
            holds_json=lambda header: self.type_of(self._name(header)) == "JSON",
        )

    def _settled_type(self, name: str) -> str | None:
        column = self.settings.columns.get(name) or self._held.get(name)
        return column.type if column else None

    def _name(self, header: str) -> str:
        name = column_name(header)
        return self._exact.get(header.strip().casefold()) or self._loose.get(name, name)

    def _names(self, headers: Sequence[str]) -> list[str]:
        names = [self._name(header) or f"column_{n}" for n, header in enumerate(headers, 1)]
        if self.settings.read.repeated_headers == "number":
            taken, counts = set(names), Counter[str]()
            for position, name in enumerate(names):
                counts[name] += 1
                while counts[name] > 1 and names[position] in taken:
                    names[position] = self._name(f"{name}_{counts[name]}")
                    counts[name] += names[position] in taken
                taken.add(names[position])
        return names

    def bind(
        self, file: str, headers: Sequence[str], unfilled: set[int], binding: Binding
    ) -> dict[str, str]:
        """From each column that these headers fill to the position of its cells."""
        if not self.settings.read.header and not any(headers) and self.read_from_file:
            if len(headers) < len(self.read_from_file):
                raise BadInput(
                    f"{file} has {len(headers)} fields in a row, and with read.header: false "
                    f"they must be the {len(self.read_from_file)} declared columns."
                )
            headers = [*self.read_from_file, *headers[len(self.read_from_file) :]]
        positions: dict[str, str] = {}
        for position, (header, name) in enumerate(zip(headers, self._names(headers), strict=True)):
            if position in unfilled and not header.strip() and name not in self._expected:
                continue
            column = self.settings.columns.get(name)
            is_new = name not in self._expected and self._expected and self._policy != "add"
            if column and column.drop:
                binding.dropped.add(name)
                continue
            if is_new or (column and column.value is not None):
                binding.ignored[name] = None
                continue
            other = binding.headers.setdefault(name, header)
            if name in positions or other.strip().casefold() != header.strip().casefold():
                both = unless_private(f"{other!r} and {header!r}")
                raise BadInput(
                    f"{file}: the headers {both} both become "
                    f"the column {unless_private(name)}. "
                    "Rename one, or declare a column that has it among its `aliases`. "
                    f"With read.repeated_headers: number, the second becomes "
                    f"{unless_private(name)}_2."
                )
            positions[name] = str(position)
            if name not in self.found:
                self._add(file, name)
        return positions

    def _add(self, file: str, name: str) -> None:
        held = self._held.get(name)
        if held and (held.mode == "REPEATED" or held.type not in DTYPES):
            raise BadInput(
                f"Column {name} of the table has a type that a file cannot fill. Load into a "
                "table in which it is JSON or STRING, and convert it with a `sql` step."
            )
        if len(name) > MAX_NAME_LENGTH:
            raise BadInput(
                f"{file}: the header {unless_private(name[:60])}... is over {MAX_NAME_LENGTH} "
                "characters long. Shorten it, or check read.delimiter and read.header_row."
            )
        self.found[name] = None if held or name in self.settings.columns else Guess()
        check_width(file, len(self.found))

    def review(self, file: str, binding: Binding, form: str) -> list[str]:
        """Refuse a file whose columns will not do, or else give notes about them."""
        declared, notes = self.settings.columns, []
        headers = ", ".join([*binding.headers, *binding.ignored])
        present = binding.headers.keys() | binding.dropped
        self._refuse_unmarked(file, present, form)
        if headers and self._expected and not present & self._expected.keys():
            raise BadInput(
                f"{file} has none of the columns {', '.join(self._expected):.300}. It has "
                f"{unless_private(headers):.300}. If those are meant, give `aliases`. "
                f"{_IF_NO_COLUMNS[form]}"
            )
        if new := [name for name in binding.ignored if name not in declared]:
            found = f"{file} has new columns: {', '.join(new):.1000}."
            if self._policy == "fail":
                raise BadInput(f"{found} Declare them, or set new_columns to add or ignore.")
            notes.append(f"{found} They were ignored; `new_columns: add` would load them.")
        if shadowed := [name for name in binding.ignored if name in declared]:
            notes.append(f"{file} has {', '.join(shadowed)}, and the declared `value` was taken.")
        lacking = [name for name in self._expected if name not in present]
        needed = [name for name in sorted(self.required) if name not in binding.headers]
        needed = [n for n in needed if n not in declared or declared[n].value is None]
        if headers and form not in ("json", "xml") and needed:
            why = "a key" if needed[0] in self.keys else "required"
            raise BadInput(
                f"{file} has no column {needed[0]}, which is {why}. It has {headers:.300}. "
                "If one of those is meant, add it to the column's `aliases`."
            )
        if headers and lacking and self.read_from_file:
            notes.append(f"{file} lacks the columns {', '.join(lacking):.1000}.")
        return notes

    def _refuse_unmarked(self, file: str, present: set[str], form: str) -> None:
        """Under another header, a private column would be added in the clear."""
        lacking = [name for name in self.settings.private_columns if name not in present]
        # A record may well leave a key out, so there it takes a column that the table lacks.
        is_keyed = form in ("json", "xml")
        has_new = present - self._expected.keys() and (self._held or not is_keyed)
        if lacking and has_new:
            raise BadInput(
                f"{file} lacks the private column {lacking[0]}, and has new columns, one of which "
                "may be that one. If so, add its header to the column's `aliases`. If not, declare "
                "the new columns."
            )

    def text_by_default(self) -> dict[str, str]:
        return {
            name: guess.near_miss or "for lack of any value. If that is wrong, declare the type."
            for name, guess in self.found.items()
            if guess and (guess.near_miss or guess.type is None)
        }

    def drift(self, faults: Sequence[Fault]) -> str:
        """What to do if the fault is not the file's, but that of a type which was once inferred."""
        for _, name, value, *_ in faults:
            if value and name in self._held and name not in self.settings.columns:
                return (
                    f" If such values are right, alter the table's column {name}, or load into a "
                    "new table: Headrace never changes a column's type."
                )
        return ""

    def type_of(self, name: str) -> str:
        guess = self.found.get(name)
        return (guess.type if guess else self._settled_type(name)) or "STRING"

    def fields(self) -> list[Field]:
        """The columns to write. One that the table has and no file fills is left as it is."""
        declared = self.settings.columns
        filled = self.found | dict.fromkeys(name for name in self._wanted if name in self._held)
        fields = [
            Field(name=name, type=column.type, description=column.description)
            for name, column in declared.items()
            if (name in filled or name not in self._held or column.value is not None)
            and not column.drop
        ]
        others = (name for name in filled if name not in declared)
        return [*fields, *(Field(name=name, type=self.type_of(name)) for name in others)]
