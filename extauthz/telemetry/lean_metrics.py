"""Metrics that every check moves, some with a series for every tenant.

One of prometheus_client's series takes about a kilobyte, and a lock at every increment. These take a fifth
of that, and no lock, so only one thread at a time may count in a series.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Series:
    __slots__ = ("count",)

    def __init__(self) -> None:
        self.count = 0

    def inc(self) -> None:
        self.count += 1


class LeanCounter(Collector):
    def __init__(self, name: str, meaning: str, labels: Sequence[str]) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self._series: dict[tuple[str, ...], Series] = {}
        REGISTRY.register(self)

    def labels(self, *values: str) -> Series:
        return self._series.get(values) or self._series.setdefault(values, Series())

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for values, series in self._series.copy().items():  # a scrape runs in another thread
            family.add_metric([str(each) for each in values], series.count)
        yield family


class Buckets:
    __slots__ = ("_bounds", "counts", "sum")

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds, self.counts, self.sum = bounds, [0] * len(bounds), 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.sum += value


class LeanHistogram(Collector):
    def __init__(self, name: str, meaning: str, labels: Sequence[str], buckets: Sequence[float]) -> None:
        self._name, self._meaning, self._labels, self._bounds = name, meaning, labels, (*buckets, math.inf)
        self._series: dict[tuple[str, ...], Buckets] = {}
        REGISTRY.register(self)

    def labels(self, *values: str) -> Buckets:
        return self._series.get(values) or self._series.setdefault(values, Buckets(self._bounds))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._labels)
        for values, series in self._series.copy().items():
            counts = zip(map(floatToGoString, self._bounds), accumulate(series.counts), strict=True)
            family.add_metric(values, list(counts), series.sum)
        yield family
