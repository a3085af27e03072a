"""Reading the secrets and certificates that the configuration refers to."""

import base64
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from cryptography import x509

from extauthz.config.problems import KeyPath, Problem
from extauthz.config.reading.files import Unreadable
from extauthz.config.reading.watching import Watched, read_watched
from extauthz.config.schema.secrets import Secret, SecretRef
from extauthz.config.schema.settings import Settings, TenantSpec
from extauthz.config.schema.store_location import StoreLocation, parse_store_url
from extauthz.config.snapshot import PlatformSecrets

ONLY_IN_CLUSTER = "secretKeyRef works only in a cluster; here, write {env: NAME} or {file: PATH}"


class UnreadSecret(Problem):
    """A secret or a certificate is missing. The configuration that names it may be right."""


def secrets_of(spec: TenantSpec) -> Iterator[tuple[KeyPath, Secret]]:
    if spec.oidc and spec.oidc.client_secret:
        yield ("oidc", "clientSecret"), spec.oidc.client_secret
    if spec.oidc and spec.oidc.private_key:
        yield ("oidc", "privateKey"), spec.oidc.private_key
    if spec.keystone and spec.keystone.auth:
        yield ("keystone", "auth", "password"), spec.keystone.auth.password
    for index, entry in enumerate(spec.introspection):
        yield ("introspection", index, "clientSecret"), entry.client_secret
    for name, module in spec.modules.items():
        if module.per_user and module.per_user.provision:
            yield ("modules", name, "perUser", "provision", "secret"), module.per_user.provision.secret


def _ca_files_of(spec: TenantSpec) -> Iterator[tuple[KeyPath, str]]:
    for name in ("oidc", "keystone", "certificates", "authorizer"):
        if (block := getattr(spec, name)) and block.ca_file:
            yield (name, "caFile"), block.ca_file
    for path, verifier in spec.token_verifiers():
        if verifier.ca_file:
            yield (*path, "caFile"), verifier.ca_file


def decode_key(text: str) -> bytes:
    try:
        key = base64.b64decode(text.strip().rstrip("=") + "=", altchars=b"-_", validate=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise ValueError("is not the base64 of 32 bytes; make one with `extauthz keygen`")
    return key


@lru_cache(maxsize=64)
def _holds_certificates(pem: str) -> bool:
    try:
        return bool(x509.load_pem_x509_certificates(pem.encode()))
    except ValueError:
        return False


class SecretReader:
    """Collects problems instead of stopping at the first, and remembers which files it read."""

    def __init__(
        self,
        folder: Path,
        problems: list[Problem],
        cluster: Mapping[tuple[str, str], str] | None = None,
        last_known: Mapping[SecretRef, str] | None = None,
    ) -> None:
        self._folder = folder
        self._problems = problems
        self._cluster = cluster
        self._last_known = last_known or {}
        self.files: Watched = {}

    def _path(self, name: str) -> str:
        return sys.intern(os.path.join(self._folder, name))

    def _read(self, path: KeyPath, secret: Secret) -> str:
        if isinstance(secret, str):
            return secret
        if secret.file:
            file = self._path(secret.file)
            try:
                value, problem = read_watched(file, self.files), f"{file} is empty"
            except Unreadable as error:
                value, problem = "", f"{file} {error}"
        elif reference := secret.secret_key_ref:
            value = (self._cluster or {}).get((reference.name, reference.key), "")
            problem = f"there is no Secret {reference.name} with a key {reference.key} in this namespace"
            if self._cluster is None:
                problem = ONLY_IN_CLUSTER
        else:
            value, problem = os.environ.get(secret.env or "", ""), f"the variable {secret.env} is not set"
        if value := value.strip():
            return value
        if secret not in self._last_known:
            self._problems.append(UnreadSecret(path, problem))
            return ""
        self._problems.append(Problem(path, f"{problem}; its last value is in use", warning=True, stale=True))
        return self._last_known[secret]

    def _read_ca(self, path: KeyPath, name: str) -> str:
        pem = sys.intern(self._read(path, SecretRef(file=name)))  # many tenants share one
        if pem and not _holds_certificates(pem):
            self._problems.append(UnreadSecret(path, f"{name} holds no PEM certificate"))
        return pem

    def for_tenant(self, spec: TenantSpec) -> dict[SecretRef, str]:
        found = {each: self._read(path, each) for path, each in secrets_of(spec) if not isinstance(each, str)}
        return found | {SecretRef(file=name): self._read_ca(path, name) for path, name in _ca_files_of(spec)}

    def for_platform(self, settings: Settings) -> PlatformSecrets:
        keys = []
        for index, secret in enumerate(settings.keys):
            try:
                if text := self._read(("keys", index), secret):
                    keys.append(decode_key(text))
            except ValueError as error:
                self._problems.append(Problem(("keys", index), str(error)))
        ca_file = settings.platform.authorizer.ca_file if settings.platform.authorizer else None
        ca_pem = self._read_ca(("platform", "authorizer", "caFile"), ca_file) if ca_file else None
        return PlatformSecrets(tuple(keys), self._store(settings), authorizer_ca=ca_pem)

    def _store(self, settings: Settings) -> StoreLocation:
        spec = settings.store
        try:
            location = parse_store_url(self._read(("store", "url"), spec.url) or "memory://")
        except ValueError as error:
            self._problems.append(Problem(("store", "url"), str(error)))
            return StoreLocation("memory")

        def secret(key: str, value: Secret | None) -> str | None:
            return self._read(("store", key), value) if value else None

        def file(key: str, name: str | None) -> str | None:
            return self._path(name) if name and secret(key, SecretRef(file=name)) else None

        return replace(
            location,
            username=spec.username or location.username,
            password=secret("password", spec.password) or location.password,
            sentinel_username=spec.sentinel_username,
            sentinel_password=secret("sentinelPassword", spec.sentinel_password),
            ca_file=file("caFile", spec.ca_file),
            cert_file=file("certFile", spec.cert_file),
            key_file=file("keyFile", spec.key_file),
            timeout=spec.timeout,
        )
