"""The ABAC file. A line with a mistake opens nothing, and the other lines count."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from extauthz.config.problems import Problem, validated
from extauthz.config.reading.files import Unreadable
from extauthz.config.reading.watching import Watched, changed_files, read_watched
from extauthz.config.schema.kubernetes_auth import ANY, AbacLine, AbacSpec, KubernetesAuth

AbacLines = Mapping[str, list[AbacSpec]]  # by the caller's tenant


class AbacSource:
    def __init__(self, main_path: Path, *, required: bool) -> None:
        """Without `required`, a missing file is only a warning: it may exist only where the service runs."""
        self._main_path, self._required = main_path, required
        self._watched: Watched = {}
        self._lines: AbacLines = {}
        self._problems: list[Problem] = []

    def lines(self, spec: KubernetesAuth | None, watched: Watched, problems: list[Problem]) -> AbacLines:
        if not spec or not spec.abac_file:
            return {}
        file = str(self._main_path.absolute().parent / spec.abac_file)
        if file not in self._watched or changed_files(self._watched):
            self._read(file)
        watched.update(self._watched)
        problems += self._problems
        return self._lines

    def _read(self, file: str) -> None:
        self._watched = {}
        try:
            self._lines, found = parse_abac(read_watched(file, self._watched))
            self._problems = [replace(each, file=file) for each in found]
        except Unreadable as error:
            where = f" (line {error.line})" if error.line else ""
            key, message = ("kubernetesAuth", "abacFile"), f"{file} {error}{where}"
            self._lines = {}
            self._problems = [Problem(key, message, warning=not self._required, file=str(self._main_path))]


def parse_abac(text: str) -> tuple[AbacLines, list[Problem]]:
    lines: dict[str, list[AbacSpec]] = {}
    problems: list[Problem] = []
    for number, written in enumerate(map(str.strip, text.split("\n")), 1):
        if not written or written.startswith("#"):
            continue
        found: list[Problem] = []
        try:
            line = validated(AbacLine, json.loads(written, object_pairs_hook=_once_each), found)
        except (ValueError, RecursionError) as error:
            line, cause = None, getattr(error, "msg", error)
            found.append(Problem((), f"is not one JSON object on one line: {cause}"))
        if line:
            lines.setdefault(line.spec.tenant, []).append(line.spec)
            if line.spec.tenant == ANY and {line.spec.user, line.spec.group} - {"", ANY}:
                message = "any tenant can give somebody this name or group; name the tenant"
                found.append(Problem(("spec", "tenant"), message, warning=True))
        problems += [replace(each, line=number) for each in found]
    return lines, problems


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second `readonly` would silently replace the first."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is written twice")
    return found
