"""The Keycloak recipes of docs/providers.md, on real Keycloak, in Chromium through Envoy.

Keycloak is slow to start, so all its tests are in this file, which one worker runs. Each test has users of
its own. The tenant globex follows the same recipe as acme, but refreshes every second.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import jwt
import pytest

from extauthz.config.compiling.inheritance import merge
from tests.end_to_end.keycloak.console import follow
from tests.providers.recipes import PLATFORM, configuration, section
from tests.support.browser import Browser
from tests.support.callers import answer, bearer, run
from tests.support.fake_provider import certificate_of, pem, private_key
from tests.support.processes import free_port, wait_until
from tests.support.real.chromium import chromium
from tests.support.real.keycloak import PASSWORD, Keycloak
from tests.support.real.redis import Redis
from tests.support.stack import DOMAIN, Stack

pytestmark = pytest.mark.timeout(900)
BOTH = ["datalab", "dataflow"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("keycloak"), free_port()
    auth_url = f"http://auth.{DOMAIN}:{port}"
    with Keycloak(folder, hosts=[f"auth.{DOMAIN}"]) as keycloak, Redis(folder) as redis:

        def recipe(heading):
            text = section(heading).replace("https://sso.example.com", keycloak.url)
            return text.replace("https://auth.example.com", auth_url)

        acme, globex, customers = map(keycloak.realm, ("acme", "globex", "customers"))
        own_realm = recipe("A realm for each tenant")
        config = PLATFORM | {"authUrl": auth_url, "store": {"url": redis.url}}
        for text, realm, client_id in (
            (own_realm, acme, "extauthz"),
            (own_realm.replace("acme", "globex").replace("ACME", "GLOBEX"), globex, "extauthz"),
            (recipe("One realm with Organizations"), customers, "extauthz"),
            (recipe("Bearer tokens from Keycloak"), acme, "etl"),
        ):
            follow(text, realm, client_id)
            config = merge(config, configuration(text))
        organizations = {
            name: customers.call("POST", "/organizations", {"name": name, "alias": name})
            for name in ("initech", "hooli")
        }
        config["tenants"]["globex"]["session"] = {"refreshInterval": "1s"}
        env = {
            f"{each.name.upper()}_SECRET": each.secret_of("extauthz") for each in (acme, globex, customers)
        }
        with Stack(folder, config, env=env, port=port) as stack, chromium() as browser:
            yield SimpleNamespace(
                stack=stack,
                browser=browser,
                acme=acme,
                globex=globex,
                customers=customers,
                organizations=organizations,
            )


@pytest.fixture
def stack(world):
    """With the recipes' configuration again after each test."""
    config = world.stack.config
    yield world.stack
    if world.stack.config != config:
        world.stack.config = config
        world.stack.reconfigure()


@pytest.fixture
def new_page(world):
    contexts = []

    def opened():
        contexts.append(world.browser.new_context())
        contexts[-1].set_default_timeout(30_000)
        return contexts[-1].new_page()

    yield opened
    for context in contexts:
        context.close()


def type_password(page, user):
    """With Organizations, Keycloak asks for the name and the password on separate pages."""
    page.fill("#username", user)
    if not page.locator("#password").count():
        page.click("#kc-login")
    page.fill("#password", PASSWORD)
    page.click("#kc-login")


def outcome(page):
    """The user id that the application got, the reason on our page, or "password" at Keycloak's form."""
    echo, form, reason = "body > pre", "#kc-login", r"code:text-matches('^[a-z]+(_[a-z]+)+$')"
    page.locator(f"{echo}, {form}, {reason}").first.wait_for(state="attached")
    if page.locator(echo).count():
        return headers(page)["x-user-id"]
    return "password" if page.locator(form).count() else page.locator(reason).first.text_content()


def headers(page):
    return json.loads(page.text_content("pre"))["headers"]


def visit(page, url):
    page.goto(url, wait_until="commit")
    return outcome(page)


def sign_in(page, url, user):
    assert visit(page, url) == "password"
    type_password(page, user)
    page.wait_for_url(lambda now: DOMAIN in now.split("/")[2])
    return outcome(page)


