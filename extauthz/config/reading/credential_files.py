"""Token and basic-auth files: `secret,user,uid,"group1,group2"[,other…][,,tenant[/uid]]`.

A row with a mistake lets nobody in, and the other rows count.
"""

import csv
import hmac
import io
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field

from extauthz.config.problems import Problem
from extauthz.policy.callers import NAME_CHARACTERS, SYSTEM, Caller
from extauthz.policy.http.hosts import LABEL

_FORMAT = 'secret,user,uid,"group1,group2",,tenant'
_COLUMNS = {
    "secret": re.compile(r"(api|bearer|access|auth)?(secret|token|password|key)"),
    "user": re.compile(r"user|username|name|login|account"),
    "uid": re.compile(r"uid|id|userid|useruid"),
    "groups": re.compile(r"groups?"),
    "tenant": re.compile(r"tenant(name|id)?"),
}
_TENANT = re.compile(rf"(?:{LABEL})(/.+)?")
_COMMENTED_ROW = re.compile(r'[" ]*#[^\s,;]+([,;\t])[^,;\t]+\1[^,;\t]')
_ROUNDED_NUMBER = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")


@dataclass(frozen=True)
class CredentialTable:
    """Looks up a keyed digest, so the time taken says nothing of how near a guess came."""

    callers: dict[bytes, Caller] = field(default_factory=dict)
    # The line of each caller, and the uid that its tenant must have, if the row names one.
    rows: dict[bytes, tuple[int, str]] = field(default_factory=dict)
    without_tenant: set[bytes] = field(default_factory=set)  # the rows that name none
    _key: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def digest(self, presented: str) -> bytes:
        return hmac.digest(self._key, presented.encode(errors="surrogatepass"), "sha256")

    def find(self, presented: str) -> Caller | None:
        """`presented` is a token, or `user:password`."""
        return self.callers.get(self.digest(presented))


def parse_credentials(text: str, kind: str, *, same_users: bool) -> tuple[CredentialTable, list[Problem]]:
    table = CredentialTable()
    problems: list[Problem] = []
    heading: list[str | None] = []
    disputed = set()
    for line, cells in _rows(text, problems):
        # A heading taken for a row would make the word "token" a valid token.
        if len(titles := list(filter(None, cells))) > 2 and all(map(_column, titles[:3])):
            heading = list(map(_column, cells))
            if heading[:3] != ["secret", "user", "uid"] or "groups" in heading[4:]:
                problems.append(Problem((), f"the columns must come in this order: {_FORMAT}", line=line))
                break  # in the rows below, a user's name could be taken for the secret
            continue
        if mistake := _mistake(cells, kind, heading):
            problems.append(Problem((), mistake, line=line))
            continue
        secret, user = cells[:2]
        tenant, _, uid = (cells[-1] if _names_tenant(cells) else SYSTEM).partition("/")
        digest = table.digest(f"{user}:{secret}" if kind == "basic" else secret)
        if not _names_tenant(cells):
            table.without_tenant.add(digest)
            message = f"no tenant, so {user} belongs to {SYSTEM}; end the row with ,,TENANT"
            problems.append(Problem((), message, warning=True, line=line))
        if not "".join(cells[1:2] + cells[3:4]).isprintable():
            message = "the user or a group holds an invisible character, so a rule that names it will miss"
            problems.append(Problem((), f"{message}; type it again", warning=True, line=line))
        groups = frozenset(group.strip() for cell in cells[3:4] for group in cell.split(",")) - {""}
        caller = Caller(tenant.lower(), user, "" if same_users else kind, groups)
        earlier = table.callers.setdefault(digest, caller), table.rows.setdefault(digest, (line, uid))[1]
        if earlier != (caller, uid):
            problems.append(Problem((), "an earlier row has the same secret; each needs its own", line=line))
            disputed.add(digest)
    for digest in disputed:
        del table.callers[digest], table.rows[digest]
    return table, problems


