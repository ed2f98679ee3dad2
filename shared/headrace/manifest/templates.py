"""Sandboxed Jinja that fails on an undefined name, and keeps a value inside its part of a name."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import islice, pairwise
from typing import Any

import msgspec
from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from headrace.core.errors import BadInput
from headrace.manifest import patterns
from headrace.manifest.renames import renamed_path

# Nothing that came from outside the project is among these, so they are safe in SQL text.
SQL_NAMES = ("ds", "ds_nodash", "ts", "macros", "vars")
_OWN_NAMES = frozenset({*SQL_NAMES, "bucket", "run_id", "gs://"})
# Parts of an object's name. A * in one of them is a character like any other.
_OBJECT_NAMES = frozenset({"file", "files", "match"})
# Among a part's names, it says that the expression builds on a URI of the project's.
_URI_TEXT = "gs://"
_REST_OF_BUCKET = re.compile(r"[\w.-]*/")
_DOTS = re.compile(r"(?<=/)\.\.(?![^/\s])")
# What these write goes into another value first.
_CAPTURING = (nodes.AssignBlock, nodes.CallBlock, nodes.FilterBlock, nodes.Macro)
_FAILURES = (
    TemplateError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `params.items` and `steps.values` mean the user's names, not the methods of dict.
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _Undefined(StrictUndefined):
    """Says what there is instead, where Jinja would name a class of Python."""

    @property
    def _undefined_message(self) -> str:
        name, owner = self._undefined_name, self._undefined_obj
        if self._undefined_hint:
            return self._undefined_hint
        if owner is missing and name in ("file", "match"):
            return f"this run has no uploaded file, and so no `{name}`. Use `headrace upload`"
        if owner is None:
            return f'"{name}" is asked of null, which is also the output of a skipped step'
        if isinstance(owner, Mapping):
            keys = ", ".join(map(str, islice(owner, 30))) or "none"
            return f'there is no "{name}". The names at that place are: {keys:.500}'
        return super()._undefined_message


ENVIRONMENT = _Environment(undefined=_Undefined, keep_trailing_newline=True)
# The compiler puts it around a name in SQL whose dataset comes from an expression.
ENVIRONMENT.filters["in_datasets"] = renamed_path


def _ds_add(ds: str | date, days: int) -> str:
    return (date.fromisoformat(str(ds)) + timedelta(days=int(days))).isoformat()


def _ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)  # noqa: DTZ007


MACROS = {"ds_add": _ds_add, "ds_format": _ds_format}


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def parse(text: str) -> nodes.Template:
    """What is no valid template counts as plain text. Validation says what is wrong with it."""
    if is_template(text):
        with suppress(TemplateSyntaxError, RecursionError):
            tree = ENVIRONMENT.parse(text)
            names_in(tree)  # a long sum parses, and is then too deep to walk
            return tree
    return nodes.Template([nodes.Output([nodes.TemplateData(text)])])


# These trees are shared, so they are only read: compiling one would change it.
parsed = functools.lru_cache(maxsize=512)(parse)


def pieces(tree: nodes.Template) -> Iterator[nodes.Node]:
    """The texts and expressions in order. A statement stands before and after each branch."""
    for node in tree.body:
        yield from node.nodes if isinstance(node, nodes.Output) else [node]
        for branch in node.find_all(nodes.Output):
            yield from (*branch.nodes, node)


def without_templates(text: str, stand_in: str = "x") -> str:
    found = pieces(parsed(text))
    return "".join(p.data if isinstance(p, nodes.TemplateData) else stand_in for p in found)


def is_expression(text: str) -> bool:
    """Whether it is a single `{{ ... }}`."""
    return _sole_expression(text) is not None


def are_alike(one: object, other: object) -> bool:
    """Whether two values are equal, or templates that differ only in their spaces and quotes."""
    if isinstance(one, str) and isinstance(other, str):
        return parsed(one.strip()) == parsed(other.strip())
    return one == other


def render(text: str, scope: Mapping[str, Any]) -> str:
    return _run(text, scope, as_value=False) if is_template(text) else text


def evaluate(value: Any, scope: Mapping[str, Any]) -> Any:
    """Render every string inside a value. One that is a single `{{ ... }}` keeps its type."""
    if isinstance(value, dict):
        return {key: evaluate(inner, scope) for key, inner in value.items()}
    if isinstance(value, list):
        return [evaluate(inner, scope) for inner in value]
    if isinstance(value, str) and is_template(value):
        return _run(value, scope, as_value=True)
    return value


@dataclass(frozen=True)
class Part:
    """A stretch of a rendered template, and the names from which it came."""

    text: str
    names: frozenset[str] = frozenset()

    @property
    def is_outside(self) -> bool:
        return not self.names <= _OWN_NAMES


def render_parts(text: str, scope: Mapping[str, Any]) -> list[Part]:
    values: list[Part] = []

    def set_aside(value: object, *names: str) -> str:
        values.append(Part(str(value), frozenset(names)))
        return f"\0{len(values) - 1}\0"

    with _filling_in(text):
        texts = _compile_in_parts(text).render({**scope, "_set_aside": set_aside}).split("\0")
        parts = [values[int(each)] if n % 2 else Part(each) for n, each in enumerate(texts)]
        "".join(part.text for part in parts).encode()
        return [part for part in parts if part.text]


def render_tree(tree: nodes.Template, scope: Mapping[str, Any], source: str = "") -> str:
    with _filling_in(source):
        return _compile(tree).render(scope)


def names_in(tree: nodes.Node) -> frozenset[str]:
    uses = [tree] if isinstance(tree, nodes.Name) else tree.find_all(nodes.Name)
    return frozenset(use.name for use in uses)


def table_name(template: str, scope: Mapping[str, Any]) -> str:
    """Validation has seen to it that the project's own text names the dataset."""
    name, dataset = render(template, scope), without_templates(template).rpartition(".")[0]
    if name.rpartition(".")[0] != dataset:
        raise BadInput(
            f"{template} became {name!r:.200}, which is not a table of {dataset}. "
            "A table's name has no dot: take it out, as with `| replace('.', '_')`."
        )
    return name


