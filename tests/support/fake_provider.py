"""An OpenID provider that misbehaves to order, on a loopback thread of its own.

    with FakeProvider({"tenantA": "secret"}) as provider:      # client id: secret (None: public)
        provider.claims = {"sub": "1", "name": "alice"}        # who /authorize signs in, with no form
        provider.users["bob"] = {"sub": "2", "name": "bob"}    # chosen by &login_hint=bob
        provider.id_token = {"aud": "other", "exp": OMIT}      # one of the switches
        ...
        assert provider.calls["refresh"] == 1

Sync tests, async tests and other processes can all use it. Every field of `Switches` is an attribute that
may be set at any time, or given to the constructor; `reset()` puts them back. Claims are read whenever a
token is made, so a change shows at the next refresh.

The endpoints, as `calls`, `requests`, `delay`, `hang` and `replies` name them: discovery, jwks, authorize,
token (the code exchange), refresh, userinfo, revoke, end_session.

With no browser: `approve(url)` gives the parameters of the callback; `mint_id_token`, `mint_bearer` and
`mint_logout_token` give tokens. `logins` holds the latest logins, each with its `sid`.
"""

import asyncio
import base64
import copy
import datetime
import functools
import hashlib
import html
import ipaddress
import json
import secrets
import ssl
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import jwt
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.support.processes import free_port

OMIT = ...  # as the value of an override: leave the field out
LOGOUT_EVENT = "http://schemas.openid.net/event/backchannel-logout"


@dataclass
class Switches:
    claims: dict = field(default_factory=lambda: {"sub": "alice-id", "name": "alice"})
    users: dict = field(default_factory=dict)  # login_hint: claims

    # Overrides, laid over what would be sent.
    discovery: dict = field(default_factory=dict)
    callback: dict = field(default_factory=dict)  # as in {"iss": OMIT} or {"state": "other"}
    token_reply: dict = field(default_factory=dict)
    id_token: dict = field(default_factory=dict)
    refreshed_id_token: dict = field(default_factory=dict)  # over `id_token`, at refresh only
    header: dict = field(default_factory=dict)  # of every JWT: {"alg": "none"}, {"kid": OMIT}
    user_info: dict = field(default_factory=dict)  # as in {"sub": "someone-else"}

    bad_signature: bool = False
    extra_jwks: list = field(default_factory=list)  # published ahead of the real keys
    claims_in_id_token: bool = True  # False: in UserInfo alone
    signed_user_info: bool = False
    clock_offset: float = 0
    id_token_lifetime: float = 3600
    access_token_lifetime: float = 3600
    refresh_tokens: bool = True
    rotate_refresh_tokens: bool = False  # using one twice revokes its login, and counts in `reuses`
    id_token_at_refresh: bool = True
    authorize_error: str | None = None  # as in "access_denied"
    error_description: str = "The user said no."
    form_post: bool = False  # also when the request does not ask for it
    iss_parameter: bool = True
    end_session: bool = True
    assertion_audience: str | None = None  # by default, the token endpoint

    # By endpoint. A delayed or hung request still takes effect, even if its caller has gone.
    delay: dict = field(default_factory=dict)  # seconds
    hang: set = field(default_factory=set)  # until the name is removed
    replies: dict = field(default_factory=dict)  # (status, JSON value or bytes[, headers]) in its place


@dataclass
class Login:
    client_id: str
    user: str | None  # the login_hint
    sid: str
    query: dict
    revoked: bool = False


