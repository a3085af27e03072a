"""An outside authorizer: real OPA behind real Envoy, and a scripted one for what OPA will not do."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from extauthz.policy.reasons import Reason, Refusal
from tests.support.browser import Browser
from tests.support.callers import answer, run, signed_in
from tests.support.processes import Process, free_port, wait_until
from tests.support.stack import Stack, account, two_tenants
from tests.support.tools import ROOT, program

PAGE = (ROOT / "docs/applications/authorizer.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(question)
        self.server.released.wait(30)
        status, reply = self.server.reply(question)
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", free_port()), _Handler) as server:
        server.asked, server.released = [], threading.Event()
        server.released.set()
        server.reply = lambda question: (200, {"decision": True})
        server.handle_error = lambda *_: None  # the service hangs up on a reply that is too large or too late
        server.url = f"http://127.0.0.1:{server.server_address[1]}/evaluation"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def app(start, scripted):
    return start(tenants={"tenantA": {"authorizer": {"url": scripted.url, "timeout": "10s"}}})


def ask(app, browser, path="/", site="datalab.tenanta"):
    return answer(browser.fetch(app.url(site, path)))


def test_the_documented_policy_in_opa_refuses_through_envoy(tmp_path, provider):
    provider.users["root"] = account("root", groups=["admins"])
    (tmp_path / "policy.rego").write_text(example("rego"))
    port = free_port()
    authorizer = yaml.safe_load(example("yaml").replace("8181", str(port)))["tenants"]["acme"]["authorizer"]
    command = [
        program("opa"),
        "run",
        "--server",
        "--skip-version-check",
        f"--addr=127.0.0.1:{port}",
        "policy.rego",
    ]
    config = two_tenants(provider.issuer, tenants={"tenantA": {"authorizer": authorizer}})
    with Process(command, tmp_path / "opa.log", cwd=tmp_path) as opa, Stack(tmp_path, config) as stack:
        opa.wait_for_port(port)
        url, alice, root = stack.url("datalab.tenanta"), Browser("alice"), Browser("root")
        assert (answer(alice.open(url)), answer(root.open(url))) == ("alice", "root")
        refused = alice.fetch(url, method="DELETE")
        assert (refused.status, refused.reason) == (403, "denied_by_authorizer")
        assert "only admins" not in refused.text
        assert "only admins may delete" in stack.logs(reason="denied_by_authorizer")[0]["cause"]
        assert answer(root.fetch(url, method="DELETE")) == "root"

        words = ["explain", "--config", stack.service.path, url, "--method", "DELETE"]
        words += ["--claims", json.dumps(account("alice"))]
        told = run(*words)
        assert told.exit_code == 1
        assert 'tenantA.authorizer refuses {"reason": "only admins may delete"}' in told.stdout

        opa.stop()
        down = alice.fetch(url + "new")
        assert (down.status, down.reason) == (503, "authorizer_unavailable")
        assert answer(Browser("bob").open(stack.url("datalab.tenantb"))) == "bob"
        assert (run(*words).exit_code, run(*words, "--no-authorizer").exit_code) == (1, 0)


def test_the_question_is_the_documented_one(tmp_path, scripted):
    documented = json.loads(example("json"))
    config = yaml.safe_load(
        example("yaml").replace("http://127.0.0.1:8181/v0/data/extauthz/evaluation", scripted.url)
    )
    config |= {
        "version": 1,
        "domain": "example.com",
        "authUrl": "https://auth.example.com",
        "keys": [{"env": "K"}],
    }
    config["defaults"] = {
        "oidc": {"issuer": "https://sso.example.com", "clientId": "c", "clientAuth": "none"}
    }
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    url = "https://datalab.acme.example.com/files/a%20b?token=secret"
    claims = json.dumps(documented["subject"]["properties"]["claims"])
    told = run("explain", "--config", tmp_path / "c.yaml", url, "--method", "DELETE", "--claims", claims)
    assert (told.exit_code, scripted.asked) == (0, [documented])


def test_it_is_not_asked_about_what_the_rules_refuse_or_about_public_paths(app, scripted):
    app.reconfigure(tenants={"tenantA": {"modules": {"datalab": {"publicPaths": ["/static/*"]}}}})
    assert ask(app, signed_in(app, "carol", "datalab.tenanta")) == "missing_permission"
    assert ask(app, app.browser(), "/static/a") == "anonymous"
    assert scripted.asked == []


@pytest.mark.parametrize(
    "reply",
    [
        (200, {}),
        (200, {"decision": "true"}),
        (200, {"decision": 1}),
        (200, {"result": {"decision": True}}),
        (200, [True]),
        (200, b"<html>"),
        (200, {"decision": True, "context": "x" * 2**20}),
        (204, b""),
        (302, {"decision": True}),
        (500, {"decision": True}),
    ],
    ids=lambda reply: str(reply)[:40],
)
def test_an_answer_that_is_not_understood_refuses_and_is_not_kept(app, scripted, reply):
    alice, scripted.reply = signed_in(app, "alice", "datalab.tenanta"), lambda _: reply
    assert ask(app, alice, "/x") == "authorizer_unavailable"
    scripted.reply = lambda _: (200, {"decision": True})
    assert ask(app, alice, "/x") == "alice"


def test_an_answer_is_repeated_for_cache_ttl_and_only_to_the_same_question(app, scripted, provider):
    provider.users["dave"] = account("dave")
    alice, dave = (signed_in(app, name, "datalab.tenanta") for name in ("alice", "dave"))
    assert ask(app, alice, "/x") == "alice"
    scripted.reply = lambda _: (200, {"decision": False})
    assert ask(app, alice, "/x") == "alice"
    assert {ask(app, alice, "/y"), ask(app, dave, "/x")} == {"denied_by_authorizer"}
    app.clock.advance(11, provider)
    assert ask(app, alice, "/x") == "denied_by_authorizer"


@pytest.mark.parametrize("path", ["/admin", "/%61dmin", "//admin", "/admin;x", "/%2fadmin"])
def test_no_spelling_of_a_path_gets_round_the_policy(app, scripted, path):
    scripted.reply = lambda question: (200, {"decision": question["resource"]["id"] != "/admin"})
    alice = signed_in(app, "alice", "datalab.tenanta")
    assert (ask(app, alice, path), ask(app, alice, f"/x/..{path}")) == ("denied_by_authorizer", "bad_request")


def test_the_platforms_authorizer_binds_a_tenant_that_turns_its_own_off(start, scripted):
    scripted.reply = lambda _: (200, {"decision": False})
    authorizer = {"authorizer": {"url": scripted.url}}
    app = start(defaults=authorizer, tenants={"tenantA": {"authorizer": None}})
    alice, bob = signed_in(app, "alice", "datalab.tenanta"), signed_in(app, "bob", "datalab.tenantb")
    assert (ask(app, alice), ask(app, bob, site="datalab.tenantb")) == ("alice", "denied_by_authorizer")
    app.reconfigure(platform=authorizer)
    assert ask(app, alice) == "denied_by_authorizer"


def test_a_guests_claims_are_not_sent_and_unknown_groups_refuse(app, scripted, provider):
    app.reconfigure(tenants={"tenantA": {"allow": [{"fromTenants": ["tenantB"]}]}})
    provider.users |= {
        "bob": account("bob", "tenantB", groups=["admins"]),
        "many": account("many", hasgroups=True),
    }
    assert ask(app, signed_in(app, "bob", "datalab.tenanta", "tenantB")) == "tenantb:bob"
    subject = scripted.asked[-1]["subject"]
    assert (subject["id"], subject["properties"]["groups"], subject["properties"]["claims"]) == (
        "tenantb:bob",
        [],
        {},
    )
    assert ask(app, signed_in(app, "many", "datalab.tenanta")) == "missing_claim"


def test_one_that_hangs_gets_a_bounded_number_of_calls_and_is_given_up_on(app, scripted, monkeypatch):
    monkeypatch.setattr("extauthz.check.authorizer._CALLS_PER_TENANT", 2)
    app.reconfigure(tenants={"tenantB": {"authorizer": {"url": scripted.url, "timeout": "10s"}}})
    alice, bob = signed_in(app, "alice", "datalab.tenanta"), signed_in(app, "bob", "datalab.tenantb")
    scripted.released.clear()
    scripted.asked.clear()
    with ThreadPoolExecutor(6) as pool:
        waiting = [pool.submit(ask, app, alice, f"/{number}") for number in range(5)]
        wait_until(lambda: len(scripted.asked) >= 2, "the first tenant's calls")
        waiting.append(pool.submit(ask, app, bob, "/b", "datalab.tenantb"))
        wait_until(lambda: any(each["resource"]["id"] == "/b" for each in scripted.asked), "the other's call")
        assert len(scripted.asked) == 3
        scripted.released.set()
        assert [each.result() for each in waiting] == ["alice"] * 5 + ["bob"]
    scripted.released.clear()
    app.reconfigure(tenants={"tenantA": {"authorizer": {"timeout": "1s"}}})
    assert ask(app, alice, "/late") == "authorizer_unavailable"


def test_a_request_that_waits_is_not_failed_by_a_later_one_of_the_same_caller(app, scripted, monkeypatch):
    async def unavailable(_realm):
        raise Refusal(Reason.STORE_UNAVAILABLE)

    alice = signed_in(app, "alice", "datalab.tenanta")
    asked_before = len(scripted.asked)
    scripted.released.clear()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(ask, app, alice, "/slow")
        wait_until(lambda: len(scripted.asked) > asked_before, "the question")
        monkeypatch.setattr(app.store, "standing_version", unavailable)
        app.instances[0].engine.people.standings.changed("tenanta")
        assert [ask(app, alice, "/later") for _ in range(2)] == ["store_unavailable"] * 2
        scripted.released.set()
        assert waiting.result() == "alice"
