"""Steady requests through Envoy, with every result counted."""

import http.client
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

from tests.sessions.users import LAB, LAB_OF_B, copy_of, new_user, sign_in
from tests.support.browser import Browser
from tests.support.processes import wait_until

_PAUSE_SECONDS = 0.04
_MOST_REQUESTS = 5000  # of each visitor


class Traffic:
    """Three users who may enter and four visitors who may not, each navigating on a thread of their own.

    `results[kind]` counts outcomes: "allowed", a reason, or what else came back.
    """

    def __init__(self, stack, provider):
        self._url = stack.url(LAB)
        self.members = [sign_in(stack, new_user(provider)) for _ in range(3)]
        leaver = sign_in(stack, new_user(provider))
        signed_out = copy_of(leaver)
        assert leaver.fetch(stack.url(LAB, "/.extauthz/logout")).status == 302
        neighbour = sign_in(stack, new_user(provider, "tenantB"), LAB_OF_B)
        neighbour.cookies[urlsplit(self._url).hostname] = neighbour.cookies[
            urlsplit(stack.url(LAB_OF_B)).hostname
        ]
        unentitled = Browser(new_user(provider, permissions=["dataflow"]))
        assert unentitled.open(self._url).reason == "missing_permission"
        self._visitors = [
            *(("member", browser) for browser in self.members),
            *(("outsider", browser) for browser in (signed_out, neighbour, unentitled, Browser())),
        ]
        self._seen = {browser: [] for _, browser in self._visitors}
        self._stop = threading.Event()

    def _visit(self, browser):
        for _ in range(_MOST_REQUESTS):
            try:
                reply = browser.step(self._url)
                outcome = reply.reason or f"status {reply.status}"
                if reply.status == 200:
                    outcome = "allowed" if reply.seen["x-user-id"] == browser.user else "allowed as another"
            except (OSError, http.client.HTTPException) as error:
                outcome = type(error).__name__
            self._seen[browser].append(outcome)
            if self._stop.wait(_PAUSE_SECONDS):
                return

    def results(self, kind):
        return Counter(
            outcome for each, browser in self._visitors if each == kind for outcome in self._seen[browser][:]
        )

    def wait_for(self, outcome, times=1):
        """Until each member, from now on, has had this outcome so many times in a row."""
        starts = {browser: len(self._seen[browser]) for browser in self.members}

        def reached():
            return all(self._seen[b][start:][-times:] == [outcome] * times for b, start in starts.items())

        began = time.monotonic()
        wait_until(reached, f"members to get {outcome}")
        return time.monotonic() - began

    def wait_until_steady(self):
        return self.wait_for("allowed", times=6)

    def assert_only(self, *failures):
        """No wrong allow, no login for a valid session, and no failure but these."""
        members, outsiders = self.results("member"), self.results("outsider")
        print(f"members: {dict(members)}, outsiders: {dict(outsiders)}")
        assert members.keys() <= {"allowed", *failures}
        assert outsiders.keys() - set(failures) == {"login_required", "missing_permission"}

    def __enter__(self):
        self._threads = [threading.Thread(target=self._visit, args=(b,)) for _, b in self._visitors]
        for thread in self._threads:
            thread.start()
        try:
            self.wait_until_steady()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