class FakeProvider(Switches):
    def __init__(self, clients=None, *, algorithm="ES256", tls=False, host="127.0.0.1", path="", **switches):
        """A client's value is its secret, None, or for private_key_jwt its public key object.

        `host` is the name in the issuer's URL; the server is on 127.0.0.1. With `tls`, trust `ca_pem`.
        """
        self.clients = {"client": "secret"} if clients is None else dict(clients)
        self.algorithm = algorithm
        self.port = free_port()
        self.origin = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.issuer = self.origin + path
        self._path = path.rstrip("/")
        self.ca_pem, self._tls = self_signed(host) if tls else (None, None)
        self.keys = {}  # kid: private key; the last one signs
        self._keys_made = 0
        self.rotate_key()
        self._first_switches = switches
        self._codes, self._access, self._refresh, self._spent = {}, {}, {}, {}
        self._thread = None
        self.reset()

    def reset(self):
        """Switches as at construction, counters at zero. Keys and issued tokens stay."""
        Switches.__init__(self, **copy.deepcopy(self._first_switches))
        self.calls = Counter()
        self.requests = defaultdict(lambda: deque(maxlen=100))  # each one's parameters, and "authorization"
        self.logins = deque(maxlen=1000)
        self.reuses = 0

    def start(self):
        """Also after `stop`: on the same port, with the same keys and tokens."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result(60)
        return self

    def stop(self):
        if self._thread:
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result(60)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def rotate_key(self, keep_old=False):
        """Sign with a new key from now on, and return its kid."""
        self._keys_made += 1
        kid = f"key-{self._keys_made}"
        self.keys = {**(self.keys if keep_old else {}), kid: private_key(self.algorithm, self._keys_made)}
        return kid

    def revoke(self, user=None):
        """Refreshing the logins so far, or those of one login_hint, gives invalid_grant."""
        for login in list(self._refresh.values()):
            login.revoked |= user in (None, login.user)

    def sign(self, claims, header=None):
        kid, key = list(self.keys.items())[-1]
        header = _over({"alg": self.algorithm, "typ": "JWT", "kid": kid}, self.header, header or {})
        signed = b".".join(_base64(json.dumps(part).encode()) for part in (header, claims))
        signer = jwt.get_algorithm_by_name(self.algorithm)
        signature = (
            b"" if header.get("alg") == "none" else signer.sign(signed + b"!" * self.bad_signature, key)
        )
        return (signed + b"." + _base64(signature)).decode()

    def mint_id_token(self, client_id="client", /, header=None, **claims):
        usual = self._usual(client_id, self.id_token_lifetime)
        return self.sign(_over(usual, self.claims, self.id_token, claims), header)

    def mint_bearer(self, audience, /, header=None, **claims):
        usual = self._usual(audience, self.access_token_lifetime)
        return self.sign(_over(usual, self.claims, claims), {"typ": "at+jwt", **(header or {})})

    def mint_logout_token(self, client_id="client", /, header=None, **claims):
        """Give it `sid=`, `sub=` or both."""
        usual = {**self._usual(client_id, 120), "jti": secrets.token_hex(8), "events": {LOGOUT_EVENT: {}}}
        return self.sign(_over(usual, claims), {"typ": "logout+jwt", **(header or {})})

    def approve(self, authorization_url, user=None):
        """The parameters with which the browser would come back."""
        query = dict(parse_qsl(urlsplit(authorization_url).query))
        user = user or query.get("login_hint")
        answer = {"state": query.get("state", OMIT), "iss": self.issuer if self.iss_parameter else OMIT}
        if query.get("client_id") not in self.clients:
            answer["error"] = "unauthorized_client"
        elif (query.get("response_type"), query.get("code_challenge_method")) != ("code", "S256"):
            answer["error"] = "invalid_request"
        elif self.authorize_error or (user and user not in self.users):
            answer["error"] = self.authorize_error or "login_required"
            answer["error_description"] = self.error_description
        else:
            login = Login(query["client_id"], user, secrets.token_hex(8), query)
            self.logins.append(login)
            answer["code"] = _issue(self._codes, "code", login)
        return _over(answer, self.callback)

    def _usual(self, audience, lifetime):
        now = int(time.time() + self.clock_offset)
        return {"iss": self.issuer, "aud": audience, "iat": now, "exp": now + lifetime}

    def _claims_of(self, login):
        return self.users.get(login.user, {}) if login.user else self.claims

    async def _listen(self):
        server = web.Server(self._handle, access_log=None, max_line_size=2**17, max_field_size=2**17)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls, backlog=1024).start()

    async def _shut_down(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _handle(self, request):
        given = {**request.query, **await request.post()}
        name = request.path.removeprefix(self._path + "/")
        name = "discovery" if name == ".well-known/openid-configuration" else name
        name = "refresh" if given.get("grant_type") == "refresh_token" else name
        if not (answer := getattr(self, f"_answer_{name}", None)):
            return web.Response(status=404)
        given["authorization"] = request.headers.get("Authorization", "")
        self.calls[name] += 1
        self.requests[name].append(given)
        await asyncio.sleep(self.delay.get(name, 0))
        while name in self.hang:  # noqa: ASYNC110 (another thread changes it)
            await asyncio.sleep(0.05)
        return _reply(*(self.replies.get(name) or answer(given)))

    def _answer_discovery(self, _):
        base = self.origin + self._path
        usual = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{base}/authorize",
            "token_endpoint": f"{base}/token",
            "userinfo_endpoint": f"{base}/userinfo",
            "revocation_endpoint": f"{base}/revoke",
            "jwks_uri": f"{base}/jwks",
            "end_session_endpoint": f"{base}/end_session" if self.end_session else OMIT,
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [self.algorithm],
            "authorization_response_iss_parameter_supported": self.iss_parameter,
        }
        return 200, _over(usual, self.discovery)

    def _answer_jwks(self, _):
        own = [jwk(key.public_key(), self.algorithm, kid=kid, use="sig") for kid, key in self.keys.items()]
        return 200, {"keys": [*self.extra_jwks, *own]}

    def _answer_authorize(self, given):
        answer, target = self.approve("?" + urlencode(given)), given["redirect_uri"]
        if not self.form_post and given.get("response_mode") != "form_post":
            return _redirect(target, answer)
        fields = "".join(
            f'<input type="hidden" name="{name}" value="{html.escape(value)}">'
            for name, value in answer.items()
        )
        page = f'<form method="post" action="{html.escape(target)}">{fields}</form>'
        return 200, f"{page}<script>document.forms[0].submit()</script>".encode(), _HTML

    def _answer_token(self, given):
        if not (client_id := self._authenticate(given)):
            return 401, {"error": "invalid_client"}
        login = self._codes.pop(given.get("code"), None)
        challenge = _base64(hashlib.sha256(given.get("code_verifier", "").encode()).digest()).decode()
        shown = {
            "client_id": client_id,
            "redirect_uri": given.get("redirect_uri"),
            "code_challenge": challenge,
        }
        if not login or any(login.query.get(name) != value for name, value in shown.items()):
            return 400, {"error": "invalid_grant"}
        return 200, self._tokens(login, refreshing=False)

    def _answer_refresh(self, given):
        if not (client_id := self._authenticate(given)):
            return 401, {"error": "invalid_client"}
        token = given.get("refresh_token")
        if token in self._spent:
            self._spent[token].revoked = True
            self.reuses += 1
        login = self._refresh.get(token)
        if not login or login.revoked or login.client_id != client_id:
            return 400, {"error": "invalid_grant"}
        if rotating := self.rotate_refresh_tokens:  # read once, since another thread may change it
            self._spent[token] = self._refresh.pop(token)
        return 200, self._tokens(login, refreshing=True, rotating=rotating)

    def _answer_revoke(self, given):
        if not self._authenticate(given):
            return 401, {"error": "invalid_client"}
        if login := self._refresh.get(given.get("token")):
            login.revoked = True
        return 200, b""

    def _answer_userinfo(self, given):
        if not (login := self._access.get(given["authorization"].removeprefix("Bearer "))):
            return 401, {"error": "invalid_token"}
        if not self.signed_user_info:
            return 200, _over(self._claims_of(login), self.user_info)
        claims = _over({"iss": self.issuer, "aud": login.client_id}, self._claims_of(login), self.user_info)
        return 200, self.sign(claims).encode(), {"Content-Type": "application/jwt"}

    def _answer_end_session(self, given):
        if target := given.get("post_logout_redirect_uri"):
            return _redirect(target, _over({"state": given.get("state", OMIT)}))
        return 200, b"Signed out", _HTML

    def _authenticate(self, given):
        client_id, secret = given.get("client_id"), given.get("client_secret")
        if given["authorization"].startswith("Basic "):
            pair = base64.b64decode(given["authorization"][6:]).decode().split(":", 1)
            client_id, secret = map(unquote_plus, pair)
        if client_id not in self.clients:
            return None
        expected = self.clients[client_id]
        if expected is None or isinstance(expected, str):
            return client_id if secret == expected else None
        try:
            assertion = given.get("client_assertion", "")
            algorithms = [jwt.get_unverified_header(assertion)["alg"]]
            audience = self.assertion_audience or f"{self.origin}{self._path}/token"
            jwt.decode(
                assertion,
                expected,
                algorithms,
                audience=audience,
                issuer=client_id,
                subject=client_id,
                leeway=abs(self.clock_offset),
            )
        except jwt.PyJWTError:
            return None
        return client_id

    def _tokens(self, login, refreshing, rotating=False):
        reply = {
            "token_type": "Bearer",
            "access_token": _issue(self._access, "access", login),
            "expires_in": self.access_token_lifetime,
        }
        if self.refresh_tokens and (rotating or not refreshing):
            reply["refresh_token"] = _issue(self._refresh, "refresh", login)
        if self.id_token_at_refresh or not refreshing:
            claims = self._claims_of(login)
            reply["id_token"] = self.sign(
                _over(
                    self._usual(login.client_id, self.id_token_lifetime),
                    {"sid": login.sid, "nonce": OMIT if refreshing else login.query.get("nonce", OMIT)},
                    claims if self.claims_in_id_token else {"sub": claims.get("sub", OMIT)},
                    self.id_token,
                    self.refreshed_id_token if refreshing else {},
                )
            )
        return _over(reply, self.token_reply)


_HTML = {"Content-Type": "text/html; charset=utf-8"}


def _over(*layers):
    merged = {name: value for layer in layers for name, value in layer.items()}
    return {name: value for name, value in merged.items() if value is not OMIT}


def _issue(table, kind, login):
    token = f"fake-{kind}-{secrets.token_urlsafe(18)}"  # the prefix is for tests that search logs for leaks
    table[token] = login
    return token


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _redirect(target, parameters):
    query = ("&" if "?" in target else "?") + urlencode(parameters) if parameters else ""
    return 302, b"", {"Location": target + query}


def _reply(status, body, headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return web.Response(
        status=status, body=body, headers={"Content-Type": "application/json", **(headers or {})}
    )


@functools.cache
def _rsa_key(_serial):
    return rsa.generate_private_key(65537, 2048)


def private_key(algorithm, serial=0):
    """RSA keys are slow to make, so one serial number gives one key in a process. Other kinds are new."""
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    curve = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}.get(algorithm)
    return ec.generate_private_key(curve()) if curve else _rsa_key(serial)


def jwk(key, algorithm, **members):
    plain = jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)
    return _over(plain, {"key_ops": OMIT}, members)


def pem(key):
    plain = serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain).decode()


def certificate_of(key, host="client"):
    """A certificate for `host` and 127.0.0.1 that is its own authority."""
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    name = x509.Name.from_rfc4514_string(f"CN=fake provider {secrets.token_hex(4)}")
    names = [x509.DNSName(host), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    return (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
        .decode()
    )


def self_signed(host):
    """A certificate for `host`, and a server context with it."""
    key = private_key("ES256")
    certificate = certificate_of(key, host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(certificate + pem(key))
        file.flush()
        context.load_cert_chain(file.name)
    return certificate, context