def dotted_name(template: str, scope: Mapping[str, Any]) -> str:
    """Such as a DAG's id. A template that stands for the whole of it may give any."""
    parts = render_parts(template, scope)
    name = "".join(part.text for part in parts)
    if any(part.is_outside and "." in part.text and part.text != name for part in parts):
        raise BadInput(
            f"{template} became {name!r:.200}, in which a value has added a dot. "
            "Take it out, as with `| replace('.', '_')`."
        )
    return name


def object_path(template: str, scope: Mapping[str, Any]) -> str:
    """BUCKET/NAME, of which validation has seen to it that the project's text names the bucket."""
    return _inside(template, render(template, scope))


def object_pattern(template: str, scope: Mapping[str, Any]) -> str:
    parts = render_parts(template, scope)
    texts = (patterns.literal(p.text) if p.names & _OBJECT_NAMES else p.text for p in parts)
    return _inside(template, "".join(texts))


def _inside(template: str, path: str) -> str:
    if path.split("/").count("..") > without_templates(template).split("/").count(".."):
        raise BadInput(
            f'{template} became {patterns.shown(path)!r:.200}, in which ".." would leave the '
            "folder. Check the values in it."
        )
    return path


def _run(text: str, scope: Mapping[str, Any], *, as_value: bool) -> Any:
    if "gs://" in text or "bucket" in text:
        _check_uris(text, scope)
    with _filling_in(text):
        if as_value and (expression := _sole_expression(text)):
            value = _defined(expression.make_module(dict(scope)).value)  # type: ignore[attr-defined]
            # Such as a function that was not called, which no record could hold.
            msgspec.json.encode(value)
            return value
        rendered = _compile(text).render(scope)
        # Jinja's escapes can write half a character, which no record could hold.
        rendered.encode()
        return rendered


