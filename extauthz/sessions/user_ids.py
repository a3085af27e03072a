"""The stored forms of user ids and subjects. They are not sealed: they hold no secret, and outlive every key.

A user id belongs to the first subject that used it, until an operator releases it. Its record is never
rewritten, so replicas of 0.1.0 go on reading it as they did.
"""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from extauthz.common.sealing import digest
from extauthz.policy.callers import fold

UNNAMED_CLAIM = ""  # 0.1.0 did not record which claim a subject came from

_as_json = partial(json.dumps, separators=(",", ":"))


class Account(NamedTuple):
    """One way to recognise a subject: a claim's value at an issuer."""

    issuer: str
    claim: str
    value: str

    @property
    def key(self) -> str:
        return digest(*self)


@dataclass(frozen=True, slots=True)
class Owner:
    """The holder of a user id."""

    user: str
    issuer: str
    subject: str
    account_key: str

    @classmethod
    def parse(cls, record: str) -> "Owner":
        fields = json.loads(record)
        user, issuer, subject = fields["user"], fields["issuer"], fields["subject"]
        key = fields.get("accountKey") or Account(issuer or "", UNNAMED_CLAIM, subject).key
        return cls(user, issuer, subject, key)

    def record(self) -> str:
        released = {"version": 1, "user": self.user, "issuer": self.issuer, "subject": self.subject}
        return _as_json(released | {"accountKey": self.account_key})

    @property
    def is_unindexed(self) -> bool:
        """Whether 0.1.0 wrote it, and so no subject record was written with it."""
        return self.account_key == Account(self.issuer or "", UNNAMED_CLAIM, self.subject).key


@dataclass(slots=True)
class SubjectRecord:
    """It is stored under the key of the subject's first account. The other accounts hold a `link` to it."""

    accounts: list[Account] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    checked: str = ""  # the state of the store and the configuration in which `names` was last verified
    link: str | None = None
    unknown_fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, record: str) -> "SubjectRecord":
        fields = json.loads(record)
        accounts = [Account(*each[:3]) for each in fields.pop("accounts", [])]
        return cls(
            accounts, fields.pop("names", []), fields.pop("checked", ""), fields.pop("link", None), fields
        )

    def record(self) -> str:
        own = {"accounts": self.accounts, "names": self.names, "checked": self.checked}
        return _as_json({"version": 1} | self.unknown_fields | ({"link": self.link} if self.link else own))

    @property
    def account_keys(self) -> set[str]:
        return {account.key for account in self.accounts}


def owner_key(user: str) -> str:
    return fold(user).encode(errors="replace").decode()