def status_of(page, url):
    """What a script with this browser's cookie gets. It starts no login."""
    cookies = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies(url))
    return answer(Browser().fetch(url, headers={"cookie": cookies}))


def test_roles_open_modules_and_a_realm_vouches_for_its_own_tenant_only(world, stack, new_page):
    world.acme.add_user("alice", ["datalab"])
    page, url = new_page(), stack.url("datalab.acme", "/x?a=1#cell")
    assert (sign_in(page, url, "alice"), page.url) == ("alice", url)
    assert (headers(page)["x-tenant-id"], headers(page)["x-user-email"]) == ("acme", "alice@acme.test")
    assert visit(page, stack.url("dataflow.acme")) == "missing_permission"
    assert visit(page, stack.url("datalab.globex")) == "password"


def test_a_deny_covers_a_group_and_its_subgroups(world, stack, new_page):
    contractors = world.acme.call("POST", "/groups", {"name": "contractors"})
    world.acme.call("POST", f"/groups/{contractors}/children", {"name": "emea"})
    world.acme.call("POST", "/groups", {"name": "contractors-alumni"})
    for user, group, expected in (
        ("carl", "/contractors", "denied_by_rule"),
        ("cleo", "/contractors/emea", "denied_by_rule"),
        ("cora", "/contractors-alumni", "cora"),
    ):
        world.acme.add_user(user, BOTH, [group])
        assert sign_in(new_page(), stack.url("dataflow.acme"), user) == expected


def test_what_users_can_edit_gives_them_no_id_and_no_right(world, stack, new_page):
    """The account console lets users change their names and email. A changed email is unverified."""
    stack.reconfigure(tenants={"acme": {"allow": [{"claims": {"email": ["boss@acme.test"]}}]}})
    edited = {"firstName": "Alice", "email": "boss@acme.test", "emailVerified": False}
    world.acme.add_user("mallory", ["datalab"], **edited)
    page = new_page()
    assert sign_in(page, stack.url("datalab.acme"), "mallory") == "mallory"
    assert "x-user-email" not in headers(page)
    assert visit(page, stack.url("dataflow.acme")) == "missing_permission"


def test_a_refresh_follows_roles_and_ends_a_disabled_users_session(world, stack, new_page):
    globex, page, url = world.globex, new_page(), stack.url("datalab.globex")
    globex.add_user("dora", BOTH)
    assert sign_in(page, url, "dora") == "dora"
    globex.give_roles(globex.users["dora"], ["datalab"], "DELETE")
    wait_until(lambda: status_of(page, url) == "missing_permission", "the lost role")
    assert visit(page, stack.url("dataflow.globex")) == "dora"
    globex.change(f"/users/{globex.users['dora']}", enabled=False)
    wait_until(lambda: status_of(page, url) == "login_required", "the session's end")


def test_a_disabled_client_or_realm_signs_nobody_out(world, stack, new_page):
    globex, page, url = world.globex, new_page(), stack.url("datalab.globex")
    globex.add_user("olaf", BOTH)
    assert sign_in(page, url, "olaf") == "olaf"
    for path in (f"/clients/{globex.clients['extauthz']}", ""):
        globex.change(path, enabled=False)
        try:
            wait_until(lambda: status_of(page, url) == "provider_unavailable", "a refused refresh")
        finally:
            globex.change(path, enabled=True)
        assert status_of(page, url) == "olaf"


def test_a_realm_wide_sign_out_takes_effect_at_the_next_refresh(world, stack, new_page):
    page, url = new_page(), stack.url("datalab.globex")
    world.globex.add_user("rita", BOTH)
    assert sign_in(page, url, "rita") == "rita"
    world.globex.call("POST", "/logout-all")
    wait_until(lambda: status_of(page, url) == "login_required", "the session's end")
    assert not stack.service.metric("extauthz_revocations_total", tenant="globex", cause="backchannel_logout")


