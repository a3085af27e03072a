"""Paths and path patterns.

Proxies and applications disagree on what `%2f`, `%252e`, `//`, `;` and `\\` mean. So a path is taken as
the set of all its readings: a pattern that opens something must cover every one, and a pattern that
closes something needs to touch only one.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from extauthz.common.limits import URL_BYTES
from extauthz.policy.reasons import Reason, Refusal

_PLAIN = re.compile(r"(?:/(?!\.\.?(?:/|$))[A-Za-z0-9_.~@+,=:!$&'()*-]+)*/?")
_INNER_SLASH = "\ud800"  # an encoded slash, read as part of its segment; no decoding yields this character
_MAX_READINGS = 128
_MAX_CHARACTERS = 8 * URL_BYTES  # in all readings together, since every other check waits meanwhile
_FEW = 3
_PLACEHOLDERS = ("{user}", "{slug}")


def _decode(path: str) -> str:
    return unquote(path.replace("%2f", _INNER_SLASH).replace("%2F", _INNER_SLASH))


def _substitution(pattern: str, replacement: str) -> Callable[[str], str]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda path: compiled.sub(replacement, path)


_REREADINGS: tuple[Callable[[str], str], ...] = (
    lambda path: _decode(path) if "%" in path else path,
    lambda path: path.replace(_INNER_SLASH, "/"),
    lambda path: path.replace("\\", "/"),
    lambda path: "/".join(map(str.strip, path.split("/"))),
    _substitution(r";[^/]*", ""),
    _substitution(r"/(?:\.?/)+|/\.$", "/"),
    _substitution(r"[\0?#].*", ""),
    # URL parsers drop these, and take what follows two first slashes for a host.
    _substitution(r"[\t\r\n]", ""),
    _substitution(r"^//+[^/]*/?", "/"),
)


@dataclass(slots=True)
class Path:
    written: str
    readings: tuple[str, ...]
    climbs: bool = False  # some reading has a `..` segment, so it may end up anywhere
    segments: frozenset[str] = frozenset()  # of all readings, in lower case; only if it climbs


def read_path(target: str) -> Path:
    raw = target.partition("?")[0]
    if raw and _PLAIN.fullmatch(raw):
        return Path(raw, (raw,))
    if not raw.startswith("/"):
        raise Refusal(Reason.BAD_REQUEST, "The path must start with a slash.")
    readings = [_decode(raw)]
    for reading in readings:  # grows as it is walked
        for reread in _REREADINGS:
            if (other := reread(reading)) not in readings:
                readings.append(other)
        if len(readings) > _MAX_READINGS:
            raise Refusal(Reason.BAD_REQUEST, f"The path can be read in more than {_MAX_READINGS} ways.")
        if sum(map(len, readings)) > _MAX_CHARACTERS:
            raise Refusal(Reason.BAD_REQUEST, "The path's possible readings are over the limit of 64 KiB.")
    segments = frozenset("".join(readings).lower().split("/"))
    return Path(raw, tuple(readings), True, segments) if ".." in segments else Path(raw, tuple(readings))


def _small_set(paths: Iterable[str]) -> Collection[str]:
    """A few paths take a quarter of the memory as a tuple, and are found as fast."""
    unique = frozenset(paths)
    return unique if len(unique) > _FEW else tuple(sorted(unique))


class Patterns:
    """Exact paths, and prefixes written with a final `/*`."""

    __slots__ = ("_exact", "_loose_exact", "_loose_prefixes", "_prefixes", "written")

    def __init__(self, patterns: Iterable[str]) -> None:
        self.written = tuple(patterns)
        decoded = [(_decode(each.removesuffix("/*")), each.endswith("/*")) for each in self.written]
        self._exact = _small_set(path for path, _ in decoded)
        self._prefixes = tuple(f"{path}/" for path, is_prefix in decoded if is_prefix)
        loose_exact = _small_set(path.lower().rstrip("/") for path in self._exact)
        loose_prefixes = tuple(prefix.lower() for prefix in self._prefixes)
        # Mostly they are equal, and then one copy will do.
        self._loose_exact = self._exact if loose_exact == self._exact else loose_exact
        self._loose_prefixes = self._prefixes if loose_prefixes == self._prefixes else loose_prefixes

    @staticmethod
    @lru_cache(maxsize=1024)
    def union(members: "tuple[Patterns, ...]") -> "Patterns":
        if len(members) == 1:
            return members[0]
        return Patterns(written for member in members for written in member.written)

    def covers(self, path: Path) -> bool:
        """However the path is read, it matches."""
        for reading in path.readings:
            if reading not in self._exact and not reading.startswith(self._prefixes):
                return False
        return not path.climbs

    def touches(self, path: Path) -> bool:
        """Some application could take the path for a match, be it blind to case or to a final slash."""
        for reading in path.readings:
            loose = reading.lower()
            if loose.startswith(self._loose_prefixes) or loose.rstrip("/") in self._loose_exact:
                return True
        # Resolving `..` only ever drops segments, in whichever order an application does it.
        return path.climbs and any(path.segments.issuperset(goal.split("/")) for goal in self._loose_exact)


@dataclass(frozen=True, slots=True)
class OwnerPattern:
    written: str
    placeholder: str
    _pattern: re.Pattern[str]

    @classmethod
    def compile(cls, written: str) -> "OwnerPattern":
        placeholder = next(each for each in _PLACEHOLDERS if each in written)
        before, _, after = _decode(written.removesuffix("/*")).partition(placeholder)
        end = "(?:/|$)" if written.endswith("/*") else "/?$"
        source = f"{re.escape(before)}([^/]+){re.escape(after.rstrip('/'))}{end}"
        return cls(written, placeholder, re.compile(source, re.IGNORECASE))

    def owners(self, path: Path) -> list[str]:
        """Whom the path names, in each reading that names someone."""
        return [match[1] for reading in path.readings if (match := self._pattern.match(reading))]


def check_pattern(pattern: str) -> str:
    body = pattern.removesuffix("/*")
    if not pattern.startswith("/"):
        raise ValueError(f"{pattern!r} must start with a slash")
    if "*" in body:
        raise ValueError(f"{pattern!r}: a pattern is an exact path, or ends in /*")
    if "?" in body:
        raise ValueError(f"{pattern!r}: a pattern matches the path alone; drop the query")
    try:
        path = read_path(body or "/")
    except Refusal:
        path = None
    if path is None or path.climbs or len(path.readings) > 1 or pattern.endswith("//*"):
        raise ValueError(f"{pattern[:100]!r} is ambiguous; write it with no //, ;, \\, %2f or dot segment")
    return pattern


def check_owner_pattern(pattern: str) -> str:
    segments = check_pattern(pattern).split("/")
    if sum(segment in _PLACEHOLDERS for segment in segments) != 1 or pattern.count("{") != 1:
        raise ValueError(f"{pattern!r} needs {{user}} or {{slug}} as one whole segment, once")
    return pattern


def return_path(wanted: str) -> str:
    """`wanted` if it is safe to append to an origin, else the root."""
    start = unquote(wanted[:24])
    if not wanted.startswith("/") or re.match(r"/[\0- ]*[/\\]", start) or re.search(r"[\0-\x1f\x7f]", wanted):
        return "/"
    if re.match(r"/\.extauthz/(?!userinfo)", wanted):
        return "/"
    return re.sub(r"[^!-~]", lambda match: quote(match[0], errors="replace"), wanted)
