"""The users, and what each of them must be told.

Checks run on one event loop. Logins and logouts run in threads, and borrow the loop's connections.
"""

import asyncio
import copy
import math
import random
import time
from collections import Counter, deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from urllib.parse import urlsplit

from bench.faults.link import NO_ANSWER, Link, answer_of, check_message, decoded
from bench.faults.system import AUTH_HOST, TENANTS
from extauthz.sessions.cache import TRUST_SECONDS
from tests.support.browser import Browser, Reply, send_over_loopback
from tests.support.processes import wait_until
from tests.support.stack import DOMAIN, account

SIGNED_OUT = "401 login_required"
OUTAGES = {NO_ANSWER, "503 store_unavailable", "503 provider_unavailable"}
_KINDS = {"visit": 85, "visit under a changing rule": 12, "cookie at another tenant": 3}
_BATCH = 128
_STRAGGLERS = _BATCH // 8  # the next batch does not wait for so few checks, which are mostly refreshes
_BATCH_SECONDS = 0.05  # a check that takes longer no longer holds up the next batch
_ENDED_KEPT = 20


class Session:
    """The same names exist in every tenant, and one user in ten lacks the module's permission."""

    def __init__(self, number):
        self.number, self.tenant = number, TENANTS[number % len(TENANTS)]
        self.name = f"user{number // len(TENANTS)}"
        self.hint, self.host = f"{self.name}-of-{self.tenant}", f"datalab.{self.tenant}.{DOMAIN}"
        self.permitted = number // len(TENANTS) % 10 != 1
        self.usual = f"{self.name} at datalab.{self.tenant}" if self.permitted else "403 missing_permission"
        self.ending = False
        self.over_at = math.inf  # no check that is sent later may find it
        self.served_at = 0  # when the latest check was sent that found it
        self.pending = {}  # when each unanswered check was sent, by replica

    def hold(self, browser):
        self.browser = browser
        headers = {"cookie": browser.cookie_header(f"http://{self.host}/"), "x-user-id": "forged"}
        elsewhere = f"datalab.{TENANTS[(self.number + 1) % len(TENANTS)]}.{DOMAIN}"
        places = ((self.host, "/"), (self.host, "/toggled/page"), (elsewhere, "/"))
        self.messages = {
            kind: check_message("GET", *at, headers) for kind, at in zip(_KINDS, places, strict=True)
        }


