"""Which of the project's files a command needs, so that a build can ship them with it."""

import ast
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from headrace.spec.outlines import UNKNOWN
from headrace.steps.command.shell import Word, script_words

# `headrace build` leaves this in its folder, where Terraform's state lies too.
BUILD_RECORD = ".headrace-build.json"
_SCRIPT = re.compile(r"\w[\w./-]*\.(py|sh|bash|R|r|js|mjs|rb|pl)|\./[\w./-]+\.(py|sh|R)")
_LONGEST_PATH = 1024
_LARGEST_SCRIPT = 1_000_000
_ADD_IT = "If the program needs it, add it to `files`."


def files_at(root: Path, name: str) -> list[str]:
    """The project's file of this name, or all but the hidden ones in its folder of this name."""
    try:
        # A link is shipped under its own name, by which the program asks for it.
        path = Path(os.path.normpath(root / name))
        if root not in path.parents or root not in path.resolve().parents:
            return []
        if path.is_file():
            return [path.relative_to(root).as_posix()]
    except (OSError, ValueError):
        return []  # an argument need not be fit to name a file
    found = []
    for folder, folders, names in path.resolve().walk():
        # Or `run: [dbt, build]` would deploy the previous build.
        if BUILD_RECORD in names:
            folders.clear()
            continue
        folders[:] = [each for each in folders if not each.startswith((".", "__pycache__"))]
        named = path / folder.relative_to(path.resolve())
        found += [named / each for each in names if not each.startswith(".")]
    inside = (file for file in found if file.is_file() and root in file.resolve().parents)
    return [file.relative_to(root).as_posix() for file in inside]


