"""Redis with TLS and an ACL, readiness, and `validate --online`, all through real configuration files."""

import json

import pytest

from extauthz.clients.store.redis.diagnosis import ACL_RULES
from tests.sessions.users import LAB_OF_B, ask, sign_in
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import wait_until
from tests.support.real.redis import Certificate, Redis
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants

PASSWORD = "p@ss:/word"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A Redis that wants TLS, a client certificate and a user with only the documented rights."""
    folder = tmp_path_factory.mktemp("guarded")
    settings = "tls-auth-clients yes", f"user extauthz on >{PASSWORD} {ACL_RULES}"
    with Redis(folder, *settings, password="admin", tls=Certificate.create(folder)) as redis:
        yield redis


def store_of(redis, **changes):
    files = {"caFile": redis.tls.cert_file, "certFile": redis.tls.cert_file, "keyFile": redis.tls.key_file}
    return {"url": redis.url, "username": "extauthz", "password": PASSWORD} | files | changes


@pytest.fixture
def validate(tmp_path, provider, command):
    def run(*words, **changes):
        path = tmp_path / "extauthz.yaml"
        path.write_text(json.dumps(two_tenants(provider.issuer, **changes), indent=1))
        result = command(path, "validate", "--json", *words)
        problems = json.loads(result.stdout)["problems"]
        errors = {each["key"]: each["message"] for each in problems if each["severity"] == "error"}
        assert result.exit_code == bool(errors)
        assert PASSWORD not in result.output
        return errors

    return run


def test_tls_an_acl_and_a_rotated_password(tmp_path, provider, guarded, command):
    guarded.add_user("rotating", "first", ACL_RULES)
    guarded.command("ACL", "LOG", "RESET")
    (tmp_path / "password").write_text("first\n")
    store = store_of(guarded, username="rotating", password={"file": "password"})
    with Stack(tmp_path, two_tenants(provider.issuer, store=store)) as stack:
        alice = sign_in(stack, "alice")
        guarded.command("ACL", "SETUSER", "rotating", ">second")
        (tmp_path / "password").write_text("second\n")
        wait_until(lambda: stack.logs(event="reload", result="ok"), "the reload")
        guarded.command("ACL", "SETUSER", "rotating", "<first")
        guarded.command("CLIENT", "KILL", "USER", "rotating")
        wait_until(lambda: stack.logs(event="store_feed_restored"), "new connections")
        assert ask(stack, 0, alice) == "allowed"
        assert (
            command(stack.service.path, "sessions", "revoke", "--tenant", "tenantA", "--all").exit_code == 0
        )
        wait_until(lambda: ask(stack, 0, alice) == "login_required", "the revocation", seconds=5)
        assert (guarded.command("ACL", "LOG"), stack.logs(event="restart_needed")) == ([], [])


def test_readiness_waits_for_redis_and_for_no_provider(tmp_path, provider):
    late, redis = FakeProvider(CLIENTS, users=USERS), Redis(tmp_path)
    tenants = {"tenantB": {"oidc": {"issuer": late.issuer}}}
    config = two_tenants(provider.issuer, store={"url": redis.url}, tenants=tenants)
    with redis, Stack(tmp_path, config) as stack:
        assert not provider.calls
        alice = sign_in(stack, "alice")
        assert Browser("bob").open(stack.url(LAB_OF_B)).reason == "provider_unavailable"
        assert stack.service.is_ready()
        with late:
            wait_until(lambda: Browser("bob").open(stack.url(LAB_OF_B)).status == 200, "tenantB's login")

        redis.kill()
        stack.service.close()
        stack.service.start(wait=False)
        wait_until(lambda: len(stack.logs(event="serving")) == 2, "the second start")
        assert [stack.service.admin(path).status for path in ("/healthz", "/readyz")] == [200, 503]
        assert ask(stack, 0, alice) == "store_unavailable"
        redis.start()
        stack.service.wait_until_ready()
        assert ask(stack, 0, alice) == "allowed"


def test_validate_online_passes_a_sound_setup_and_writes_nothing(validate, provider, guarded):
    changes = guarded.client.info()["rdb_changes_since_last_save"]
    assert validate("--online", store=store_of(guarded)) == {}
    assert (provider.calls["discovery"], provider.calls["jwks"]) == (1, 1)
    assert guarded.client.info()["rdb_changes_since_last_save"] == changes


def test_validate_online_names_every_fault_and_offline_sees_none(validate, provider, tmp_path):
    provider.discovery = {"issuer": "https://other.test"}
    absent = FakeProvider().issuer  # never started
    faults = {
        "store": {"url": Redis(tmp_path).url},  # likewise
        "tenants": {
            "tenantA": {"oidc": {"privateKey": "no key", "clientAuth": "private_key_jwt"}},
            "tenantB": {"oidc": {"issuer": absent}},
        },
    }
    assert (validate(**faults), provider.calls) == ({}, {})
    errors = validate("--online", **faults)
    assert "other.test" in errors.pop("defaults.oidc.issuer")
    assert {"store.url", "tenants.tenantA.oidc.privateKey", "tenants.tenantB.oidc.issuer"} == errors.keys()


def test_validate_online_reads_the_secrets(validate):
    missing = {"tenantA": {"oidc": {"clientSecret": {"env": "NOT_SET_ANYWHERE"}}}}
    assert validate(tenants=missing) == {}
    assert "NOT_SET_ANYWHERE" in validate("--online", tenants=missing)["tenants.tenantA.oidc.clientSecret"]


def test_validate_online_tries_keystone(validate):
    auth = {"username": "reader", "password": "secret"}
    keystone = {"url": f"{FakeProvider().origin}/v3", "auth": auth, "userClaim": "sub"}
    assert list(validate("--online", tenants={"tenantA": {"keystone": keystone}})) == [
        "tenants.tenantA.keystone"
    ]


def test_validate_online_refuses_a_wrong_password_or_authority(validate, guarded, tmp_path):
    assert "Authentication" in validate("--online", store=store_of(guarded, password="wrong"))["store.url"]
    stranger = Certificate.create(tmp_path).cert_file
    assert (
        "CERTIFICATE_VERIFY_FAILED"
        in validate("--online", store=store_of(guarded, caFile=stranger))["store.url"]
    )


def test_validate_online_refuses_a_redis_that_evicts(validate, tmp_path):
    with Redis(tmp_path, "maxmemory-policy allkeys-lru") as redis:
        assert "noeviction" in validate("--online", store={"url": redis.url})["store"]


def test_validate_online_states_the_risk_of_a_redis_with_no_append_only_file(validate, command, tmp_path):
    with Redis(tmp_path, "appendonly no") as redis:
        assert validate("--online", store={"url": redis.url}) == {}
        warned = command(tmp_path / "extauthz.yaml", "validate", "--online").stderr
    assert "warning" in warned and "can lose user ids" in warned and "appendonly yes" in warned


def test_the_memory_store_is_valid_but_has_no_sessions_to_list(validate, command, tmp_path):
    assert validate("--online") == {}
    result = command(tmp_path / "extauthz.yaml", "sessions", "list", "--tenant", "tenantA")
    assert (result.exit_code, "memory://" in result.stderr) == (1, True)


def test_a_revocation_that_cannot_reach_redis_fails(validate, command, tmp_path):
    validate(store={"url": Redis(tmp_path).url})
    result = command(tmp_path / "extauthz.yaml", "sessions", "revoke", "--tenant", "tenantA", "--all")
    assert (result.exit_code, result.stdout, "store_unavailable" in result.stderr) == (1, "", True)


def test_revoking_needs_no_token_file_and_names_a_tenant_that_does_not_load(
    tmp_path, provider, guarded, command
):
    (tmp_path / "tenants").mkdir()
    (tmp_path / "tenants/mango.yaml").write_text("spec: [")
    more = {"tokenFile": "absent.csv", "tenantSources": [{"directory": "tenants"}]}
    path = tmp_path / "extauthz.yaml"
    path.write_text(json.dumps(two_tenants(provider.issuer, store=store_of(guarded), **more)))

    def revoke(tenant, user):
        return command(path, "sessions", "revoke", "--tenant", tenant, "--user", user)

    assert revoke("tenantA", "urn:nobody").exit_code == 0
    assert "use --tenant tenantb --user bob" in revoke("tenantA", "tenantb:bob").stderr
    refused = revoke("mango", "alice")
    assert (refused.exit_code, "mango.yaml:2: is not valid YAML" in refused.stderr) == (1, True)
