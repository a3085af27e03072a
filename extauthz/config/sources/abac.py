"""The ABAC file. A line with a mistake opens nothing, and the other lines count."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from extauthz.config.problems import Problem, validated
from extauthz.config.schema.kubernetes_auth import ANY, AbacLine, AbacSpec

AbacLines = Mapping[str, list[AbacSpec]]  # by the caller's tenant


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
