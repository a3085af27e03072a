"""Chromium without JavaScript, and real command-line tools, through Envoy to two replicas on Redis."""

import os
import re
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from extauthz.config.compiling.inheritance import merge
from tests.home.conftest import TENANTS
from tests.home.helpers import outcome
from tests.support.processes import Process, free_port, wait_until
from tests.support.real.chromium import chromium
from tests.support.real.oidc_provider import OidcProvider
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, USERS, Stack, account, two_tenants
from tests.support.tools import program

pytestmark = pytest.mark.timeout(400)
EXTAUTHZ = [sys.executable, "-m", "extauthz"]


class Files(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.callers.add((self.headers["x-user-id"], self.headers["authorization"]))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("home"), free_port()
    auth = f"http://auth.{DOMAIN}:{port}/oauth"
    uris = {"redirect_uris": [f"{auth}/callback"], "post_logout_redirect_uris": [f"{auth}/signed-out"]}
    clients = [{"client_id": name, "client_secret": secret, **uris} for name, secret in CLIENTS.items()]
    users = USERS | {name: account(name) for name in ("dora", "erin", "finn", "gus")}
    files = ThreadingHTTPServer(("127.0.0.1", free_port()), partial(Files, directory=folder / "served"))
    files.callers = set()
    threading.Thread(target=files.serve_forever, args=(0.05,), daemon=True).start()
    with files, Redis(folder) as redis, OidcProvider(folder, clients, users) as provider:
        upstream = {"service": "127.0.0.1", "port": files.server_address[1]}
        own = {
            "modules": {"files": {"permission": None, "upstream": upstream}},
            "session": {"refreshInterval": "2s"},
        }
        config = two_tenants(
            provider.issuer, store={"url": redis.url}, tenants=merge(TENANTS, {"tenantA": own})
        )
        with Stack(folder, config, replicas=2, port=port) as stack, chromium() as browser:
            yield SimpleNamespace(
                stack=stack, browser=browser, provider=provider, files=files, served=folder / "served"
            )
        files.shutdown()


@pytest.fixture
def stack(world):
    return world.stack


@pytest.fixture
def page(world):
    with world.browser.new_context(java_script_enabled=False) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def sign_in(page, url, name):
    if url:
        page.goto(url)
    page.fill("input[name=login]", name)
    press(page, "Sign in")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first.click()


def new_token(page, name, application):
    press(page, "New token")
    page.get_by_label("Name").fill(name)
    page.get_by_label(application).check()
    press(page, "Create token")
    token = page.inner_text("#token")
    press(page, "Done")
    return token


def outcomes(stack, token):
    """Enough requests to reach both replicas."""
    return {outcome(stack, token) for _ in range(6)}


def run(*command, home):
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "PIP_CONFIG_FILE": os.devnull,
        "GIT_TERMINAL_PROMPT": "0",
    }
    return subprocess.run(
        command, env=env, cwd=home, capture_output=True, text=True, check=True, timeout=120
    ).stdout


def test_from_the_platforms_address_to_a_token_and_out(stack, page):
    page.goto(stack.auth_url)
    page.get_by_label("Short name").fill("tenantA")
    press(page, "Continue")
    sign_in(page, None, "alice")
    assert page.locator(".application strong").all_inner_texts() == ["Data Lab", "dataflow", "files"]
    kept, ended = new_token(page, "kept", "Data Lab"), new_token(page, "ended", "Data Lab")
    assert outcomes(stack, kept) == outcomes(stack, ended) == {"alice"}
    assert "exz_" not in page.content()

    press(page, "End: ended")
    wait_until(lambda: outcomes(stack, ended) == {"invalid_credentials"}, "the token's end", 10)
    press(page, "Data Lab")
    assert '"x-user-id": "alice"' in page.inner_text("body")
    page.goto(stack.url("tenanta"))
    press(page, "Sign out")
    if page.get_by_role("button", name="Sign out").count():  # the provider asks
        press(page, "Sign out")
    assert page.get_by_role("link", name="help@acme.test").count()
    refreshes = partial(stack.service.metric, "extauthz_refreshes_total", result="ok")
    before = refreshes()
    wait_until(
        lambda: outcomes(stack, kept) != {"alice"} or refreshes() > before, "a refresh after the logout"
    )
    assert outcomes(stack, kept) == {"alice"}


