"""The pure parts, and the servicer under grpcio-testing."""

import asyncio
from types import SimpleNamespace

import grpc
import grpc_testing
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extauthz.api.grpc.check import WireCheck
from extauthz.api.grpc.codec import encode_allow
from extauthz.api.grpc.framing import RpcError, frame, is_whole, unframe
from extauthz.api.grpc.grpcio_engine import AuthorizationServicer
from extauthz.api.grpc.wire import authorization_pb2 as wire
from extauthz.policy.http.messages import Allow, Forwarding, Respond
from tests.api.rig import check_message
from tests.api.scripted import SCRIPT
from tests.support.protoc import generate
from tests.support.tools import ROOT


def test_generated_code_is_current(tmp_path):
    generate(tmp_path)
    made = {path.name: path.read_text() for path in tmp_path.rglob("*_pb2.py*")}
    kept = {path.name: path.read_text() for path in (ROOT / "extauthz/api/grpc/wire").glob("*_pb2.py*")}
    assert made == kept, "run `make proto`"


@pytest.mark.parametrize(("path", "code"), [("/allow", 0), ("/redirect", 7), ("/not-in-the-script", 7)])
def test_grpcio_testing_drives_the_servicer(path, code):
    async def check(request):
        return SCRIPT[request.target]

    servicer = AuthorizationServicer(WireCheck(check, lambda _, refusal: Respond(refusal.reason.status)))
    # grpcio-testing does not await.
    awaited = SimpleNamespace(Check=lambda *arguments: asyncio.run(servicer.Check(*arguments)))
    service = wire.DESCRIPTOR.services_by_name["Authorization"]
    server = grpc_testing.server_from_dictionary({service: awaited}, grpc_testing.strict_real_time())
    call = server.invoke_unary_unary(service.methods_by_name["Check"], (), check_message(path), None)
    reply, _, status, _ = call.termination()
    assert (status, wire.CheckResponse.FromString(reply).status.code) == (grpc.StatusCode.OK, code)


def test_one_requests_part_stays_out_of_the_grants_memo():
    forwarding = Forwarding((("x-user-id", "alice"),), ("a",))
    first = wire.CheckResponse.FromString(encode_allow(Allow(forwarding, "c=1", ("b",)))).ok_response
    assert [(each.header.key, each.header.value) for each in first.headers] == [
        ("x-user-id", "alice"),
        ("cookie", "c=1"),
    ]
    assert first.headers_to_remove == ["a", "b"]
    assert encode_allow(Allow(forwarding)) is forwarding.encoded
    assert forwarding.encoded == encode_allow(
        Allow(Forwarding(forwarding.set_headers, forwarding.remove_headers))
    )


@given(st.binary(), st.data())
def test_only_a_whole_frame_gives_its_message(message, data):
    whole = frame(message)
    assert unframe(whole) == message
    assert is_whole(whole)
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    assert not is_whole(cut)
    for broken in (cut, whole + b"\0", whole + whole, b"\x01" + whole[1:]):
        with pytest.raises(RpcError):
            unframe(broken)
