"""CSV files as downloads. They are sent as they are made, so their size does not matter to memory."""

from collections.abc import AsyncGenerator

from extauthz.admin.administration import Administration
from extauthz.admin.reports import csv_line
from extauthz.config.schema.fields import Model
from extauthz.config.snapshot import Tenant
from extauthz.console.operations import Csv, Operation
from extauthz.policy.http.messages import Respond
from extauthz.policy.reasons import Reason, Refusal

_LINES_AT_ONCE = 500


class Exports:
    """The process that makes a file also answers checks, so a tenant gets one at a time."""

    def __init__(self) -> None:
        self._busy: set[str] = set()

    async def download(
        self, tenant: Tenant, admin: Administration, operation: Operation, asked: Model
    ) -> Respond:
        pieces = self._pieces(tenant, await operation.run(admin, asked))
        headers = (
            ("content-type", "text/csv; charset=utf-8"),
            ("content-disposition", f'attachment; filename="{tenant.id}-{operation.path}"'),
        )
        # The first piece is made here, while a failure can still become an ordinary refusal.
        return Respond(200, headers, await anext(pieces), rest=pieces)

    async def _pieces(self, tenant: Tenant, table: Csv) -> AsyncGenerator[str, None]:
        if tenant.id in self._busy:
            raise Refusal(Reason.RATE_LIMITED, "Another export of this organisation is still under way.")
        self._busy.add(tenant.id)
        try:
            lines = [csv_line(table.columns)]
            async for row in table.rows:
                lines.append(csv_line(row[name] for name in table.columns))
                if len(lines) == _LINES_AT_ONCE:
                    yield "".join(lines)
                    lines = []
        finally:
            self._busy.remove(tenant.id)
        yield "".join(lines)