def test_our_logout_ends_keycloaks_session(world, stack, new_page):
    world.acme.add_user("lena", BOTH)
    page, url = new_page(), stack.url("datalab.acme")
    assert sign_in(page, url, "lena") == "lena"
    page.goto(stack.url("datalab.acme", "/.extauthz/logout"))
    assert page.url.startswith(f"{stack.auth_url}/oauth/signed-out")
    assert world.acme.sessions_of("lena") == []
    assert visit(page, url) == "password"


def test_an_admins_sign_out_arrives_by_back_channel(world, stack, new_page):
    world.acme.add_user("bert", BOTH)
    page, url = new_page(), stack.url("datalab.acme")
    assert sign_in(page, url, "bert") == "bert"
    world.acme.call("POST", f"/users/{world.acme.users['bert']}/logout")
    wait_until(lambda: status_of(page, url) == "login_required", "the logout, long before a refresh", 30)


def test_our_logout_revokes_an_offline_session(world, stack, new_page):
    stack.reconfigure(tenants={"acme": {"oidc": {"scopes": ["openid", "profile", "offline_access"]}}})
    assert "offline_access" in stack.cli("validate").stderr
    world.acme.add_user("otto", BOTH)
    page = new_page()
    assert sign_in(page, stack.url("datalab.acme"), "otto") == "otto"
    assert len(world.acme.offline_sessions_of("otto", "extauthz")) == 1
    page.goto(stack.url("datalab.acme", "/.extauthz/logout"))
    assert world.acme.offline_sessions_of("otto", "extauthz") == []


def test_personal_tokens_and_the_browser_do_not_end_each_other(world, stack, new_page):
    """Keycloak gives all three logins one `sid`."""
    stack.reconfigure(tenants={"globex": {"personalTokens": {}}})
    globex, page, url = world.globex, new_page(), stack.url("datalab.globex")
    globex.add_user("tina", BOTH)
    assert sign_in(page, url, "tina") == "tina"

    def new_token(name):
        page.goto(f"{stack.auth_url}/home/globex/tokens/new")
        page.get_by_label("Name").fill(name)
        page.get_by_label("datalab").check()
        page.get_by_role("button", name="Create token").click()
        token = page.inner_text("#token")
        return lambda: answer(Browser().fetch(url, headers={"authorization": f"Bearer {token}"}))

    def after_a_refresh(ask):
        refreshes = partial(stack.service.metric, "extauthz_refreshes_total", tenant="globex")
        before = refreshes()
        wait_until(lambda: ask() != "tina" or refreshes() > before, "a refresh")
        return ask()

    kept, ended = new_token("kept"), new_token("ended")
    assert len(globex.offline_sessions_of("tina", "extauthz")) == 1
    page.get_by_role("link", name="Done").click()
    page.get_by_role("button", name="End: ended").click()
    wait_until(lambda: ended() == "invalid_credentials", "the token's end")
    assert after_a_refresh(kept) == after_a_refresh(lambda: status_of(page, url)) == "tina"

    page.goto(stack.url("datalab.globex", "/.extauthz/logout"))
    assert globex.sessions_of("tina") == []
    assert after_a_refresh(kept) == "tina"
    assert sign_in(page, url, "tina") == "tina"
    globex.call("DELETE", f"/sessions/{globex.sessions_of('tina')[0]['id']}")
    wait_until(partial(stack.logs, user="tina", reason="backchannel_logout"), "the back-channel logout")
    assert after_a_refresh(kept) == "tina"
    globex.give_roles(globex.users["tina"], ["datalab"], "DELETE")
    wait_until(lambda: kept() == "missing_permission", "the lost role")
    # To sign out all of a user's sessions makes Keycloak refuse every earlier refresh token.
    issued_before = int(time.time())
    wait_until(lambda: int(time.time()) > issued_before, "Keycloak's next second")
    globex.call("POST", f"/users/{globex.users['tina']}/logout")
    wait_until(lambda: kept() == "invalid_credentials", "the refused refresh")


