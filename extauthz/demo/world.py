"""The demo's users and addresses. Its tenants are in templates/extauthz.yaml."""

from dataclasses import dataclass
from typing import NamedTuple

from extauthz.policy.http import hosts

DOMAIN = "example.localhost"
LOOPBACK = "127.0.0.1"


class User(NamedTuple):
    name: str
    tenant: str
    permissions: tuple[str, ...]
    story: str

    def claims(self) -> dict[str, object]:
        return {
            "sub": f"{self.tenant}-{self.name}",
            "name": self.name,
            "email": f"{self.name}@{self.tenant.lower()}.example",
            "current_tenant": self.tenant,
            "permissions": self.permissions,
        }


USERS = (
    User(
        "alice",
        "tenantA",
        ("datalab", "dataflow", "studio"),
        "gets into every module of tenantA, and is its admin",
    ),
    User("maksym", "tenantA", ("datalab", "studio"), "has his own studio; refused at dataflow"),
    User("carol", "tenantA", (), "has no permission; is refused, and can ask alice for access"),
    User(
        "bob",
        "tenantB",
        ("datalab", "reports"),
        "gets into tenantB; reads tenantA's dataflow as a guest",
    ),
    User(
        "dana",
        "tenantB",
        ("datalab", "reports"),
        "is tenantB's admin; refused at tenantA until alice invites her",
    ),
)
TENANTS = tuple(dict.fromkeys(user.tenant for user in USERS))
STUDIO_OWNERS = tuple(user.name for user in USERS if "studio" in user.permissions)


@dataclass(frozen=True)
class Addresses:
    """What a browser opens. Everything is behind Envoy's one port."""

    port: int

    def origin(self, name: str) -> str:
        return hosts.origin("http", f"{name}.{DOMAIN}".lower(), self.port)

    @property
    def auth(self) -> str:
        return self.origin("auth")

    @property
    def issuer(self) -> str:
        return self.origin("sso")

    @property
    def links(self) -> dict[str, str]:
        """Each address by its label."""
        dataflow = self.origin("dataflow.tenantA") + "/"
        return {
            "tenantA home and tokens": f"{self.auth}/home/tenanta",
            "tenantA console": f"{self.auth}/console/tenanta",
            "tenantB home and tokens": f"{self.auth}/home/tenantb",
            "tenantA datalab": self.origin("datalab.tenantA") + "/",
            "tenantA dataflow": dataflow,
            "tenantA studio (one per user)": self.origin("studio.tenantA") + "/",
            "tenantB datalab": self.origin("datalab.tenantB") + "/",
            "tenantB reports": self.origin("reports.tenantB") + "/",
            "tenantA dataflow, as a guest": f"{dataflow}.extauthz/login?tenant=tenantB",
        }
