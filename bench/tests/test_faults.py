"""The short form of the soak under faults, and how it judges."""

from types import SimpleNamespace

import pytest

from bench.faults.crowd import Crowd, Session
from bench.faults.run import SHORT, soak
from bench.faults.system import Toggle
from extauthz.api.grpc.codec import encode_allow, encode_respond
from extauthz.api.grpc.framing import frame
from extauthz.policy.http.messages import Allow, Forwarding, Respond


def test_no_fault_brings_a_wrong_allow_or_loses_a_session(tmp_path):
    result = soak(SHORT, tmp_path)
    assert result.wrong == []
    assert len(result.faults) == 10
    assert result.answers["ended session"] and result.outages["503 store_unavailable"]
    assert result.refreshes > SHORT.sessions


def allow(user, tenant="tenant0"):
    headers = (("x-user-id", user), ("x-tenant-id", tenant), ("x-module-id", "datalab"))
    return encode_allow(Allow(Forwarding(headers)))


def refusal(status, reason):
    return encode_respond(Respond(status, (("x-extauthz-reason", reason),)))


@pytest.mark.parametrize(
    ("kind", "ended", "reply", "verdict"),
    [
        ("visit", False, allow("user0"), None),
        ("visit", False, refusal(503, "store_unavailable"), None),
        ("visit", False, allow("user1"), "wrong allow"),
        ("visit", False, allow("user0", "tenant1"), "wrong allow"),
        ("visit", True, allow("user0"), "wrong allow"),
        ("visit under a changing rule", False, allow("user0"), "wrong allow"),
        ("cookie at another tenant", False, allow("user0"), "wrong allow"),
        ("visit", False, refusal(401, "login_required"), "lost session"),
        ("visit", False, refusal(503, "internal_error"), "wrong refusal"),
    ],
)
async def test_each_answer_is_judged(kind, ended, reply, verdict):
    system, session = SimpleNamespace(replicas=[], toggle=Toggle(denied=True, settled=True)), Session(0)
    crowd, session.pending[0] = Crowd(system, 1, seed=0), 10
    if ended:
        session.ending, session.over_at = True, 9
    crowd._judge(session, kind, 0, system.toggle, frame(reply))
    assert [each.partition(":")[0] for each in crowd.wrong] == [verdict] * bool(verdict)
