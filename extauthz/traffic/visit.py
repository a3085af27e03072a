"""One request on its way through the stages."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.callers import Caller
from extauthz.policy.decision import Trace
from extauthz.policy.http.cookies import Cookies, split_cookies
from extauthz.policy.http.messages import Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site, suspended
from extauthz.policy.truth import Unknown

ROUTES = "/.extauthz/"
SIGN_IN_PATH = "/oauth/sign-in"  # starts a login for a page of the auth host
_MAX_ESCAPES = 16_384


@dataclass(slots=True)
class Visit:
    """The stages note here what they learn, for the log line and the refusal page."""

    request: Request
    snapshot: Snapshot
    site: Site | None = None
    tenant: str = ""
    module: str = ""
    user: str | None = None
    home: str | None = None  # the tenant through which a person signs in, once that is known
    sign_in_through: str = ""  # on the auth host: the tenant for a new login, if it is not `tenant`
    return_to: str = "/"
    cookies: Cookies | None = None  # the cookies that this service set
    other_cookies: str | None = None
    trace: Trace | None = None
    caller: Caller | None = None  # whom `user` stands for
    authenticator: object = None  # if the credential named the tenant, only its own kind is asked again
    now: float = 0  # set by the check once it needs the time
    granted_homes: frozenset[str] | Unknown = frozenset()  # set by `Standings.note_guests`

    def guests(self) -> list[str]:
        """The other tenants whose users a rule or a grant is known to admit to this site."""
        assert self.site
        by_grant = () if isinstance(self.granted_homes, Unknown) else self.granted_homes
        return sorted({*self.site.guests(self.snapshot.platform, self.now), *by_grant} - {self.tenant})

    def admits(self, home: str) -> bool:
        """Raises if only a grant could admit that tenant's users, and the grants cannot be read."""
        if home in self.guests():
            return True
        if isinstance(self.granted_homes, Unknown):
            raise self.granted_homes.refusal.again()
        return False

    def enter(self, site: Site) -> None:
        self.site, self.tenant, self.module = site, site.tenant, site.module.id

    def own_cookies(self) -> Cookies:
        if self.cookies is None:
            header = self.request.headers.get("cookie", "")
            from_browser = "," in header and self.request.is_from_browser
            self.cookies, self.other_cookies = split_cookies(header, from_browser=from_browser)
        return self.cookies

    def cookie_values(self, name: str) -> list[str]:
        values: list[str] = []
        for each, value in self.own_cookies():
            # Without __Host-, a sibling host can add cookies of the same name. Each may cost a store read.
            if each == name and len(values) < 3:
                values.append(value)
        return values

    def home_tenant(self, name: str) -> Tenant:
        """The tenant through whose client someone wants to sign in to this site."""
        assert self.site
        tenant = self.snapshot.tenants.get(name.lower())
        if not (name.lower() == self.tenant or self.admits(name.lower())) or not tenant:
            detail = "That organisation's accounts have no access to this application."
            raise Refusal(Reason.WRONG_TENANT, detail, expected=self.tenant, got=name)
        if tenant.spec.state == "suspended" or self.site.state == "suspended":
            raise suspended()
        if not tenant.spec.oidc:
            raise Refusal(Reason.LOGIN_REQUIRED, "This organisation has no sign-in; send a credential.")
        self.home = tenant.id
        return tenant

    def enter_auth_host(self, name: str) -> Tenant:
        """The tenant whose page on the auth host is asked for."""
        tenant = self.snapshot.tenants.get(name.lower())
        if not tenant or not tenant.spec.oidc:
            raise Refusal(Reason.UNKNOWN_HOST, "No organisation of that name signs in here.", got=name)
        self.tenant = tenant.id
        if tenant.spec.state == "suspended":
            raise suspended()
        self.home = tenant.id
        return tenant

    def home_url(self, tenant: str | None = None) -> str:
        return self.snapshot.settings.auth_url + (f"/home/{tenant}" if tenant else "/")

    def return_url(self) -> str:
        return (self.site.origin if self.site else self.snapshot.settings.auth_url) + self.return_to

    def login_url(self, **extra: str) -> str:
        if self.site is None:
            query = urlencode({"tenant": self.sign_in_through or self.tenant, "rd": self.return_to} | extra)
            return f"{self.snapshot.settings.auth_url}{SIGN_IN_PATH}?{query}"
        home = {"tenant": self.home} if self.home not in (None, self.tenant) else {}
        return f"{self.site.origin}{ROUTES}login?{urlencode({'rd': self.return_to} | home | extra)}"


def parameters(query: str, *, keep_empty: bool = False) -> dict[str, str]:
    """An empty parameter counts as absent, as RFC 6749, 3.1 has it."""
    if query.count("%") > _MAX_ESCAPES:  # decoding them blocks the event loop
        detail = f"The parameters have more than the limit of {_MAX_ESCAPES} escapes."
        raise Refusal(Reason.BAD_REQUEST, detail)
    try:
        pairs = parse_qsl(query, keep_blank_values=keep_empty, max_num_fields=64)
    except ValueError:
        raise Refusal(Reason.BAD_REQUEST, "The request has more than 64 parameters.") from None
    if len(found := dict(pairs)) < len(set(pairs)):
        raise Refusal(Reason.BAD_REQUEST, "A parameter is given twice.")
    return found


def refuse_speculation(request: Request) -> None:
    """A browser throws away a prefetch that fails, and asks again if the user does follow the link."""
    if request.is_speculative:
        raise Refusal(Reason.BAD_REQUEST, "This address signs in or out, so it cannot be loaded in advance.")


def require_method(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise Refusal(Reason.BAD_REQUEST, f"This address takes {' or '.join(methods)} only.")
