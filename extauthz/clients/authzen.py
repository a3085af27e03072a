"""The Access Evaluation API of OpenID AuthZEN 1.0."""

import json

from extauthz.check.authorizer import Evaluation, unavailable
from extauthz.clients.http import HttpClient, HttpFailure

_CONTEXT_CHARACTERS = 300
_LONGEST_SECONDS = 15  # the caller has a shorter limit, from the configuration


class AuthZen:
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def evaluate(self, url: str, ca_pem: str | None, question: bytes, tenant: str) -> Evaluation:
        try:
            reply = await self._http.request(
                "POST",
                url,
                dependency="authorizer",
                operation="evaluate",
                headers={"Content-Type": "application/json"},
                body=question,
                ca_pem=ca_pem,
                timeout=_LONGEST_SECONDS,
                owner=tenant,
            )
            if reply.status != 200:
                raise unavailable(f"the authorizer answered {reply.status}")
            answer = reply.json()
        except HttpFailure as failure:
            raise unavailable(str(failure)) from None
        if not isinstance(answer, dict) or not isinstance(answer.get("decision"), bool):
            raise unavailable("the authorizer's reply has no decision of true or false")
        context = json.dumps(answer["context"], ensure_ascii=False) if answer.get("context") else ""
        return Evaluation(answer["decision"], context[:_CONTEXT_CHARACTERS])
