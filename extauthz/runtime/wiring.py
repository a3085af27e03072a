"""Builds the subjects, and hands each the clients that it needs."""

import asyncio
import time
from dataclasses import dataclass, field

from extauthz.authenticators.chain import Authenticators
from extauthz.authenticators.contract import Backends
from extauthz.check.authorizer import OutsideAuthorizers
from extauthz.check.checker import Checker
from extauthz.check.instances import Instances
from extauthz.check.own_routes import OwnRoutes
from extauthz.check.stages import Stages
from extauthz.clients.authzen import AuthZen
from extauthz.clients.http import HttpClient
from extauthz.clients.introspection import IntrospectionEndpoints
from extauthz.clients.provisioner import Webhook
from extauthz.clients.store import Store
from extauthz.common.clock import Clock
from extauthz.console.api import Api
from extauthz.console.asking import Asking
from extauthz.console.exports import Exports
from extauthz.console.gate import Gate
from extauthz.console.site import Console
from extauthz.home.guests import Guests
from extauthz.home.routes import Home
from extauthz.home.terminals import Terminals
from extauthz.home.token_pages import TokenPages
from extauthz.home.visitors import Visitors
from extauthz.keystone.contract import Keystone
from extauthz.keystone.lookups import KeystoneLookups
from extauthz.login.auth_host import AuthHost
from extauthz.login.logout import Logout
from extauthz.login.round_trip import ProviderLogin
from extauthz.login.short_host import OPEN_PATH, open_module
from extauthz.people.people import People
from extauthz.providers.contract import Providers
from extauthz.reviews.routes import Reviews
from extauthz.reviews.tokens import TokenReviews
from extauthz.sessions.cache import SessionCache
from extauthz.sessions.refresh import Refresher
from extauthz.sessions.repository import Sessions
from extauthz.traffic.quotas import Quotas


@dataclass(frozen=True)
class Ports:
    store: Store
    providers: Providers
    keystone: Keystone
    clock: Clock = time.time
    monotonic: Clock = time.monotonic
    http: HttpClient = field(default_factory=HttpClient)  # for webhooks, authorizers and introspection

    async def close(self) -> None:
        await asyncio.gather(
            *(port.close() for port in (self.store, self.providers, self.keystone, self.http))
        )


class Engine:
    def __init__(self, ports: Ports, cache_size: int) -> None:
        quotas = Quotas(ports.monotonic)
        cache = SessionCache(cache_size, ports.monotonic, ports.store.shard_of)
        self.sessions = sessions = Sessions(ports.store, cache, ports.clock)
        self.refresher = Refresher(sessions, ports.providers)
        self.keystone = KeystoneLookups(ports.keystone, ports.store, quotas, ports.clock)
        self.people = people = People(ports.store, sessions, self.keystone)
        introspector = IntrospectionEndpoints(ports.http)
        authenticators = Authenticators(
            Backends(sessions, self.refresher, ports.providers, self.keystone, introspector, quotas, people)
        )
        stages = Stages(
            authenticators.identify,
            self.keystone.roles,
            ports.clock,
            OutsideAuthorizers(AuthZen(ports.http), ports.monotonic),
            people,
            find_tenant=authenticators.finder.find,
        )
        logout = Logout(sessions, ports.providers, quotas)
        routes = OwnRoutes(sessions, stages, logout, quotas)
        self.tokens = authenticators.tokens
        self.visitors = Visitors(authenticators.cookies, quotas)
        instances = Instances(Webhook(ports.http), ports.clock)
        self.checker = Checker(stages, authenticators.cookies, routes, instances, quotas)
        login = ProviderLogin(sessions, ports.providers, quotas, people)
        guests = Guests(
            self.visitors, lambda identify: Stages(identify, self.keystone.roles, ports.clock, people=people)
        )
        login.find_guest = guests.find
        self.auth_host = AuthHost(login, logout, quotas)
        terminals = Terminals(sessions, quotas)
        token_pages = TokenPages(self.people, login, terminals)
        login.after_token_login = token_pages.after_login
        home = Home(self.visitors, self.people, token_pages, logout)
        for segment, handler in (("", home.handle), ("home", home.handle), ("cli", terminals.handle)):
            self.auth_host.add_routes(segment, handler)
        self.auth_host.add_routes(OPEN_PATH.lstrip("/"), open_module)
        gate, exports = Gate(self.visitors, self.tokens, people, quotas), Exports()
        self.auth_host.add_routes("console", Console(gate, exports).handle)
        self.auth_host.add_routes("api", Api(gate, exports).handle)
        self.auth_host.add_routes("access", Asking(self.visitors, people, ports.monotonic).handle)
        self.reviews = Reviews(TokenReviews(authenticators.finder, self.checker, ports.clock), ports.clock)
