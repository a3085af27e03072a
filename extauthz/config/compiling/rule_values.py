"""Warnings that one rule earns by itself, whatever the rest of the configuration says."""

import difflib
from collections.abc import Iterator, Sequence
from http import HTTPMethod

from extauthz.config.problems import KeyPath, did_you_mean
from extauthz.config.schema.rules import Condition
from extauthz.policy.callers import MACHINE_KINDS
from extauthz.policy.claims import SCOPE_CLAIMS
from extauthz.policy.sites import SAFE_METHODS

_WEBDAV = ("COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "UNLOCK")
_METHODS = (*HTTPMethod, *_WEBDAV, "PURGE", "QUERY")
_MATCH_NOTHING = {"name", "until", "dry_run"}  # these keys say nothing of a caller or a request
_INSTEAD_OF_WILDCARD: dict[KeyPath, str] = {
    ("claims", "email"): "for a domain, use emailDomains",
    ("groups",): "for the groups below one, use subgroups: true",
}


def check_values(rule: Condition, *, denies: bool) -> Iterator[tuple[KeyPath, str]]:
    """Each warning with its key inside the rule."""
    if all(getattr(rule, key) is None for key in rule.model_fields_set - _MATCH_NOTHING):
        message = (
            "has nothing to match, so it matches everyone; if the keys beside it belong to it, remove "
            "the stray dash, and if everyone is meant, add paths: [/*]"
        )
        yield (), message
    lists: dict[KeyPath, Sequence[str]] = {(key,): getattr(rule, key) for key in ("users", "groups", "roles")}
    for key, wanted in (lists | {("claims", name): wanted for name, wanted in rule.claims.items()}).items():
        instead = _INSTEAD_OF_WILDCARD.get(key, "for everyone, leave the key out")
        yield from ((key, message) for message in wildcards(wanted, instead))
    for name, wanted in (("groups", rule.groups), ("roles", rule.roles)):
        for value in wanted:
            if "," in value and "=" not in value:  # an LDAP name, such as cn=ops,ou=groups, has commas
                yield (name,), f"{value!r} is one name with a comma in it; write a list as [{value}]"
    for name in SCOPE_CLAIMS:
        for value in rule.claims.get(name, ()):
            if " " in value:
                yield ("claims", name), f"{value!r} matches only that whole text; list each scope by itself"
    paths = [group for group in rule.groups if group.startswith("/") and "*" not in group]
    if denies and paths and rule.subgroups is None:
        message = (
            f"does not deny the members of {paths[0]}/NAME; add subgroups: true, or false if that is meant. "
            "Keycloak sends no groups at all until the client has a Group Membership mapper"
        )
        yield ("groups",), message
    yield from ((("users",), message) for message in _check_users(rule, denies=denies))
    yield from ((("methods",), message) for message in _check_methods(rule, denies=denies))


def wildcards(wanted: Sequence[str], instead: str = "name each value") -> Iterator[str]:
    return (
        f"{value!r} matches only that very text, since * is no wildcard here; {instead}"
        for value in wanted
        if "*" in value
    )


def _check_users(rule: Condition, *, denies: bool) -> Iterator[str]:
    for user in rule.users:
        kind, slash, name = user.partition("/")
        if slash and kind not in MACHINE_KINDS and ":" not in kind:
            for close in difflib.get_close_matches(kind.lower(), MACHINE_KINDS, n=1, cutoff=0.5):
                yield f"{user} is read as a person's name; did you mean {close}/{name}?"
    homes = set(map(str.lower, rule.from_tenants))
    with_home = [
        user for user in rule.users if user.count(":") == 1 and user.partition(":")[0].lower() in homes
    ]
    bare = [user for user in rule.users if user not in with_home]
    if with_home and bare and not denies:
        home = with_home[0].partition(":")[0]
        yield (
            f"{bare[0]} has no tenant, so it matches {home}:{bare[0]} too; "
            "write TENANT:NAME for each user, or a rule for each tenant"
        )


def _check_methods(rule: Condition, *, denies: bool) -> Iterator[str]:
    for method in rule.methods:
        if method not in _METHODS:
            hint = did_you_mean(method, _METHODS) or "; for any method, leave the key out"
            yield f"{method} is not a known HTTP method{hint}"
    only_reads = "GET" in rule.methods and SAFE_METHODS.issuperset(rule.methods)
    if only_reads and not denies and rule.websocket is None:
        yield "GET also opens a WebSocket, which can write; add websocket: false, or a second rule with true"
    if rule.websocket and rule.methods and "GET" not in rule.methods:
        yield "never matches: a WebSocket starts with GET. For either of the two, write two rules"
