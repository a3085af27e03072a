"""Prometheus metrics. A label holds a configured name or a fixed word, never a caller's input."""

import os
from collections.abc import Callable
from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from extauthz.telemetry.lean_metrics import Buckets, LeanCounter, LeanHistogram, Series

disable_created_metrics()  # type: ignore[no-untyped-call]


def among_workers() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ


def _for_every_check(name: str, meaning: str, labels: list[str]) -> Callable[..., Counter | Series]:
    """Returns the function that finds a series by its labels' values."""
    if among_workers():  # only the library's own series are added up across processes
        return cache(Counter(name, meaning, labels).labels)  # `labels` validates and locks at every call
    return LeanCounter(name, meaning, labels).labels


def _timer(
    name: str, meaning: str, labels: list[str], buckets: list[float]
) -> Callable[..., Histogram | Buckets]:
    """The same for a histogram."""
    if among_workers():
        histogram = Histogram(name, meaning, labels, buckets=buckets)
        return cache(histogram.labels) if labels else lambda: histogram
    return LeanHistogram(name, meaning, labels, buckets).labels


check_counter = _for_every_check("extauthz_checks", "Checks answered", ["tenant", "module", "reason"])
lookup_counter = _for_every_check(
    "extauthz_cache_lookups", "Lookups in the process's caches", ["cache", "result"]
)
CHECK_SECONDS = _timer(
    "extauthz_check_duration_seconds",
    "Time to decide a check",
    [],
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10],
)()
DRY_RUNS = Counter(
    "extauthz_dry_run_refusals", "Requests that a deny with dryRun would refuse", ["tenant", "module", "rule"]
)
LOGINS = Counter("extauthz_logins", "Logins at a provider", ["tenant", "result"])
REFRESHES = Counter("extauthz_refreshes", "Session refreshes", ["tenant", "result"])
REVOCATIONS = Counter("extauthz_revocations", "Sessions ended", ["tenant", "cause"])
call_seconds = _timer(
    "extauthz_dependency_call_duration_seconds",
    "Calls to providers, Keystone, Redis and provisioners",
    ["dependency", "operation", "result"],
    [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
)
RELOADS = Counter("extauthz_config_reloads", "Configuration reloads", ["result"])
CONFIG_PROBLEMS = Gauge(
    "extauthz_config_problems", "Mistakes that keep a change from applying", multiprocess_mode="livemax"
)
CLOCK_SKEW = Gauge(
    "extauthz_clock_skew_seconds",
    "How far this replica's clock is ahead of the store's",
    multiprocess_mode="livemostrecent",
)
TENANTS = Gauge("extauthz_tenants", "Tenants served", multiprocess_mode="livemax")
dropped_counter = _for_every_check("extauthz_log_lines_dropped", "Log lines not written", ["tenant", "cause"])

# Prometheus sees no increase in a series that begins at 1.
for _result in ("ok", "invalid", "failed"):
    RELOADS.labels(_result)
for _cause in ("flood", "unread"):
    dropped_counter("", _cause)
for _cache in ("session", "credential"):
    lookup_counter(_cache, "hit")
    lookup_counter(_cache, "miss")
