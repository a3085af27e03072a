"""The stored records and their tables. The field names are stored, so a new field needs a default."""

import math
from dataclasses import dataclass, field
from typing import Any

from extauthz.people.store import Table

KEPT_SECONDS = 400 * 86400  # a yearly review still finds all of the past year
REQUEST_SECONDS = 30 * 86400

GRANTS = Table("grants", 10_000, decides=True)
BLOCKS = Table("blocks", 10_000, decides=True)
MEMBERS = Table("members", 1_000_000, evicts=True)  # tagged with a digest of the email address
GUESTS = Table("guests", 10_000, evicts=True)
HOSTS = Table("hosts", 10_000, evicts=True)  # in a guest's own realm: the tenants that have made grants
REQUESTS = Table("requests", 1_000)
# The audit trail has two tables, so that a flood of logins cannot push out who granted what.
CHANGES = Table("changes", 50_000, evicts=True)
VISITS = Table("visits", 50_000, evicts=True)

# A record is too short to compress well alone, so zlib starts from this text. It is part of the stored
# format: if one byte changes, no record opens.
PRESET_DICTIONARY = (
    b'{"id":"","time":,"action":"login","actor":"","subject":"","module":null,"reason":"","detail":"",'
    b'"acr":"amr":["roles":["given_name":"family_name":"typ":"ID",'
    b'{"name":"","home":"","email":"","claims":{"iss":"https://","sub":"","aud":"","azp":"",'
    b'"name":"","preferred_username":"","email_verified":true,"current_tenant":"","permissions":["],'
    b'"groups":["],"auth_time":},"omitted":{},"subject_at_login":"","claims_at":,"first_login":,'
    b'"last_login":,"last_use":{"},"version":1}'
)


@dataclass(slots=True)
class Record:
    # A later release may add fields. They are written back as they came.
    unknown_fields: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False)


@dataclass(slots=True)
class Grant(Record):
    id: str
    home: str  # the id of the user's own tenant
    user: str  # as the admin wrote it, for a guest
    # These two are None for a guest who had not signed in when the grant was made. The first subject who
    # comes with that user id gets the grant for good.
    home_realm: str | None
    subject: str | None
    module: str
    reason: str
    actor: str
    created: float
    until: float | None

    @property
    def ends(self) -> float:
        return math.inf if self.until is None else self.until

    @property
    def label(self) -> str:
        """It stands where a rule's name would, in the log and in `explain`."""
        return f"grant:{self.id}"


@dataclass(slots=True)
class Block(Record):
    subject: str
    user: str
    names: list[str]  # every user id that the subject held
    reason: str
    actor: str
    created: float


@dataclass(slots=True)
class UserRecord(Record):
    """A host tenant's record of a guest has only the name, the home and the uses."""

    name: str
    home: str
    email: str | None = None
    claims: dict[str, Any] | None = None
    omitted: dict[str, Any] = field(default_factory=dict)
    subject_at_login: str | None = None
    claims_at: float = 0
    first_login: float | None = None
    last_login: float | None = None
    last_use: dict[str, float] = field(default_factory=dict)  # by module


@dataclass(slots=True)
class StoredRequest(Record):
    id: str
    home: str
    home_realm: str
    subject: str
    user: str
    module: str
    reason: str
    created: float


@dataclass(slots=True)
class AuditEntry(Record):
    id: str
    time: float
    action: str
    actor: str
    subject: str | None
    module: str | None
    reason: str
    detail: str