class Search:
    """The files that some words name, and those that the scripts among them run or import."""

    def __init__(self, root: Path, words: Iterable[Word]) -> None:
        self._root = root
        self.files: set[str] = set()
        # Files that the program may need, and that are shipped only if `files` names them.
        self._candidates: set[str] = set()
        self._faults: set[str] = set()
        self._followed: set[tuple[str, str | None]] = set()
        for word in words:
            self._add(word)

    def warnings(self, shipped: frozenset[str]) -> list[str]:
        if left_out := sorted((self.files | self._candidates) - shipped):
            others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
            message = f"it seems to use {left_out[0]}{others}, which the build leaves out."
            return [*sorted(self._faults), f"{message} {_ADD_IT}"]
        return sorted(self._faults)

    def _add(self, word: Word, *, is_in_file: bool = False) -> None:
        if not 0 < len(word.text) < _LONGEST_PATH:
            return
        if word.is_module:
            self._import(word.text, word.folder, is_main=True)
        name = posixpath.normpath(posixpath.join(word.folder, word.text))
        if UNKNOWN in name:
            self._candidates.update(self._possible(name))
        elif name.startswith(("/", "../")):
            self._check_outside(name)
        elif names := self._expand(name):
            for each in names:
                self._add_path(each, word)
        elif _SCRIPT.fullmatch(word.text) and not is_in_file and not word.is_prose:
            self._faults.add(f"the project has no file {name}. Paths start at its folder.")

    def _add_path(self, name: str, word: Word) -> None:
        found = files_at(self._root, name)
        if word.is_part and re.search(r"(^|/)\.", name):
            # Such as .env or .venv, which are never shipped on a guess.
            self._candidates.update(found)
        elif found == [name]:
            self._follow(name, word.folder)
        elif not (self._root / name).resolve().is_relative_to(self._root):
            self._faults.add(f"{name} links to a place outside the project. Copy it in.")
        elif "/" in word.text or not word.is_prose:
            self.files.update(found)

    def _expand(self, name: str) -> list[str]:
        if os.path.exists(self._root / name):  # noqa: PTH110 - raises for no name
            return [name]
        # A lone * is more often SQL or arithmetic.
        return self._glob(name) if re.search(r"\w.*[/.]|[/.].*\w", name) else []

    def _possible(self, name: str) -> list[str]:
        """What a path with a variable in it could name, if it begins in the project."""
        if name.startswith(("/", "..")):
            return []
        if name.startswith(UNKNOWN):
            # The variable may stand for the project's folder.
            rest = name.removeprefix(f"{UNKNOWN}/")
            return [rest] if _SCRIPT.fullmatch(rest) and files_at(self._root, rest) else []
        pattern = "*".join(map(glob.escape, name.split(UNKNOWN)))
        matches = self._glob(pattern) if re.search(r"[/.]", name) else []
        return [file for match in matches for file in files_at(self._root, match)]

    def _glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=self._root)  # noqa: PTH207 - skips hidden files

    def _check_outside(self, name: str) -> None:
        path = Path(os.path.normpath(self._root / name))
        if not os.path.isfile(path):  # noqa: PTH113 - raises for no name
            return
        if path.is_relative_to(self._root):
            inside = path.relative_to(self._root).as_posix()
            self._faults.add(f"{name} is a path of this machine alone. Write {inside}.")
        elif name.startswith("../"):
            self._faults.add(f"{name} is outside the project, so no build ships it. Move it in.")

    def _follow(self, name: str, folder: str, imports_from: str | None = None) -> None:
        self.files.add(name)
        if (name, imports_from) in self._followed:
            return
        self._followed.add((name, imports_from))
        # A file that cannot be read as a script names no others.
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            with (self._root / name).open("rb") as file:
                source = file.read(_LARGEST_SCRIPT)
            if name.endswith(".py") or re.match(rb"#!.*python", source):
                home = posixpath.dirname(name) if imports_from is None else imports_from
                self._follow_python(ast.parse(source), name, folder, home)
            elif name.endswith((".sh", ".bash")) or re.match(rb"#!.*sh\b", source):
                for word in script_words(source.decode(), folder):
                    self._add(word, is_in_file=True)
                    # As in "$(dirname "$0")/other.sh".
                    self._mention(word.text.rpartition("/")[2], posixpath.dirname(name))
            elif name.endswith((".R", ".r", ".js", ".mjs", ".rb", ".pl")):
                for text in re.findall(r"""["']([\w./-]+)["']""", source.decode()):
                    self._mention(text, folder, posixpath.dirname(name))

    def _follow_python(self, tree: ast.AST, name: str, folder: str, home: str) -> None:
        for node in ast.walk(tree):
            match node:
                case ast.Import(names=modules):
                    for module in modules:
                        self._import(module.name, home)
                case ast.ImportFrom(module=package, names=members, level=level):
                    base = posixpath.normpath(name + "/.." * level) if level else home
                    for member in members:
                        self._import(f"{package or ''}.{member.name}".lstrip("."), base, home)
                case ast.Constant(value=str(text)):
                    self._mention(text, folder, posixpath.dirname(name))

    def _import(
        self, module: str, base: str, home: str | None = None, *, is_main: bool = False
    ) -> None:
        for name in _module_files(module, base, is_main=is_main):
            for found in files_at(self._root, name):
                self._follow(found, "", base if home is None else home)

    def _mention(self, text: str, *folders: str) -> None:
        """A script's own text may name a file that it reads, or one that it writes."""
        if len(text) < _LONGEST_PATH and re.fullmatch(r"[\w ./-]+\.\w+", text):
            for folder in folders:
                self._candidates.update(files_at(self._root, posixpath.join(folder, text)))


def _module_files(module: str, base: str, *, is_main: bool) -> Iterator[str]:
    """Importing a.b runs a/__init__.py too."""
    if re.fullmatch(r"\w[\w.*]*", module):
        path = base
        for part in module.split("."):
            path = posixpath.join(path, part)
            yield from (f"{path}.py", f"{path}/__init__.py")
        if is_main:
            yield f"{path}/__main__.py"
