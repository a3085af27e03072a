"""What a check reports."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from extauthz.deploy.manifests import Object

APPLY_AGAIN = (
    "Let the controller apply it (see its log), or apply `render kubernetes` and `render istio` again."
)


@dataclass(frozen=True, slots=True)
class Finding:
    # An error stops a login or opens a way round the check.
    severity: Literal["error", "warning", "unchecked"]
    message: str
    fix: str


error, warning = partial(Finding, "error"), partial(Finding, "warning")


def title(each: Object) -> str:
    metadata = each["metadata"]
    return f"{each['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"
