"""The operations as JSON, under /api/v1."""

import json
import re

from pydantic import TypeAdapter, ValidationError

from extauthz.admin.values import AdminError, NotFound
from extauthz.console import inputs, openapi, operations
from extauthz.console.exports import Exports
from extauthz.console.gate import Gate
from extauthz.console.outputs import Problem
from extauthz.policy.http.hosts import LABEL
from extauthz.policy.http.messages import Request, Respond
from extauthz.traffic.visit import Visit, parameters

_ROUTE = re.compile(f"/api/v1/tenants/({LABEL})/(.*)")
_DOCUMENT = "/api/v1/openapi.json"
_JSON = (("content-type", "application/json"),)
_OBJECT = TypeAdapter(dict[str, object])
_BODY_BYTES = 16_384


class Api:
    def __init__(self, gate: Gate, exports: Exports) -> None:
        self._gate = gate
        self._exports = exports

    async def handle(self, visit: Visit, body: bytes) -> Respond:
        try:
            return await self._answer(visit, body)
        except AdminError as error:
            return _problem(visit.request, error)

    async def _answer(self, visit: Visit, body: bytes) -> Respond:
        request = visit.request
        path, _, query = request.target.partition("?")
        if (request.method, path) == ("GET", _DOCUMENT):
            return Respond(200, _JSON, json.dumps(openapi.document()) + "\n")
        route = _ROUTE.fullmatch(path)
        if not route or not (found := operations.find(request.method, route[2])):
            raise NotFound(f"No operation has this method and path. {_DOCUMENT} lists them.")
        operation, from_path = found
        tenant, admin = await self._gate.to_api(visit, route[1])
        values = parameters(query) if request.method == "GET" else _body(query, body)
        asked = inputs.read(operation.takes, {**values, **from_path})
        if not operation.gives:
            return await self._exports.download(tenant, admin, operation, asked)
        answer = operation.gives.model_validate(await operation.run(admin, asked))
        return Respond(200, _JSON, json.dumps(answer.model_dump(mode="json", by_alias=True)) + "\n")


def _body(query: str, body: bytes) -> dict[str, object]:
    if query:  # if `?for=8h` were ignored, the grant would have no end
        raise AdminError("A POST takes its values as JSON in the body, and no query.")
    if len(body) > _BODY_BYTES:
        raise AdminError(f"The body is longer than the limit of {_BODY_BYTES} bytes.")
    try:
        return _OBJECT.validate_json(body or b"{}")
    except ValidationError:
        raise AdminError("The body is not a JSON object.") from None


def _problem(request: Request, error: AdminError) -> Respond:
    status, reason, title = 400, "bad_request", "Bad request"
    if isinstance(error, NotFound):
        status, reason, title = 404, "not_found", "Not found"
    problem = Problem(
        title=title, status=status, detail=str(error), reason=reason, request_id=request.id[:128]
    )
    headers = (("content-type", "application/problem+json"), ("x-extauthz-reason", reason))
    return Respond(status, headers, json.dumps(problem.model_dump(by_alias=True)) + "\n")