@contextmanager
def _filling_in(text: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise BadInput(f"The template {_short(text)!r} cannot be filled in: {error}.") from error


def _short(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def _check_uris(text: str, scope: Mapping[str, Any]) -> None:
    """A value from outside can neither change a gs:// bucket that the text names, nor add `..`."""
    named = set(re.findall(r"gs://[\w.-]+(?=/)", _literal_text(parsed(text))))

    def bucket(name: str) -> str:
        named.add(uri := str(scope["bucket"](name)))
        return uri

    parts = render_parts(text, {**scope, "bucket": bucket} if "bucket" in scope else scope)
    whole, end, uri = "".join(part.text for part in parts), 0, ""
    for previous, part in pairwise([Part(""), *parts]):
        start, end = end, end + len(part.text)
        if not part.is_outside:
            found = re.search(r"gs://\S*\Z", uri + part.text)
            uri = found[0] if found else ""
            continue
        # One expression may join the project's own text and a value.
        inner = re.findall(r"gs://[\w.-]+", part.text) if _URI_TEXT in part.names else []
        changes_bucket = bool(named and set(inner) - named)
        if (name := re.fullmatch(r"gs://([\w.-]+)", uri)) and not part.text.startswith("/"):
            # As in gs://data-{{ params.stage }}/, the text may leave a part of the name open.
            is_open = name[1][-1] in "-_." or _REST_OF_BUCKET.match(whole, end)
            changes_bucket = "/" in part.text or not is_open or "bucket" in previous.names
        if changes_bucket:
            raise BadInput(
                f"In {_short(text)!r}, the value {part.text!r:.80} would change the bucket. "
                "Write a / after the bucket."
            )
        if not inner and uri in ("", "gs://"):
            # It stands outside any URI, or for the whole of one.
            uri = uri and "gs://x/"
            continue
        near = _DOTS.finditer(whole, max(start - 1, 0), end + 3)
        if any(dots.start() < end for dots in near):
            raise BadInput(
                f'In {_short(text)!r}, the value {part.text!r:.80} would leave the folder by "..".'
            )
        uri = "gs://x/" if "/" in uri.removeprefix("gs://") + part.text else f"{uri}-"


def _literal_text(tree: nodes.Node) -> str:
    quoted = (str(each.value) for each in tree.find_all(nodes.Const))
    return " ".join([*quoted, *(each.data for each in tree.find_all(nodes.TemplateData))])


def _defined(value: Any) -> Any:
    if isinstance(value, StrictUndefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _defined(inner) for key, inner in value.items()}
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        return value
    return [_defined(inner) for inner in value]


@functools.lru_cache(maxsize=512)
def _compile(source: str | nodes.Template) -> Template:
    if isinstance(source, nodes.Template):
        source.set_lineno(1).set_environment(ENVIRONMENT)
    return ENVIRONMENT.from_string(source)


def output_nodes(node: nodes.Node) -> Iterator[nodes.Output]:
    if isinstance(node, nodes.Output):
        yield node
    elif not isinstance(node, _CAPTURING):
        for child in node.iter_child_nodes():
            yield from output_nodes(child)


def _set_aside(piece: nodes.Expr) -> nodes.Expr:
    # In `params.x or 'gs://...'`, the value is a whole URI and no part of the project's.
    is_default = isinstance(piece, nodes.Filter) and piece.name in ("default", "d")
    is_choice = is_default or isinstance(piece, nodes.Or | nodes.CondExpr)
    has_uri = not is_choice and (_URI_TEXT in _literal_text(piece) or "bucket" in names_in(piece))
    names = map(nodes.Const, [*names_in(piece), *[_URI_TEXT] * has_uri])
    return nodes.Call(nodes.Name("_set_aside", "load"), [piece, *names], [], None, None)


@functools.lru_cache(maxsize=512)
def _compile_in_parts(text: str) -> Template:
    for output in output_nodes(tree := ENVIRONMENT.parse(text)):
        joined = (each.nodes if isinstance(each, nodes.Concat) else [each] for each in output.nodes)
        output.nodes = [_set_aside(piece) for group in joined for piece in group]
    return _compile(tree)


@functools.lru_cache(maxsize=512)
def _sole_expression(text: str) -> Template | None:
    match ENVIRONMENT.parse(text.strip()).body:
        case [nodes.Output(nodes=[expression])] if not isinstance(expression, nodes.TemplateData):
            assignment = nodes.Assign(nodes.Name("value", "store"), expression, lineno=1)
            return ENVIRONMENT.from_string(nodes.Template([assignment], lineno=1))
    return None
