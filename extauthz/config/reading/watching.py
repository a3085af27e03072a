"""Remembers which files a load read, so that the next load can tell whether any of them changed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from extauthz.config.problems import KeyPath, Problem
from extauthz.config.reading.files import Signature, Unreadable, read_text, signature

T = TypeVar("T")
Watched = dict[str, Signature]

# Marks a file that exists but could not be read. It may become readable with no change to its signature.
_UNREAD = -1


def read_watched(path: str, watched: Watched) -> str:
    watched[path] = seen = signature(path)
    try:
        return read_text(path)
    except Unreadable:
        if seen:
            watched[path] = (*seen, _UNREAD)
        raise


def changed_files(watched: Watched) -> Watched:
    """Returns the present signature of each file that is worth reading again."""
    return {
        path: now
        for path, seen in watched.items()
        if (now := signature(path)) != seen and not (now and seen == (*now, _UNREAD) and _is_unreadable(path))
    }


def _is_unreadable(path: str) -> bool:
    try:
        read_text(path)
    except Unreadable:
        return True
    return False


class ParsedFile(Generic[T]):
    """A file that `key` of the main file names. It is parsed again only when it or the options change.

    One that cannot be read counts as empty. That is an error if it is `required`, and else a warning.
    """

    def __init__(
        self,
        main_path: Path,
        key: KeyPath,
        parse: Callable[..., tuple[T, list[Problem]]],
        *,
        required: bool = True,
    ) -> None:
        self._main_path, self._key, self._parse, self._required = main_path, key, parse, required
        self._watched: Watched = {}
        self._options: dict[str, object] = {}
        self.path = ""

    def read(self, name: str, watched: Watched, problems: list[Problem], **options: object) -> T:
        path = str(self._main_path.absolute().parent / name)
        if (path, options) != (self.path, self._options) or changed_files(self._watched):
            seen: Watched = {}
            try:
                self._value, found = self._parse(read_watched(path, seen), **options)
                self._problems = [replace(each, file=path) for each in found]
            except Unreadable as error:
                message = f"{path} {error}" + (f" (line {error.line})" if error.line else "")
                self._value, _ = self._parse("", **options)
                self._problems = [Problem(self._key, message, not self._required, str(self._main_path))]
            self.path, self._options, self._watched = path, options, seen
        watched.update(self._watched)
        problems += self._problems
        return self._value
