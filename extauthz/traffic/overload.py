"""The refusal for a flood over a tenant's quota. It is drawn once, since a page costs more than a check."""

import re
from functools import lru_cache

from extauthz.pages import responses
from extauthz.policy.http.messages import Headers, Request, Respond
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.visit import Visit

_MARK = "the-request-id"
# Such an id is the same text in JSON and in HTML. Envoy's own ids are UUIDs.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")


def flood_response(visit: Visit, refusal: Refusal) -> Respond:
    """It names neither the user nor the application, which the usual page does."""
    request = visit.request
    headers, parts = _drawn(refusal.detail, request.wants_page, visit.snapshot.serial)
    request_id = request.id if _PLAIN_ID.fullmatch(request.id) else ""
    return Respond(refusal.reason.status, headers, request_id.join(parts))


@lru_cache(maxsize=64)
def _drawn(detail: str, as_page: bool, _serial: int) -> tuple[Headers, list[str]]:
    """A reload can change how pages look, hence the snapshot's serial number."""
    request = Request(_MARK, "GET", "", "/", {"accept": "text/html"} if as_page else {})
    response = responses.refusal(Refusal(Reason.RATE_LIMITED, detail), request)
    return response.headers, response.body.split(_MARK)
