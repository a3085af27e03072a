"""The two routes that an API server calls. Anything but 200 makes it refuse the request."""

import json
from typing import Any

from pydantic import ValidationError

from extauthz.common.clock import Clock
from extauthz.config.snapshot import Snapshot
from extauthz.policy.http.messages import Request, Respond
from extauthz.reviews.access import review_access
from extauthz.reviews.messages import AccessReview, TokenReview
from extauthz.reviews.tokens import TokenReviews
from extauthz.telemetry.logs import log

TOKEN_REVIEW, ACCESS_REVIEW = "/tokenreview", "/subjectaccessreview"


class Reviews:
    def __init__(self, tokens: TokenReviews, clock: Clock) -> None:
        self._tokens = tokens
        self._clock = clock

    async def handle(self, snapshot: Snapshot, request: Request, body: bytes) -> Respond:
        path, settings = request.target.partition("?")[0], snapshot.settings.kubernetes_auth
        if path not in (TOKEN_REVIEW, ACCESS_REVIEW) or settings is None:
            return _text(
                404, f"With kubernetesAuth, this listener serves {TOKEN_REVIEW} and {ACCESS_REVIEW}."
            )
        if request.method != "POST":
            return Respond(405, (("allow", "POST"),))
        try:
            review = (TokenReview if path == TOKEN_REVIEW else AccessReview).model_validate_json(body)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]  # the input can hold a token
            return _text(400, f"This is no v1 review: {'.'.join(map(str, first['loc']))}: {first['msg']}")
        if isinstance(review, TokenReview):
            status = await self._tokens.review(snapshot, settings.module, review.spec.token)
        else:
            status = self._access_status(snapshot, review)
        reply = {"apiVersion": review.api_version, "kind": review.kind, "status": status}
        return Respond(200, (("content-type", "application/json"),), json.dumps(reply))

    def _access_status(self, snapshot: Snapshot, review: AccessReview) -> dict[str, Any]:
        question = review.spec
        verdict = review_access(snapshot, question, self._clock())
        if verdict.denied or verdict.allowed:
            asked = question.resource_attributes or question.non_resource_attributes
            log(
                "access_review",
                user=question.user,
                allowed=verdict.allowed,
                detail=verdict.reason,
                request=asked.model_dump_json(exclude_defaults=True) if asked else None,
            )
        said = {"denied": verdict.denied, "reason": verdict.reason}
        return {"allowed": verdict.allowed} | {key: value for key, value in said.items() if value}


def _text(status: int, text: str) -> Respond:
    return Respond(status, (("content-type", "text/plain; charset=utf-8"),), f"{text}\n")
