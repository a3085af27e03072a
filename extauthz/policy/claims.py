"""Reading claims, which come from a provider and can have any shape.

A claim that is absent has no values. A claim that is there and cannot be read is unknown, which is not the
same: it might hold the very value that a deny names.
"""

from collections.abc import Collection, Mapping
from typing import Any

from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.truth import Truth, Unknown

Claims = Mapping[str, Any]

SCOPE_CLAIMS = ("scope", "scp")  # OAuth writes these lists as one text, with spaces between the values

_SCALARS = (str, int, float)


def lookup(claims: Claims, name: str | None) -> Any:
    """A literal key, else a dotted path, whose steps may hold dots themselves."""
    if name is None:
        return None
    if name in claims:
        return claims[name]
    end = len(name)
    while (end := name.rfind(".", 0, end)) > 0:
        inner = claims.get(name[:end])
        if isinstance(inner, dict) and (value := lookup(inner, name[end + 1 :])) is not None:
            return value
    return None


def texts(claims: Claims, name: str | None) -> list[str]:
    """The claim's plain values as they came, for a header or a name."""
    return _texts_in(lookup(claims, name))


def _texts_in(found: Any) -> list[str]:
    if isinstance(found, str):
        return [found]
    if found is None:
        return []
    if isinstance(found, list) and {*map(type, found)} == {str}:  # the usual list needs no loop in Python
        return found.copy()
    return [
        str(item).lower() if isinstance(item, bool) else str(item)
        for item in (found if isinstance(found, list) else [found])
        if isinstance(item, _SCALARS)
    ]


def values(claims: Claims, name: str | None) -> list[str]:
    """The values that can be read. `unknown_part` says whether there may be more."""
    if isinstance(found := lookup(claims, name), dict):
        return [key for key, value in found.items() if value is not False]
    if name in SCOPE_CLAIMS:
        return [scope for text in _texts_in(found) for scope in text.split()]
    return _texts_in(found)


def single(claims: Claims, name: str | None) -> str | None:
    if not isinstance(found := lookup(claims, name), str):
        found = parts[0] if len(parts := _texts_in(found)) == 1 else ""
    return found if found.strip() else None


def holds(claims: Claims, name: str, wanted: Collection[str], *, denies: bool = False) -> Truth:
    """Whether the claim has one of the wanted values. An unverified email counts only for a deny."""
    if name == "email" and not denies and email_is_unverified(claims):
        return False
    found = {*values(claims, name), *texts(claims, name)}
    items = sent if isinstance(sent := lookup(claims, name), list) else [sent]
    booleans = {str(item).lower() for item in items if isinstance(item, bool)}
    if any(each in found or each.lower() in booleans for each in wanted):
        return True
    unknown = unknown_part(claims, name)
    return False if unknown is None else unknown


def email_is_verified(claims: Claims) -> bool:
    if claims.get("email_verified") is True:
        return True
    # Cognito sends the text "true".
    return [each.lower() for each in texts(claims, "email_verified")] == ["true"]


def email_is_unverified(claims: Claims) -> bool:
    """The provider says so. Many providers, such as Entra ID, say nothing either way."""
    return claims.get("email_verified") is not None and not email_is_verified(claims)


def unknown_part(claims: Claims, name: str | None) -> Unknown | None:
    """Why the claim may hold more than `values` gives. None if that is all of it."""
    if name is None:
        return None
    found = lookup(claims, name)
    if not found and is_withheld(claims, name):
        detail = (
            f"The identity provider left out the “{name}” claim because this account is in too many groups "
            "(group overage). An administrator can limit the claim to the groups assigned to the application."
        )
        return Unknown(Refusal(Reason.MISSING_CLAIM, detail, expected=name, got="_claim_names"))
    if isinstance(found, list) and not {dict, list}.isdisjoint(map(type, found)):
        return unreadable(name, "a list of objects or lists")
    if found is None and (step := _blocked_at(claims, name)):
        return unreadable(name, f"“{step}” is not an object")
    return None


def unreadable(name: str, shape: str) -> Unknown:
    detail = (
        f"The identity provider sent the “{name}” claim in a form that cannot be read ({shape}). "
        "An administrator can have it sent as text, or as a list of texts."
    )
    return Unknown(Refusal(Reason.MISSING_CLAIM, detail, expected=name, got=shape))


def _blocked_at(claims: Claims, name: str) -> str | None:
    """The start of a dotted path, if it leads to a list or a text, in which the rest cannot be looked up."""
    starts = (name[:index] for index, character in enumerate(name) if character == ".")
    for start in starts:
        if (found := lookup(claims, start)) and not isinstance(found, dict):
            return start
    return None


def is_withheld(claims: Claims, name: str | None) -> bool:
    """The provider says that the claim has values, and left them out: Entra's group overage."""
    if name is None or lookup(claims, name):
        return False
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, dict) and name in elsewhere:
        return True
    return name == "groups" and claims.get("hasgroups") in (True, "true")