class Crowd:
    def __init__(self, system, size, seed):
        self._system, self._random = system, random.Random(seed)
        self.live, self._ended = [None] * size, deque(maxlen=_ENDED_KEPT)
        self.counts, self.outages, self.wrong = Counter(), Counter(), []
        self._links = [Link() for _ in system.replicas]
        self._loop = asyncio.get_running_loop()
        self._batch, self._batch_done = set(), asyncio.Event()

    async def keep_connected(self):
        while True:
            for number, replica in enumerate(self._system.replicas):
                if not self._links[number].is_open:
                    with suppress(OSError):
                        opening = self._loop.create_connection(Link, "127.0.0.1", replica.ports["grpc"])
                        _, self._links[number] = await opening
            await asyncio.sleep(0.1)

    def close(self):
        for link in self._links:
            if link.is_open:
                link.transport.abort()

    async def keep_checking(self, pause):
        choose = self._random.choices
        while True:
            sessions = choose([*filter(None, self.live), *self._ended], k=_BATCH)
            kinds = choose([*_KINDS], [*_KINDS.values()], k=_BATCH)
            self._batch = set()
            self._batch_done.clear()
            for session, kind, replica in zip(sessions, kinds, choose((0, 1), k=_BATCH), strict=True):
                if replica not in session.pending and self._links[replica].is_open:
                    session.pending[replica] = time.monotonic()
                    self._batch.add((session, replica))
                    judge = partial(self._judge, session, kind, replica, self._system.toggle)
                    self._links[replica].send(session.messages[kind], judge)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._batch_done.wait(), _BATCH_SECONDS)
            await asyncio.sleep(pause)

    def _judge(self, session, kind, replica, toggle, reply):
        sent, got = session.pending.pop(replica), answer_of(reply)
        self._batch.discard((session, replica))
        if len(self._batch) <= _STRAGGLERS:
            self._batch_done.set()
        if got in OUTAGES:
            self.outages[got] += 1
            return
        expected = [session.usual]
        if sent >= session.over_at:
            kind, expected = "ended session", [SIGNED_OUT]
        elif kind == "cookie at another tenant":
            expected = [SIGNED_OUT]
        else:
            if kind == "visit under a changing rule":
                either = [session.usual, "403 denied_by_rule"]
                expected = (
                    [either[toggle.denied]] if toggle.settled and toggle is self._system.toggle else either
                )
            expected += [SIGNED_OUT] * session.ending
            session.served_at = max(session.served_at, sent)
        self.counts[kind] += 1
        if got not in expected:
            fault = (
                "wrong allow" if " at " in got else "lost session" if got == SIGNED_OUT else "wrong refusal"
            )
            self.wrong.append(
                f"{fault}: {kind} by {session.hint} at replica {replica} got {got!r}, not {expected}"
            )

    def wait_until_all_are_served(self, since):
        def served():
            return self.wrong or all(each.served_at >= since or each.ending for each in self.live if each)

        wait_until(served, "every session to be served again", 90)

    def wait_until_all_have_asked(self, since):
        """A session with a check still pending counts too, since it is waiting for its refresh."""

        def asked():
            return all(each.served_at >= since or each.pending or each.ending for each in self.live)

        wait_until(lambda: time.monotonic() > since and asked(), "every session to be checked")

    def sign_in(self, number):
        session = Session(number)
        permissions = ["datalab"] * session.permitted
        self._system.provider.users[session.hint] = account(
            session.name, session.tenant, permissions, sub=session.hint
        )

        def attempt():
            browser = Browser(session.hint, send=self._send)
            reply = browser.open(f"http://{session.host}/")
            return reply.status != 503 and (browser, reply)

        browser, reply = wait_until(attempt, "a login")
        got = reply.text if reply.status == 200 else f"{reply.status} {reply.reason}"
        self.counts["login"] += 1
        if got != session.usual:
            self.wrong.append(f"the login of {session.hint} ended in {got!r}, not {session.usual!r}")
        session.hold(browser)
        self.live[number] = session

    def sign_out(self, number):
        session = self.live[number]
        session.ending = True

        def attempt():
            browser = Browser(send=self._send)
            browser.cookies = copy.deepcopy(session.browser.cookies)
            return browser.fetch(f"http://{session.host}/.extauthz/logout").status == 302

        wait_until(attempt, "a logout")
        # A replica that is cut off from Redis goes on trusting its cache for this long.
        session.over_at = time.monotonic() + TRUST_SECONDS
        self.counts["logout"] += 1
        self._loop.call_soon_threadsafe(self._ended.append, session)

    def _send(self, method, url, headers, body):
        """Stands in for Envoy and the application. A replica that is gone gives 503."""
        host, replica = urlsplit(url).netloc, self._random.randrange(len(self._links))
        target = "/" + url.split("/", 3)[3]
        try:
            if host == AUTH_HOST:
                web = self._system.replicas[replica].listen["web"]
                reply = send_over_loopback(method, f"http://{web}{target}", headers, body)
                return Reply(url, reply.status, reply.header_list, reply.text)
            if not host.endswith(DOMAIN):
                return send_over_loopback(method, url, headers, body)
        except (OSError, HTTPException):
            return Reply(url, 503, [], "")
        answer, message = Future(), check_message(method, host, target, headers)
        self._loop.call_soon_threadsafe(self._links[replica].send, message, answer.set_result)
        if not (reply := answer.result(120)):
            return Reply(url, 503, [], "")
        status, sent_back = decoded(reply)
        return Reply(url, status, sent_back, "") if status else Reply(url, 200, [], answer_of(reply))