def test_use_another_account_lets_another_person_in(world, stack, new_page):
    world.acme.add_user("nora")
    world.acme.add_user("nils", BOTH)
    page, url = new_page(), stack.url("datalab.acme", "/report")
    assert sign_in(page, url, "nora") == "missing_permission"
    page.click("text=Use another account")
    type_password(page, "nils")
    page.wait_for_url(url)
    assert outcome(page) == "nils"


def test_a_login_hint_fills_keycloaks_form(stack, new_page):
    page = new_page()
    assert visit(page, stack.url("datalab.acme", "/.extauthz/login?login_hint=a%26b")) == "password"
    assert page.input_value("#username") == "a&b"


def test_a_login_page_that_expired_starts_again_by_itself(world, stack, new_page):
    world.acme.add_user("theo", BOTH)
    url, waiting, seen = stack.url("datalab.acme", "/late"), new_page(), []
    waiting.on("request", lambda request: seen.append(request.url))
    # This script would notice the other tab's login. It does not run in a tab that the browser has frozen.
    waiting.route("**/authChecker.js", lambda route: route.abort())
    assert visit(waiting, url) == "password"
    # Keycloak reports an expired page once it has forgotten that login, and another tab has signed in.
    assert sign_in(waiting.context.new_page(), stack.url("dataflow.acme"), "theo") == "theo"
    for cookie in ("AUTH_SESSION_ID", "KC_RESTART"):
        waiting.context.clear_cookies(name=cookie)
    type_password(waiting, "theo")
    waiting.wait_for_url(url)
    assert outcome(waiting) == "theo"
    assert any("authentication_expired" in each for each in seen)


def add_member(world, user, *organizations):
    world.customers.add_user(user, ["datalab"])
    for name in organizations:
        path = f"/organizations/{world.organizations[name]}/members"
        world.customers.call("POST", path, world.customers.users[user])


def test_an_organization_admits_its_members_only(world, stack, new_page):
    add_member(world, "ines", "initech")
    add_member(world, "hank", "hooli")
    page = new_page()
    assert sign_in(page, stack.url("datalab.initech"), "ines") == "ines"
    assert visit(page, stack.url("datalab.hooli")) == "wrong_tenant"
    page.click("text=Use another account")
    # Keycloak asks first when a logout comes without an ID token.
    if page.locator("#kc-logout, #username").first.get_attribute("id") == "kc-logout":
        page.click("#kc-logout")
    type_password(page, "hank")
    page.wait_for_url(stack.url("datalab.hooli"))
    assert outcome(page) == "hank"


@pytest.mark.parametrize("form", ["list", "map", "own scopes"])
def test_a_member_of_two_organizations_opens_and_leaves_both(world, stack, new_page, form):
    user, urls = f"two-{form[:3]}", [stack.url(f"datalab.{name}") for name in world.organizations]
    add_member(world, user, *world.organizations)
    with_ids = {"addOrganizationId": str(form == "map").lower()}
    world.customers.change_mapper("organization", "organization", with_ids)
    if form == "own scopes":
        scopes = {name: ["openid", "profile", f"organization:{name}"] for name in world.organizations}
        stack.reconfigure(tenants={name: {"oidc": {"scopes": each}} for name, each in scopes.items()})
    page = new_page()
    assert (sign_in(page, urls[0], user), headers(page)["x-tenant-id"]) == (user, "initech")
    assert (visit(page, urls[1]), headers(page)["x-tenant-id"]) == (user, "hooli")
    world.customers.call("POST", f"/users/{world.customers.users[user]}/logout")
    wait_until(lambda: {status_of(page, url) for url in urls} == {"login_required"}, "both logouts", 30)


