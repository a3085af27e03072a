"""Plain values as YAML text.

PyYAML takes several times as long for thousands of tenants as all the rest of `render`. So nested blocks of
one-line values, which nearly every document is, are indented here, exactly as PyYAML would write them.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import yaml

# Kubernetes reads more words as numbers and booleans than PyYAML does, such as -1e3 and y. It drops every
# underscore first.
_LOOKS_TYPED = re.compile(r"[yYnN]|[-+]?([0-9.]+([eE][-+]?[0-9]+)?|0[oOxXbB][-+]?[0-9a-fA-F]+)")
# It starts with a letter and is longer than `false`, so no reader gives it a type.
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z][A-Za-z0-9./*:-]{4,}[A-Za-z0-9*]")
_NESTED = (dict, list, tuple)
_LONGEST_SIMPLE = 120  # PyYAML writes a longer key in another form, and may fold a longer value


class _NotSimple(Exception):
    pass


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else "'" if _LOOKS_TYPED.fullmatch(text.replace("_", "")) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(documents: Iterable[dict[str, Any]]) -> str:
    return "---\n".join(map(_document, documents))


def dumped_by_pyyaml(value: object) -> str:
    return str(yaml.dump(value, Dumper=_Dumper, width=1000, sort_keys=False))


def _document(document: dict[str, Any]) -> str:
    lines: list[str] = []
    try:
        _add_map(document, "", "", lines.append)
    except _NotSimple:
        lines = []
    return "".join(lines) or dumped_by_pyyaml(document)


def _add_map(mapping: dict[str, Any], start: str, indent: str, add: Callable[[str], None]) -> None:
    """`start` goes before the first key, and `indent` before the others."""
    for key, value in mapping.items():
        if not isinstance(value, _NESTED):
            add(f"{start}{_scalar(key)}: {_scalar(value)}\n")
        elif not value:
            add(f"{start}{_scalar(key)}: {'{}' if isinstance(value, dict) else '[]'}\n")
        elif isinstance(value, dict):
            add(f"{start}{_scalar(key)}:\n")
            _add_map(value, inner := f"{indent}  ", inner, add)
        else:
            add(f"{start}{_scalar(key)}:\n")
            for item in value:
                if item and isinstance(item, dict):
                    _add_map(item, f"{indent}- ", f"{indent}  ", add)
                elif isinstance(item, _NESTED):
                    raise _NotSimple
                else:
                    add(f"{indent}- {_scalar(item)}\n")
        start = indent


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: object) -> str:
    is_plain = isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value)
    text = str(value) if is_plain else dumped_by_pyyaml([value]).removeprefix("- ").removesuffix("\n")
    if value == "" or text.startswith('"') or "\n" in text or len(text) > _LONGEST_SIMPLE:
        raise _NotSimple
    return text
