"""A service whose answer is picked by the request's path, under the real `serve`."""

import asyncio
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from extauthz.config.schema.settings import Listen
from extauthz.policy.http.messages import Allow, Forwarding, Respond
from extauthz.runtime.serve import CannotServe, serve
from extauthz.telemetry.metrics import LOGINS

ALICE = Forwarding((("x-user-id", "alice"),), ("x-user-email",), {"user": "alice"})
TWO_COOKIES = (("set-cookie", "a=1"), ("set-cookie", "b=2"))
SCRIPT = {
    "/allow": Allow(ALICE),
    "/bare": Allow(Forwarding()),
    "/new-cookie": Allow(ALICE, cookie="theme=dark", remove_headers=("x_user_id", "x.user.id")),
    "/no-cookie": Allow(ALICE, cookie=""),
    "/long-value": Allow(Forwarding((("authorization", "t" * 50_000),))),
    "/redirect": Respond(302, (("location", "/there"), *TWO_COOKIES), metadata={"reason": "login_required"}),
    "/page": Respond(200, (("content-type", "text/html; charset=utf-8"),), "<p>Привіт</p>"),
    "/unsafe/value": Allow(Forwarding((("x-user-id", "a\r\nx-admin: 1"),))),
    "/unsafe/nul": Allow(Forwarding((("x-user-id", "a\0"),))),
    "/unsafe/name": Allow(Forwarding((("x-a\n", "1"),))),
    "/unsafe/removal": Allow(Forwarding(remove_headers=("",))),
    "/unsafe/cookie": Allow(ALICE, cookie="a=1\nb"),
    "/unsafe/found-name": Allow(ALICE, remove_headers=("a\r",)),
    "/unsafe/surrogate": Allow(Forwarding((("x-user-id", "\ud800"),))),
    "/unsafe/location": Respond(302, (("location", "/\r\nset-cookie: a=1"),)),
    "/unsafe/nothing": None,
}


class ScriptedService:
    def __init__(self, config_path):
        self.config_path = config_path
        self.reload()

    def reload(self):
        config = json.loads(self.config_path.read_text())
        self.settings = SimpleNamespace(listen=Listen(**config["listen"]), tracing=None, kubernetes_auth=None)
        self.shared_store = config["shared"]
        self.ready = config["ready"]
        self.label = config["label"]

    async def start(self):
        self.background = [asyncio.create_task(asyncio.Event().wait(), name="waiting")]

    async def stop(self):
        print("service stopped", flush=True)

    async def check(self, request):
        return await self.web(request, b"")

    async def web(self, request, body):
        path = request.target.partition("?")[0]
        if path in SCRIPT:
            return SCRIPT[path]
        if path == "/raise":
            raise RuntimeError("secret-token")
        if path == "/end-background":
            self.background[0].cancel()
        if path == "/who":
            LOGINS.labels("tenant", "ok").inc()
            return Respond(200, (), f"{os.getpid()} {self.label}")
        if path == "/held":
            print("holding", flush=True)
            while not self.config_path.with_name("release").exists():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        seen = {name: getattr(request, name) for name in ("id", "method", "host", "target", "certificate")}
        return Respond(200, (), json.dumps({**seen, "headers": dict(request.headers), "body": len(body)}))

    def refuse(self, request, refusal):
        if "x-break-refusal" in request.headers:
            raise RuntimeError("secret-token")
        return Respond(refusal.reason.status, (("x-extauthz-reason", refusal.reason),), str(refusal))


if __name__ == "__main__":
    from tests.api.scripted import ScriptedService as Importable

    config, workers, engine = sys.argv[1:]
    try:
        sys.exit(serve(Path(config), workers=int(workers), engine=engine, open_service=Importable))
    except CannotServe as error:
        sys.exit(str(error))