def test_bearer_tokens_need_the_apis_audience_and_are_no_id_tokens(world, stack):
    acme = world.acme
    acme.add_client("other", publicClient=False, serviceAccountsEnabled=True)
    for client in ("etl", "other"):
        account = acme.call("GET", f"/clients/{acme.clients[client]}/service-account-user")
        acme.give_roles(account["id"], ["dataflow"])

    def call(token, module="dataflow"):
        return answer(Browser().fetch(stack.url(f"{module}.acme"), headers=bearer(token)))

    own, foreign = (acme.tokens(client, scope="openid") for client in ("etl", "other"))
    assert call(own["access_token"]) == "bearer/service-account-etl"
    assert call(own["access_token"], "datalab") == "missing_permission"
    assert call(foreign["access_token"]) == "invalid_credentials"

    # An ID token's audience is its client, so a client's id as the audience lets both kinds that far.
    [entry] = stack.config["tenants"]["acme"]["bearer"]
    loose = entry | {"audience": ["account", "etl"], "require": {"iss": [acme.issuer]}}
    stack.reconfigure(tenants={"acme": {"bearer": [loose]}})
    assert call(foreign["access_token"]) == "bearer/service-account-other"
    assert "every client in the realm" in stack.cli("validate").stderr
    assert jwt.decode(own["id_token"], options={"verify_signature": False})["aud"] == "etl"
    assert call(own["id_token"]) == "invalid_credentials"


def test_a_wrong_secret_is_blamed_on_the_set_up(world, stack, new_page):
    stack.reconfigure(tenants={"acme": {"oidc": {"clientSecret": "a wrong secret"}}})
    world.acme.add_user("walt", BOTH)
    page = new_page()
    assert sign_in(page, stack.url("datalab.acme"), "walt") == "provider_unavailable"
    text = page.inner_text("body")
    assert "set up wrongly" in text and "Try again" not in text
    cause = stack.logs(event="refusal", tenant="acme")[-1]["cause"]
    assert "unauthorized_client" in cause and "Invalid client credentials" in cause


@pytest.fixture
def validate_online(stack, tmp_path):
    def validate(**oidc):
        path = tmp_path / "extauthz.yaml"
        path.write_text(json.dumps(merge(stack.config, {"tenants": {"acme": {"oidc": oidc}}})))
        with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop running in this thread
            words = ("validate", "--online", "--json", "--config", path)
            result = pool.submit(run, *words, env=stack.env).result()
        return {each["key"]: each["message"] for each in json.loads(result.stdout)["problems"]}

    return validate


def test_validate_online_finds_nothing_in_the_recipes(validate_online):
    assert validate_online() == {}


@pytest.mark.parametrize(
    ("change", "key", "quoted"),
    [
        ({"clientSecret": "a wrong secret"}, "oidc.clientSecret", "Invalid client credentials"),
        ({"clientId": "nobody"}, "oidc.clientId", "Client not found"),
        ({"scopes": ["openid", "groups"]}, "oidc.scopes", "Invalid scopes"),
        ({"signedOutUrl": "https://www.example.com/"}, "oidc.signedOutUrl", "Invalid redirect uri"),
    ],
)
def test_validate_online_names_a_mistake(validate_online, change, key, quoted):
    [(found, message)] = validate_online(**change).items()
    assert (found, quoted in message) == (f"tenants.acme.{key}", True)


def test_validate_online_names_an_unregistered_redirect_uri(world, stack, validate_online):
    world.acme.add_client("elsewhere", publicClient=False, redirectUris=[f"{stack.auth_url}/oauth/callback"])
    found = validate_online(clientId="elsewhere", clientSecret=world.acme.secret_of("elsewhere"))
    assert f"redirect URI {stack.auth_url}/oauth/callback/acme" in found["tenants.acme.oidc"]


@pytest.mark.parametrize("audience", ["tokenEndpoint", "issuer"])
def test_a_client_assertion_with_a_certificate(world, stack, validate_online, audience):
    key = private_key("RS256")
    certificate, client_id = certificate_of(key), f"signed-{audience}"
    world.acme.add_client(
        client_id,
        publicClient=False,
        redirectUris=[f"{stack.auth_url}/oauth/*"],
        clientAuthenticatorType="client-jwt",
        attributes={"jwt.credential.certificate": "".join(certificate.splitlines()[1:-1])},
    )
    signed = {"clientId": client_id, "clientSecret": None, "assertionAudience": audience}
    assert validate_online(**signed, privateKey=pem(key) + certificate) == {}
    found = validate_online(**signed, privateKey=pem(private_key("RS256", 1)))
    assert list(found) == ["tenants.acme.oidc.privateKey"]
