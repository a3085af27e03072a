"""The examples of docs/applications/per-user.md."""

import re
import threading

from tests.support.processes import free_port
from tests.support.tools import ROOT

PAGE = (ROOT / "docs/applications/per-user.md").read_text()
SECRET = "whsec_YSBrZXkgdGhhdCBvbmx5IHRoZXNlIHRlc3RzIHVzZS4="


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


EXAMPLE = {}
exec(blocks("python")[0], EXAMPLE)


class Receiver:
    """The documented receiver, on a thread. `calls` holds what passed its signature check."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/instances"
        self.provision = {"url": self.url, "secret": SECRET}
        self.calls, self.ready = [], True
        self.may_answer = threading.Event()
        self.may_answer.set()

    def _ensure(self, instance):
        self.calls.append(instance)
        self.may_answer.wait(60)
        return self.ready

    def start(self):
        self._server = EXAMPLE["receiver"](("127.0.0.1", self.port), SECRET, self._ensure)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
