import re
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extauthz.policy.callers import Caller, user_key
from extauthz.policy.http.headers import identity_headers, scrubber, user_id, user_slug


@pytest.mark.parametrize(
    ("caller", "identifier", "slug"),
    [
        (Caller("a", "maksym"), "maksym", "maksym"),
        (Caller("a", "Maksym"), "Maksym", "maksym--2p5fw6m6ers4wd5o"),
        (Caller("a", "Žiga 李"), "%C5%BDiga%20%E6%9D%8E", "iga--wij3vspv2pbguy3l"),
        (Caller("a", "a--b"), "a--b", "a-b--scbhulswgyni7v3s"),
        (Caller("a", "b:bob"), "b%3Abob", "b-bob--xwlkv3cy636fxhmh"),
        (Caller("b", "bob"), "b:bob", "bob--4rn4552ogmzg7oys"),
        (Caller("a", "ci", "token"), "token/ci", "ci--2dctfytiz34eyh7f"),
        (Caller("a", "x~\r\n"), "x%7E%0D%0A", "x--ty7afecnbz7iszhb"),
    ],
)
def test_ids_and_slugs_never_change(caller, identifier, slug):
    assert (user_id(caller, "a"), user_slug(caller, "a")) == (identifier, slug)


CALLERS = st.builds(
    Caller,
    st.sampled_from(["a", "b"]),
    st.text("abB:/%-é ", min_size=1) | st.text(min_size=1),
    st.sampled_from(["", "token"]),
)


@given(CALLERS, CALLERS)
def test_two_callers_never_share_an_id_or_a_slug(one, other):
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?", user_slug(one, "a"))
    assert unquote(re.split("[:/]", user_id(one, "a"))[-1]) == one.name
    if (one.tenant, user_key(one.kind, one.name)) != (other.tenant, user_key(other.kind, other.name)):
        assert user_id(one, "a") != user_id(other, "a")
        assert user_slug(one, "a") != user_slug(other, "a")


def test_roles_are_sorted_and_each_part_is_encoded():
    headers = identity_headers(Caller("a", "x"), "a", "lab", {"reader", "domain:ad min", "a,b"}, {})
    assert headers["x-user-roles"] == "a%2Cb,domain:ad%20min,reader"


def test_the_scrubber_finds_every_spelling_however_often_it_is_asked():
    strays = scrubber(("X-Team",), ("X-Auth-Request-*",))
    sent = ("accept", "x_user_id", "x.user.slug", "x-user-identity", "x_team", "x_auth_request_user")
    for round_ in range(600):
        assert strays.find((*sent, f"junk-{round_}")) == (
            "x_user_id",
            "x.user.slug",
            "x_team",
            "x_auth_request_user",
        )
    assert strays.find(("accept",)) == ()
