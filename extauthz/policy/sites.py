"""What a host stands for: one module of one tenant."""

from dataclasses import dataclass
from typing import Literal

from extauthz.policy.http.headers import Scrubber
from extauthz.policy.http.messages import Request
from extauthz.policy.http.paths import OwnerPattern, Path, Patterns, read_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import OWN_MEMBERS, Rule, RuleSet

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})


@dataclass(frozen=True, slots=True)
class Module:
    id: str
    name: str  # as written
    permission: str | None
    public: tuple[Rule, ...]
    allowed_origins: frozenset[str]
    routes_by_path: bool
    owner_paths: tuple[tuple[OwnerPattern, Rule | None], ...]  # each with the callers whom it exempts
    scrubber: Scrubber
    read_paths: Patterns | None = None


@dataclass(frozen=True, slots=True)
class Site:
    host: str
    origin: str
    tenant: str
    state: Literal["active", "cordoned", "suspended"]
    module: Module
    rules: RuleSet

    def check_state(self, request: Request) -> None:
        if self.state == "suspended":
            raise suspended()
        if self.state == "cordoned" and self.is_write(request):
            raise Refusal(Reason.TENANT_CORDONED, "This organisation's applications are read-only for now.")

    def is_write(self, request: Request) -> bool:
        """What a cordoned tenant refuses. A POST passes if every reading of its path is in `readPaths`."""
        if request.method == "POST" and self.module.read_paths and not request.is_websocket:
            return not self.module.read_paths.covers(read_path(request.target))
        return can_write(request)

    def is_public(self, request: Request, path: Path) -> bool:
        for entry in self.module.public:  # noqa: SIM110 (a generator costs more than the test)
            if entry.opens(request, path):
                return True
        return False

    def guests(self, platform: RuleSet, now: float = 0) -> list[str]:
        """The other tenants that an allow rule admits here. Without `now`, ended rules count too."""
        rules = (
            rule
            for rule in self.rules.allow + platform.allow
            if now < rule.until and rule.is_for(self.tenant, self.module.id)
        )
        return sorted({home for rule in rules for home in rule.from_tenants} - {OWN_MEMBERS, self.tenant})


def can_write(request: Request) -> bool:
    return request.method not in SAFE_METHODS or request.is_websocket


def suspended() -> Refusal:
    return Refusal(Reason.TENANT_SUSPENDED, "This organisation's access is suspended.")
