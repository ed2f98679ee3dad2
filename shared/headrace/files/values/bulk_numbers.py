"""Numbers, a column at a time."""

import re
from typing import NamedTuple

import polars as pl

from headrace.files.values.formats import Cell, Known
from headrace.files.values.numbers import DIGITS, SPACES
from headrace.files.values.parser import Parser

_GROUP = re.compile(f"[0-9]([.,'\u2019{SPACES}])[0-9]{{3}}")


class Layout(NamedTuple):
    # The unit, as it stands before or after the number, and what separates thousands.
    prefix: str = ""
    suffix: str = ""
    group: str = ""


def layout_of(sample: str, parser: Parser, known: Known) -> Layout:
    if parser.cell is Cell.NUMBER:
        return Layout()
    unit, thousands = parser.value_format.unit, parser.value_format.thousands
    forms = [unit, f"{unit} ", f" {unit}"] if unit else []
    prefix = max((form for form in forms[:2] if sample.startswith(form)), key=len, default="")
    suffix = max((form for form in forms[::2] if sample.endswith(form)), key=len, default="")
    group = found[1] if (found := _GROUP.search(sample)) else ""
    if group == _mark(parser, known) or (thousands and group != thousands):
        group = ""
    return Layout(prefix, "" if prefix else suffix, group)


def number(
    text: pl.Expr, parser: Parser, known: Known, layout: Layout, dtype: pl.DataType
) -> pl.Expr | None:
    value_format, is_native = parser.value_format, parser.cell is Cell.NUMBER
    if value_format.unit == "%" and is_native:
        return None
    if layout.prefix or layout.suffix:
        text = text.str.strip_prefix(layout.prefix).str.strip_suffix(layout.suffix)
    if parser.type == "INT64" and not layout.group:
        return _integer(text, parser)
    pattern, mark = _pattern(parser, known, layout.group), _mark(parser, known)
    is_shaped, plain = text.str.contains(f"^(?:{pattern})$"), text
    if parser.type == "FLOAT64" or (is_native and value_format.day_zero):
        # Up to 15 digits always come back from a float.
        is_shaped &= text.str.len_bytes() <= 15
    if layout.group:
        plain = plain.str.replace_all(layout.group, "", literal=True)
    if mark != ".":
        plain = plain.str.replace(mark, ".", literal=True)
    if parser.type == "BIGNUMERIC":
        shortest = plain.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "$1").replace("-0", "0")
        return pl.when(is_shaped).then(shortest)
    value = pl.when(is_shaped).then(plain.cast(dtype, strict=False))
    is_certain = is_native or value_format.decimal or not value_format.comma
    if parser.type == "FLOAT64" and mark == "." and is_certain:
        # Most longer ones were printed from a float, in its shortest form.
        parsed = text.cast(pl.Float64, strict=False)
        is_long = (text.str.len_bytes() > 15) & parsed.is_finite()
        return value.when(is_long & (parsed.cast(pl.String) == text)).then(parsed)
    return value


def _integer(text: pl.Expr, parser: Parser) -> pl.Expr:
    value = text.cast(pl.Int64, strict=False)
    if parser.cell is Cell.NUMBER or not (parser.strict or parser.value_format.keeps_zeros):
        return value
    # Comparing is ten times as fast as a pattern, and rules out a leading + or 0 as well.
    return pl.when((text >= "1") | (text == "0") | ((text >= "-1") & (text < "."))).then(value)


def _mark(parser: Parser, known: Known) -> str:
    value_format = parser.value_format
    if parser.cell is Cell.NUMBER:
        return "."
    return value_format.decimal or (".,"[known.choice or 0] if value_format.comma else ".")


def _pattern(parser: Parser, known: Known, group: str) -> str:
    value_format = parser.value_format
    before, after = DIGITS.get(parser.type, (15, 14))
    if value_format.excess_digits != "refuse" and value_format.scale is not None:
        after = value_format.scale
    is_open = (
        bool(value_format.comma) and parser.cell is not Cell.NUMBER and not value_format.decimal
    )
    if is_open and known.choice is None:
        return "0|-?[1-9][0-9]{0,14}"
    # Three places may be a group of thousands, of which the parser must see the first.
    places = [n for n in range(1, after + 1) if n != 3 or not is_open or known.has_doubt]
    digits = "|".join(f"[0-9]{{{n}}}" for n in places)
    fraction = f"[{_mark(parser, known)}](?:{digits})" if places and parser.type != "INT64" else ""
    forms = [f"(?:0|[1-9][0-9]{{0,{min(before, 18) - 1}}})(?:{fraction})?"]
    if group:
        first, further = "[1-9][0-9]{0,2}", f"(?:[{group}][0-9]{{3}})"
        if value_format.decimal and value_format.thousands:
            forms.append(f"{first}{further}{{1,4}}")
        elif value_format.decimal or (is_open and known.has_doubt):
            forms += [first + further] if group in ".," else []
        forms += [f"{first}{further}{{1,4}}{fraction}"] if fraction else []
    return f"-?(?:{'|'.join(forms)})"
