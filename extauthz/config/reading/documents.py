"""YAML and JSON to plain values.

Built from the parser's events, which lets it refuse duplicate keys and alias bombs before they cost
memory, and lets checks run between the steps of a large reload. Only null, true, false and plain decimal
numbers have a type: a tenant called `no` or a client id `007` stays as written. So does `True`, which
the schema reads as a boolean where it expects one.
"""

import json
import marshal
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import yaml

from extauthz.common.limits import CONFIG_BYTES, CONFIG_NESTING, MIB
from extauthz.config.problems import InvalidConfig, KeyPath, Problem
from extauthz.config.reading.files import Unreadable, read_text

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WORDS = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {"true": True, "false": False}
_UNTYPED_WORDS = _WORDS | {"True": True, "TRUE": True, "False": False, "FALSE": False}
_ESCAPES = re.compile(r"\\\\|(\\u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2})")
_TOO_DEEP = f"nesting is deeper than the limit of {CONFIG_NESTING}"
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "null", "map", "seq")}


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(
        self,
        text: str,
        file: str,
        lines: dict[KeyPath, int] | None = None,
        *,
        untyped: bool = False,
        packed: str = "",
    ) -> None:
        if text.lstrip().startswith(("{", "[")):  # JSON escapes some characters as a pair, which YAML refuses
            text = _ESCAPES.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)
        self._next = _Parser(text).get_event
        self._file = file
        self._lines = lines
        self._packed = (0, packed) if packed else None
        self._words = _UNTYPED_WORDS if untyped else _WORDS
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0
        self._deepest = 0
        self.duplicates: list[Problem] = []

    def documents(self) -> list[Any]:
        found: list[Any] = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, (len(found),))
                if value is not None:
                    found.append(value)
        return found

    def _problem(self, event: Any, path: KeyPath, message: str) -> Problem:
        return Problem(path[1:], message, file=self._file, line=_line(event))

    def _fail(self, event: Any, path: KeyPath, message: str) -> NoReturn:
        raise InvalidConfig([self._problem(event, path, message)])

    def _account(self, event: Any, path: KeyPath, size: int, depth: int) -> None:
        self._size += size
        if depth > self._deepest:
            self._deepest = depth
        if self._size > CONFIG_BYTES:
            self._fail(event, path, f"aliases expand past the limit of {CONFIG_BYTES // MIB} MiB")
        if depth > CONFIG_NESTING:
            self._fail(event, path[:5], _TOO_DEEP)

    def _value(self, event: Any, path: KeyPath) -> Any:
        if self._lines is not None:
            self._lines.setdefault(path, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._fail(event, path, "no earlier anchor has this name; quote text that starts with *")
            value, size, height = self._anchors[event.anchor]
            self._account(event, path, size, len(path) + height)
            return value
        if event.tag and event.tag not in _STANDARD_TAGS:
            self._fail(event, path, "tags are not supported; quote text that starts with !")
        if not event.anchor:
            return self._node(event, path)
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        value = self._node(event, path)
        self._anchors[event.anchor] = value, self._size - size_before, self._deepest - len(path)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _node(self, event: Any, path: KeyPath) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            text = event.value
            self._account(event, path, len(text) + 1, len(path) - 1)
            if event.style or event.tag == "tag:yaml.org,2002:str":
                return text
            return int(text) if _INTEGER.fullmatch(text) else self._words.get(text, text)
        self._account(event, path, 2, len(path))
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(path)
        items: list[Any] = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(self._value(event, (*path, len(items))))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                self._fail(event, path, "a key must be plain text; quote it")
            key = sys.intern(event.value)
            here = (*path, key)
            self._size += len(key) + 1
            if self._lines is not None:
                self._lines[here] = _line(event)
            value = self._value(self._next(), here)
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        self._fail(event, here, "only maps can be merged")
                    merged = source | merged
            elif key in mapping:
                self.duplicates.append(self._problem(event, here, "duplicate key; keep one of the two"))
            else:
                mapping[key] = marshal.dumps(value) if path == self._packed else value
        return merged | mapping if merged else mapping


def read_documents(path: Path, problems: list[Problem] | None = None, *, untyped: bool = False) -> list[Any]:
    """`untyped` is for a file with values that no schema types, such as claims: there `True` is a boolean."""
    try:
        return parse_documents(read_text(path), str(path), problems, untyped=untyped)
    except Unreadable as error:
        raise InvalidConfig([Problem((), str(error), file=str(path), line=error.line)]) from None


def parse_documents(
    text: str, file: str, problems: list[Problem] | None = None, *, untyped: bool = False, packed: str = ""
) -> list[Any]:
    """The file's documents, of which there is at least one.

    Duplicate keys go to `problems` if it is given, so that they can be reported beside other mistakes.
    The values written under the top-level key `packed` come as `marshal` bytes, in a tenth of the memory.
    """
    try:
        builder = _Builder(text, file, untyped=untyped, packed=packed)
        documents = builder.documents()
    except yaml.YAMLError as error:
        raise InvalidConfig([_syntax_problem(error, text, file)]) from None
    if not documents:
        raise InvalidConfig([Problem((), "is empty", file=file)])
    if problems is not None:
        problems += builder.duplicates
    elif builder.duplicates:
        raise InvalidConfig(builder.duplicates)
    return documents


def _syntax_problem(error: yaml.YAMLError, text: str, file: str) -> Problem:
    # The error's own text can quote the line, and with it a secret.
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        line = text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
        return Problem((), "is not valid YAML: it has a control character", file=file, line=line)
    line = error.problem_mark.line + 1
    written = "".join(text.split("\n", line)[line - 1 : line])
    message = f"is not valid YAML: {error.problem}"
    if "nesting depth" in message:  # the parser reads ahead, and has a limit of its own
        message = _TOO_DEEP
    elif "\xa0" in written + "".join(text.split("\n", line)[line - 2 : line - 1]):
        message += "; this line or the one before has a no-break space, which must be a plain one"
    elif re.match(r" *\t", written):
        message += "; indent with spaces, not tabs"
    elif written.startswith("```"):
        message += "; remove the Markdown fence"
    elif "alias" in (error.context or ""):
        message += "; quote text that starts with *"
    elif error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    return Problem((), message, file=file, line=line)


def located(problems: Iterable[Problem]) -> list[Problem]:
    """Add line numbers. They come from a second reading, so that a valid file does not pay for them."""
    lines_by_file: dict[str, dict[KeyPath, int]] = {}
    found: dict[str, Problem] = {}
    for problem in problems:
        if problem.line is None and problem.path:
            if problem.file not in lines_by_file:
                lines = lines_by_file.setdefault(problem.file, {})
                with suppress(Unreadable, yaml.YAMLError, InvalidConfig):
                    _Builder(read_text(problem.file), problem.file, lines).documents()
            problem = _with_line(problem, lines_by_file[problem.file])
        found.setdefault(str(problem), problem)
    return sorted(found.values(), key=lambda problem: (problem.file, problem.line or 0))


def _with_line(problem: Problem, lines: dict[KeyPath, int]) -> Problem:
    path = (problem.position, *problem.path)
    if path not in lines and problem.inherited_from and (0, *problem.inherited_from) in lines:
        return replace(problem, path=problem.inherited_from, line=lines[0, *problem.inherited_from])
    while path and path not in lines:
        path = path[:-1]
    return replace(problem, line=lines.get(path))