def _column(title: str) -> str | None:
    word = re.sub(r"[ _-]", "", title.lower())
    return next((name for name, spellings in _COLUMNS.items() if spellings.fullmatch(word)), None)


def _names_tenant(cells: list[str]) -> bool:
    return len(cells) >= 5 and not cells[-2]


def _mistake(cells: list[str], kind: str, heading: list[str | None]) -> str | None:
    """Never quotes a cell: in a row that is off by one, any of them can be the secret."""
    if len(cells) < 3 or not cells[0] or not cells[1]:
        return f"a row needs a secret, a user and a uid: {_FORMAT}; start other lines with #"
    if any("\n" in cell for cell in cells[:4]):
        return "a cell runs over several lines; close its quote"
    if not cells[0].isprintable():
        return "the secret holds an invisible character; type it again"
    if "tenant" in heading[: len(cells)] and not _names_tenant(cells):
        return f"an empty column must come before the tenant, and none after it: {_FORMAT}"
    if _ROUNDED_NUMBER.fullmatch(cells[0]):
        return "a spreadsheet has rounded the secret as a number; format the column as text"
    if len(cells[1]) > NAME_CHARACTERS or (kind == "basic" and ":" in cells[1]):
        return f"a user has at most {NAME_CHARACTERS} characters, and in basic authentication no colon"
    if _names_tenant(cells) and not _TENANT.fullmatch(cells[-1]):
        return "the last cell is not a tenant's name, or NAME/UID"
    if "" in cells[4:] and not _names_tenant(cells):
        return f"cells follow the tenant, which must come last: {_FORMAT}"
    return None


def _delimiter(lines: list[str], problems: list[Problem]) -> str | None:
    """The delimiter is the one that gives the most rows their three cells, and then their tenant.

    `csv.Sniffer` cannot do this: it gives up on rows of different lengths, and it takes the commas between
    groups for delimiters, which would make a group's name a user.
    """
    sample = re.sub(r'"[^"]*"', "quoted", "\n".join(lines[:200])).split("\n")

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [[cell.strip(" ") for cell in row.rstrip(f"{delimiter} ").split(delimiter)] for row in sample]
        with_tenant = sum(_names_tenant(cells) and bool(_TENANT.fullmatch(cells[-1])) for cells in rows)
        return sum(row.count(delimiter) >= 2 for row in sample), with_tenant

    best, second, *_ = sorted(",;\t|", key=fit, reverse=True)
    if fit(best) == fit(second):
        for number, row in enumerate(sample, 1):
            if row.count(second) >= 2 and second in row.partition(best)[0]:
                message = f"either {best!r} or {second!r} could be the delimiter; start the file with sep=X"
                problems.append(Problem((), f"{message}, where X is the right one", line=number))
                return None
    return best


def _rows(text: str, problems: list[Problem]) -> Iterator[tuple[int, list[str]]]:
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if line.lstrip('" ').startswith("#"):
            lines[index] = ""
            if _COMMENTED_ROW.match(line):
                message = (
                    "is skipped as a comment, since no secret can start with #; if it is one, write '# '"
                )
                problems.append(Problem((), message, warning=True, line=index + 1))
    declared = re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0])
    if declared:
        lines[0] = ""
    if not (delimiter := declared[1] if declared else _delimiter(lines, problems)):
        return
    source = io.StringIO("\n".join(line.rstrip(" ") for line in lines))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:  # spreadsheets pad each row to the longest
                cells.pop()
            # Between commas, `secret;user;uid;a,b,c` would give the user `b`.
            others = ",;\t|".replace(delimiter, "")
            other = next((each for each in others if cells and cells[0].count(each) > 2), None)
            if other and not declared and not _names_tenant(cells):
                message = f"this row seems to be split by {other!r}, and the others by {delimiter!r}; use one"
                message += f", or start the file with sep={delimiter}"
                problems.append(Problem((), message, line=reader.line_num))
            elif cells:
                yield reader.line_num, cells
    except csv.Error as error:
        problems.append(Problem((), f"is not valid CSV: {error}", line=reader.line_num))
