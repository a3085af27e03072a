"""OpenTelemetry spans that continue Envoy's trace. Imported only when `tracing` is configured.

A span holds no path, query, header or exception message, since any of them can carry a token.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import TypeVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagators.b3 import B3MultiFormat
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from extauthz.policy.http.messages import Allow, Outcome, Request, Respond
from extauthz.policy.reasons import Reason
from extauthz.telemetry.tracing import call_metadata, call_recorder

Answer = TypeVar("Answer", bound=Outcome)

_FORMATS = (TraceContextTextMapPropagator(), B3MultiFormat())
# Without tracestate, whose parser would quote a stranger's text in the log.
_FIELDS = frozenset({"traceparent", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-sampled", "x-b3-flags"})
_TRACES_PATH = "/v1/traces"
_EXPORT_SECONDS = 5
_CLOSE_SECONDS = 2


class Spans:
    """A thread exports from a bounded queue, so a slow collector costs spans and never delays a check."""

    def __init__(self, endpoint: str) -> None:
        own = Resource.create({"service.name": "extauthz", "service.version": version("extauthz")})
        self._provider = TracerProvider(
            sampler=ParentBased(ALWAYS_OFF),
            resource=own.merge(OTELResourceDetector().detect()),
            shutdown_on_exit=False,
            span_limits=SpanLimits(max_span_attribute_length=256),
        )
        url = endpoint.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=_EXPORT_SECONDS)))
        self._tracer = self._provider.get_tracer("extauthz")

    def around_check(
        self, check: Callable[[Request], Awaitable[Outcome]]
    ) -> Callable[[Request], Awaitable[Outcome]]:
        async def traced(request: Request) -> Outcome:
            fields = {
                key: _text(value) for name, value in call_metadata.get() if (key := _text(name)) in _FIELDS
            }
            return await self._within("extauthz check", fields, request, partial(check, request))

        return traced

    def around_web(
        self, web: Callable[[Request, bytes], Awaitable[Respond]]
    ) -> Callable[[Request, bytes], Awaitable[Respond]]:
        """The auth host is an upstream like any other, so here Envoy's context is in the headers."""

        async def traced(request: Request, body: bytes) -> Respond:
            fields = {name: request.headers[name] for name in _FIELDS if name in request.headers}
            return await self._within("extauthz auth host", fields, request, partial(web, request, body))

        return traced

    async def close(self) -> None:
        """Sends what is queued, but does not wait long: the SDK itself would, for a collector that hangs."""
        flush = threading.Thread(target=self._provider.shutdown, daemon=True)
        flush.start()
        await asyncio.to_thread(flush.join, _CLOSE_SECONDS)

    async def _within(
        self, name: str, fields: Mapping[str, str], request: Request, work: Callable[[], Awaitable[Answer]]
    ) -> Answer:
        if (parent := _sampled_parent(fields)) is None:
            return await work()
        span = self._tracer.start_span(name, parent, SpanKind.SERVER, {"extauthz.request_id": request.id})
        token = call_recorder.set(partial(self._record_call, span))
        try:
            answer = await work()
            _describe(span, answer)
            return answer
        except Exception:
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()
            call_recorder.reset(token)

    def _record_call(
        self, parent: Span, dependency: str, operation: str, result: str, seconds: float
    ) -> None:
        if not parent.is_recording():  # a task that the request started can outlive it by far
            return
        now = time.time_ns()
        span = self._tracer.start_span(
            f"{dependency} {operation}",
            trace.set_span_in_context(parent),
            SpanKind.CLIENT,
            start_time=now - int(seconds * 1e9),
        )
        if result != "ok":
            span.set_status(StatusCode.ERROR)
        span.end(now)


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def _sampled_parent(fields: Mapping[str, str]) -> Context | None:
    for each in _FORMATS if fields else ():
        context = each.extract(fields)
        if (parent := trace.get_current_span(context).get_span_context()).is_valid:
            return context if parent.trace_flags.sampled else None
    return None


def _describe(span: Span, outcome: Outcome) -> None:
    metadata = outcome.forwarding.metadata if isinstance(outcome, Allow) else outcome.metadata
    span.set_attributes(
        {f"extauthz.{name}": metadata[name] for name in ("reason", "tenant", "module") if name in metadata}
    )
    if isinstance(outcome, Respond):
        span.set_attribute("http.response.status_code", outcome.status)
        if outcome.status >= 500 and metadata.get("reason") != Reason.INSTANCE_STARTING:
            span.set_status(StatusCode.ERROR)
