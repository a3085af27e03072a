"""What goes wrong with a cluster, and how it is retried and logged."""

import asyncio
import logging
import random

from extauthz.common.errors import PlainError
from extauthz.telemetry.logs import describe_exception, log

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5.0
_LONGEST_ASKED_WAIT_SECONDS = 600


class KubernetesError(PlainError):
    def __init__(self, message: str, status: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after  # the seconds that the API server asks us to wait


def asked_wait(error: Exception) -> int:
    return min(error.retry_after, _LONGEST_ASKED_WAIT_SECONDS) if isinstance(error, KubernetesError) else 0


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, KubernetesError) else describe_exception(error)


class Retries:
    """Backs off, and logs a problem when it starts, changes or ends."""

    def __init__(self, namespace: str | None, task: str) -> None:
        self._namespace = namespace
        self._task = task
        self._problem: str | None = None
        self._seconds = FIRST_RETRY_SECONDS

    async def failed(self, error: Exception) -> None:
        problem = cause_of(error)
        if problem != self._problem:
            self._problem = problem
            where = {"namespace": self._namespace, "task": self._task}
            log("kubernetes_failed", logging.WARNING, **where, cause=problem)
        await asyncio.sleep(asked_wait(error))
        await self.wait()

    async def wait(self) -> None:
        await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
        self._seconds = min(2 * self._seconds, LONGEST_RETRY_SECONDS)

    def succeeded(self) -> None:
        if self._problem:
            log("kubernetes_recovered", namespace=self._namespace, task=self._task)
        self._problem, self._seconds = None, FIRST_RETRY_SECONDS
