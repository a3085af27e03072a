"""A real JupyterHub with its proxy, on loopback. Users' servers are local processes."""

import hmac
import json
import os
import secrets
from contextlib import ExitStack, suppress

from tests.support.browser import Browser
from tests.support.processes import Process, free_port
from tests.support.tools import node_modules, program, venv

_SERVER_SETTINGS = {
    "ServerApp": {
        "allow_root": True,
        "jpserver_extensions": {"jupyter_lsp": False, "jupyter_server_terminals": False},
    },
    # Each of these would call the internet.
    "LabApp": {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
}


class JupyterHub:
    """`recipe` is the text of jupyterhub_config.py. The Hub runs in `folder`, and answers at `port`."""

    def __init__(self, folder, recipe):
        self.folder, self._recipe = folder, recipe
        self.port, self._proxy_api_port, self._hub_port = free_port(), free_port(), free_port()
        self._cookie_secret = secrets.token_bytes(32)
        self._exits = ExitStack()

    def __enter__(self):
        """Returns at once, so that several can start together. Call `wait_until_ready`."""
        programs = venv("jupyterhub") / "bin"
        env = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "CONFIGPROXY_AUTH_TOKEN": secrets.token_hex(),
            "JUPYTER_CONFIG_PATH": str(self.folder),
        }
        (self.folder / "jupyter_server_config.json").write_text(json.dumps(_SERVER_SETTINGS))
        settings = "".join(f"c.{name} = {value!r}\n" for name, value in self._settings().items())
        (self.folder / "jupyterhub_config.py").write_text(f"{self._recipe}\n{settings}")
        proxy = [program("node"), node_modules() / ".bin" / "configurable-http-proxy"]
        proxy += ["--ip", "127.0.0.1", "--port", self.port]
        proxy += ["--api-ip", "127.0.0.1", "--api-port", self._proxy_api_port]
        with self._exits as exits:
            self._proxy = Process(proxy, self.folder / "proxy.log", env)
            exits.callback(self._proxy.kill)
            self._proxy.wait_for_port(self._proxy_api_port)
            self.process = Process([programs / "jupyterhub"], self.folder / "hub.log", env, self.folder)
            exits.callback(self.process.kill)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _settings(self):
        return {
            "JupyterHub.bind_url": f"http://127.0.0.1:{self.port}",
            "JupyterHub.hub_bind_url": f"http://127.0.0.1:{self._hub_port}",
            "JupyterHub.cookie_secret": self._cookie_secret,
            "JupyterHub.spawner_class": "simple",
            "ConfigurableHTTPProxy.should_start": False,
            "ConfigurableHTTPProxy.api_url": f"http://127.0.0.1:{self._proxy_api_port}",
            "SimpleLocalProcessSpawner.home_dir_template": f"{self.folder}/home/{{username}}",
            # In the Hub's process group, so that they end with it.
            "LocalProcessSpawner.popen_kwargs": {"start_new_session": False},
            "Spawner.env_keep": ["PATH", "JUPYTER_CONFIG_PATH"],
            "Spawner.http_timeout": 120,
        }

    def direct_url(self, path):
        """As a notebook in the cluster reaches the Hub: with no gateway."""
        return f"http://127.0.0.1:{self._hub_port}{path}"

    def aged(self, cookie, seconds):
        """One of its cookies, as if it had been set that much earlier. The format is Tornado's."""
        fields = cookie.strip('"').split("|")[:-1]
        fields[2] = f"10:{int(fields[2][3:]) - seconds}"
        signed = "|".join(fields) + "|"
        signature = hmac.digest(self._cookie_secret, signed.encode(), "sha256").hex()
        return f'"{signed}{signature}"'

    def wait_until_ready(self):
        def routed():
            with suppress(OSError):
                return Browser().fetch(f"http://127.0.0.1:{self.port}/hub/health").status == 200

        self.process.wait_until(routed, "the Hub", 120)
        return self
