"""The cost of a check, beside oauth2-proxy's. The users sign in at a certified provider."""

from contextlib import ExitStack

from bench import world
from bench.contenders import HOME, EnvoyAlone, Extauthz, Oauth2Proxy, client_for
from bench.load import Load, alternate
from bench.seeding import seed_grants, seed_tokens
from tests.support.processes import free_port
from tests.support.real.keystone import PASSWORD, SERVICE_USER, Keystone
from tests.support.real.oidc_provider import OidcProvider

ROWS = {
    "envoy": "Envoy alone",
    "warm": "extauthz, warm session",
    "rules": "extauthz, 50 rules and Keystone roles",
    "bearer": "extauthz, repeated bearer token",
    "token": "extauthz, personal token",
    "grants": "extauthz, 1,000 stored grants",
    "uncached": "extauthz, session not in the cache",
    "grpcio": "extauthz on grpcio, warm session",
    "cluster": "extauthz on Redis Cluster, warm session",
    "workers": "extauthz with two workers, warm session",
    "proxy-redis": "oauth2-proxy, Redis sessions",
    "proxy-lean": "oauth2-proxy, Redis, sent only the cookie",
    "proxy-cookie": "oauth2-proxy, cookie sessions",
}
YARDSTICK = "proxy-redis"
_GRANTS = 1000
_BY_GRANT = {"modules": {world.MODULE: {"permission": "nobody"}}}
_AGAINST_WARM = {"cluster", "workers", "proxy-lean"}


def compare(plan, folder):
    port = free_port()
    issuer = f"http://127.0.0.1:{port}"
    bearer = {"bearer": [{"issuer": issuer, "audience": world.AUDIENCE}]}
    with ExitStack() as exits:

        def with_rules(name):
            keystone = exits.enter_context(Keystone(folder / "keystone"))
            return Extauthz(name, folder, issuer, tenants={HOME: world.fifty_rules() | _roles(keystone)})

        makers = {
            "envoy": lambda name: EnvoyAlone(name, folder),
            "warm": lambda name: Extauthz(name, folder, issuer),
            "rules": with_rules,
            "bearer": lambda name: Extauthz(name, folder, issuer, tenants={HOME: bearer}),
            "token": lambda name: Extauthz(name, folder, issuer, tenants={HOME: {"personalTokens": {}}}),
            "grants": lambda name: Extauthz(name, folder, issuer, tenant_count=1, tenants={HOME: _BY_GRANT}),
            "uncached": lambda name: Extauthz(name, folder, issuer, store={"cacheSize": 0}),
            "grpcio": lambda name: Extauthz(name, folder, issuer, engine="grpcio"),
            "proxy-redis": lambda name: Oauth2Proxy(name, folder, issuer, sessions="redis"),
            "cluster": lambda name: Extauthz(name, folder, issuer, cluster=True),
            "workers": lambda name: Extauthz(name, folder, issuer, workers=2),
            "proxy-lean": lambda name: Oauth2Proxy(name, folder, issuer, sessions="redis", shown="cookie"),
            "proxy-cookie": lambda name: Oauth2Proxy(name, folder, issuer, sessions="cookie"),
        }
        wanted = {*plan.rows, YARDSTICK, *(["warm"] if _AGAINST_WARM & {*plan.rows} else [])}
        contenders = {row: makers[row](ROWS[row]) for row in ROWS if row in wanted}
        client = client_for(each for row, each in contenders.items() if row != "envoy")
        accounts = {name: world.claims(name, HOME) for name in (*world.USERS, HOME)}
        provider = exits.enter_context(OidcProvider(folder, [client], accounts, port=port))
        loads = {
            row: Load(exits.enter_context(contender), _callers(row, contender, provider))
            for row, contender in contenders.items()
        }
        return alternate(loads, plan)


def _callers(row, contender, provider):
    if row == "envoy":
        return [(world.host_of(HOME), {})]
    if row == "token":
        return seed_tokens(contender, HOME)
    if row == "grants":
        return seed_grants(contender, HOME, _GRANTS)[: len(world.USERS)]
    if row == "bearer":
        token = provider.access_token(HOME, world.CLIENT_SECRET, world.AUDIENCE)
        return [(world.host_of(HOME), {"authorization": f"Bearer {token}"})]
    return [contender.sign_in(provider, user) for user in world.USERS]


def _roles(keystone):
    """Makes every user a member of the module's project. Returns the tenant's keys for that Keystone."""
    domain = keystone.domain(HOME)
    members = keystone.group("members", domain, [keystone.user(name, domain) for name in world.USERS])
    keystone.grant("member", group=members, project=keystone.project(world.MODULE, domain))
    auth = {"username": SERVICE_USER, "password": PASSWORD}
    return {"keystone": {"url": keystone.url, "auth": auth, "userClaim": "sub", "cacheTtl": "1h"}}
