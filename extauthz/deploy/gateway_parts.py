"""Envoy settings that a standalone Envoy and Istio's gateway share, so that both behave alike."""

from html import escape

from extauthz.deploy.manifests import Object

EXTENSIONS = "type.googleapis.com/envoy.extensions"
# A 64 KiB token beside an 8 KiB URL and its fragment, escaped and sealed into a query, and a Referer.
REQUEST_HEADERS_KIB = 160
# A connection to the service is renewed after this many checks, which spreads them over its workers. It must
# not be more: h2corn closes a connection on which over 200 checks are cancelled in 10 s, and a client that
# hangs up cancels its check. Every other check on that connection would fail with it.
CHECKS_PER_CONNECTION = 200
OUT_OF_DATE_TEXT = "The gateway's routes are out of date. Its operator must render them again."

# Envoy's response flags for: no pod, no connection, no such Service, and no such DNS name.
_UNREACHABLE_BITS = {"UH": 1, "UF": 5, "NC": 24, "DF": 26}
_NO_INSTANCE_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>No instance</title>
<main style="font: 1rem/1.5 system-ui, sans-serif; max-width: 34rem; margin: 4rem auto; padding: 1rem">
<h1>You have no instance here</h1>
<p>You are signed in, but your own instance of this application is not running.
If it was only just started, wait a moment. Otherwise ask your administrator for one.
<p><a href="">Try again</a>, <a href="{home}">find your applications</a>
or <a href="/.extauthz/logout">sign out</a>
</main>
"""


def retry_elsewhere(conditions: str) -> Object:
    other_host = {
        "name": "envoy.retry_host_predicates.previous_hosts",
        "typed_config": {"@type": f"{EXTENSIONS}.retry.host.previous_hosts.v3.PreviousHostsPredicate"},
    }
    return {
        "retry_on": conditions,
        "num_retries": 3,
        "retry_host_predicate": [other_host],
        "host_selection_retry_max_attempts": 5,
    }


def check_retries(timeout: int) -> Object:
    # Envoy's own first pause is up to a second. It also ends each try at the longest pause, by default 10 s.
    pauses = {"base_interval": "0.025s", "max_interval": f"{timeout}s"}
    return retry_elsewhere("connect-failure,refused-stream,reset,unavailable") | {"retry_back_off": pauses}


def when(expression: str) -> Object:
    """A filter for Envoy's own replies, in the Common Expression Language."""
    settings = {
        "@type": f"{EXTENSIONS}.access_loggers.filters.cel.v3.ExpressionFilter",
        "expression": expression,
    }
    return {
        "extension_filter": {"name": "envoy.access_loggers.extension_filters.cel", "typed_config": settings}
    }


def no_instance_reply(route_prefix: str, auth_url: str) -> Object:
    """Explains the 503 that Envoy itself gives on a per-user route. The check never learns of it."""
    # istiod copies each part of this for every TLS server, so one expression has all the conditions.
    unreachable = " || ".join(f"response.flags / {1 << bit} % 2 == 1" for bit in _UNREACHABLE_BITS.values())
    per_user = f"xds.route_name.startsWith('{route_prefix}') && request.headers['x-user-slug'] != ''"
    # Envoy reads the page as a format string, in which % is special.
    page = _NO_INSTANCE_PAGE.format(home=escape(f"{auth_url}/").replace("%", "%%"))
    headers = {"x-extauthz-reason": "no_instance", "cache-control": "no-store"}
    return {
        "filter": when(f"({unreachable}) && {per_user}"),
        "headers_to_add": [{"header": {"key": key, "value": value}} for key, value in headers.items()],
        "body_format_override": {
            "text_format_source": {"inline_string": page},
            "content_type": "text/html; charset=utf-8",
        },
    }
