"""The rows of reports, for JSON, CSV and tables alike."""

import csv
import io
from collections.abc import Iterable, Iterator

from extauthz.admin.values import GrantView, User
from extauthz.common.text import printable, rfc3339
from extauthz.people.tables import AuditEntry

Row = dict[str, str | int | bool | None]

ACCESS_COLUMNS = ("user", "email", "module", "access", "source", "detail", "until", "lastUse", "lastLogin")
USAGE_COLUMNS = ("month", "module", "users")
AUDIT_COLUMNS = ("time", "action", "actor", "subject", "module", "reason", "detail")
GRANT_COLUMNS = ("id", "user", "fromTenant", "module", "reason", "actor", "created", "until")

# A spreadsheet runs a cell that starts with one of these, also in their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else rfc3339(seconds)


def access_rows(user: User) -> Iterator[Row]:
    for right in user.rights:
        access = "partial" if right.partial else {True: "yes", False: "no", None: "unknown"}[right.allowed]
        source, detail, until = "rule" if right.partial else right.source, right.detail, None
        if right.grant and (source == "grant" or right.allowed is None):
            source, detail, until = "grant", right.grant.reason, right.grant.until
        times = map(timestamp, (until, right.last_use, user.last_login))
        cells = user.id, user.email, right.module, access, source, detail, *times
        yield dict(zip(ACCESS_COLUMNS, cells, strict=True))


def audit_row(entry: AuditEntry) -> Row:
    return {name: getattr(entry, name) for name in AUDIT_COLUMNS} | {"time": timestamp(entry.time)}


def grant_row(grant: GrantView) -> Row:
    cells = grant.id, grant.user, grant.from_tenant, grant.module, grant.reason, grant.actor
    return dict(zip(GRANT_COLUMNS, (*cells, timestamp(grant.created), timestamp(grant.until)), strict=True))


def csv_line(cells: Iterable[object]) -> str:
    """Every cell is quoted, so that a spreadsheet that splits at semicolons finds no further cell in it."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_as_text, cells))
    return line.getvalue()


def _as_text(cell: object) -> str:
    """Control characters are spelt out, since CSV is often printed to a terminal too."""
    text = "" if cell is None else printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