@pytest.mark.parametrize(
    ("user", "command"),
    [("dora", ["sessions", "revoke"]), ("erin", ["users", "block"])],
    ids=["revoke", "block"],
)
def test_an_operators_command_ends_a_token_on_both_replicas(stack, page, user, command):
    sign_in(page, stack.url("tenanta"), user)
    token = new_token(page, "script", "Data Lab")
    assert outcomes(stack, token) == {user}
    assert stack.cli(*command, "--tenant", "tenantA", "--user", user).returncode == 0
    wait_until(lambda: user not in outcomes(stack, token), "the token's end", 10)


def test_a_guest_follows_a_plain_link_and_the_card_on_their_home_page(stack, page):
    sign_in(page, stack.url("tenantb"), "bob")
    page.goto(stack.url("dataflow.tenanta", "/runs/7"))
    assert '"x-user-id": "tenantb:bob"' in page.inner_text("body")
    page.goto(stack.auth_url)
    press(page, "Acme Analytics")
    assert '"x-user-id": "tenantb:bob"' in page.inner_text("body")


def test_a_terminal_with_no_browser_signs_in_by_a_code(stack, page, tmp_path):
    url = stack.url("datalab.tenanta")
    env = {"XDG_CONFIG_HOME": str(tmp_path / ".config")}
    terminal = Process([*EXTAUTHZ, "login", url, "--no-browser"], tmp_path / "terminal.log", env)
    try:
        terminal.wait_until(lambda: "Waiting" in terminal.output(), "the code")
        sign_in(page, re.search(r"http://\S+", terminal.output())[0], "finn")
        page.get_by_label("Code").fill(re.search(r"[A-Z]{4}-[A-Z]{4}", terminal.output())[0])
        press(page, "Continue")
        page.get_by_label("myself").check()
        press(page, "Confirm")
        wait_until(lambda: "To print it" in terminal.output(), "the terminal's sign-in")
    finally:
        terminal.kill()
    assert "Signed in as finn, for datalab" in terminal.output()
    assert "exz_" not in terminal.output() + page.content()
    assert (tmp_path / ".config/extauthz/tokens.json").stat().st_mode & 0o777 == 0o600
    token = run(*EXTAUTHZ, "token", f"{url}api/runs", home=tmp_path).strip()
    assert [outcome(stack, token), outcome(stack, token, "dataflow.tenanta")] == [
        "finn",
        "missing_permission",
    ]


def test_git_pip_and_curl_get_through(world, stack, page, tmp_path):
    sign_in(page, stack.url("tenanta"), "gus")
    token, url = new_token(page, "tools", "files"), stack.url("files.tenanta")
    with_password, git = url.replace("//", f"//gus:{token}@"), program("git")
    repository, index = world.served / "repo", world.served / "simple/tiny"
    index.mkdir(parents=True)
    with zipfile.ZipFile(index / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    author = ["-c", "user.name=gus", "-c", "user.email=gus@a.test"]
    run(git, "init", repository, home=tmp_path)
    run(git, "-C", repository, *author, "commit", "--allow-empty", "-m", "first", home=tmp_path)
    run(git, "-C", repository, "update-server-info", home=tmp_path)

    # git asks its credential helper only after a challenge.
    helper = f"credential.helper=!f() {{ echo username=gus; echo password={token}; }}; f"
    run(git, "-c", helper, "clone", f"{url}repo/.git", "cloned", home=tmp_path)
    assert run(git, "-C", "cloned", "log", "--format=%s", home=tmp_path) == "first\n"
    # pip may not resolve *.localhost, so it is sent to Envoy's address as to a proxy.
    reach = ["--proxy", f"http://127.0.0.1:{stack.port}", "--trusted-host", f"files.tenanta.{DOMAIN}"]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "download", *reach]
    run(*pip, "--index-url", f"{with_password}simple/", "tiny", home=tmp_path)
    assert (tmp_path / "tiny-1.0-py3-none-any.whl").exists()
    for option in (
        ["-H", f"Authorization: Bearer {token}"],
        ["-u", f":{token}"],
        ["-H", f"X-Extauthz-Token: {token}"],
    ):
        assert "tiny" in run(program("curl"), "--fail", *option, f"{url}simple/", home=tmp_path)
    assert world.files.callers == {("gus", None)}
