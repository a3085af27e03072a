"""Tenant resources, from a folder or a cluster."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ConfigDict

from extauthz.config.compiling.inheritance import as_map
from extauthz.config.problems import InvalidConfig, Problem, validated
from extauthz.config.reading.documents import parse_documents
from extauthz.config.reading.files import Unreadable
from extauthz.config.reading.watching import Watched, read_watched
from extauthz.config.schema.fields import Label, Model
from extauthz.config.sources.drafts import Draft, read_drafts, without_comments

_DOCUMENT_START = re.compile(r"(?m)^---(?=\s|$)")


@dataclass(frozen=True)
class Resource:
    origin: str  # a file's path, or kubernetes:NAMESPACE/NAME
    name: str
    document: Mapping[str, Any]
    secrets: Mapping[tuple[str, str], str] = field(default_factory=dict, repr=False)
    created: str = ""  # in a cluster, when it was created
    position: int | None = None  # which of its file's documents it is; None in a cluster

    @classmethod
    def in_cluster(cls, document: Mapping[str, Any], secrets: Mapping[tuple[str, str], str]) -> "Resource":
        metadata = document["metadata"]
        origin = f"kubernetes:{metadata['namespace']}/{metadata['name']}"
        return cls(origin, metadata["name"], document, secrets, metadata["creationTimestamp"])


@dataclass(frozen=True)
class ResourceStatus:
    problems: tuple[str, ...]
    serving: bool  # some version is served, maybe the last good one
    hosts: tuple[str, ...]
    collides: bool = False  # it is valid in itself, but another tenant needs something that it needs


@dataclass(frozen=True)
class Damaged:
    """A document of a file that is not a Tenant resource, though it was probably meant to be one."""

    name: str | None
    drafts: tuple[Draft, ...] = ()  # of its spec
    text: str = field(default="", repr=False)  # without comments


@dataclass(frozen=True, slots=True)
class Source:
    """One file, or one resource of a cluster."""

    key: str  # is the same on every replica, and differs for a resource that was deleted and made again
    origin: str
    resources: tuple[Resource, ...] = ()
    damaged: tuple[Damaged, ...] = ()
    problems: tuple[Problem, ...] = ()  # those of the damaged documents

    @classmethod
    def of(cls, resource: Resource) -> "Source":
        uid = as_map(resource.document.get("metadata")).get("uid")
        return cls(f"{resource.origin} {uid} {resource.position}", resource.origin, (resource,))


class _Metadata(Model):
    model_config = ConfigDict(extra="ignore")
    name: Label


class Envelope(Model):
    api_version: Literal["extauthz.dev/v1"]
    kind: Literal["Tenant"]
    metadata: _Metadata
    spec: dict[str, Any]
    status: Any = None


def names_in(text: str) -> set[str]:
    """Whatever could be a tenant's name or a host, in a resource too broken to say. URLs do not count."""
    return {word.rstrip(".") for word in re.findall(r"(?<![\w./-])[\w.-]+", text.lower())}


def resource_files(folder: str, depth: int = 8) -> Iterator[str]:
    """Paths as text: this runs at every poll, and pathlib would take several times as long."""
    # Hidden entries include a mounted ConfigMap's ..data, which repeats every file.
    for name in sorted(os.listdir(folder)):
        if name.startswith(".") or name.lower().startswith("kustomization."):
            continue
        path = f"{folder}{os.sep}{name}"
        if name.lower().endswith((".yaml", ".yml", ".json")):
            yield path
        elif depth and os.path.isdir(path):
            yield from resource_files(path, depth - 1)


def read_source(key: str, path: str, watched: Watched) -> Source:
    try:
        text = read_watched(path, watched)
    except Unreadable as error:
        return Source(key, path, (), (Damaged(None),), (Problem((), str(error), file=path, line=error.line),))
    resources: list[Resource] = []
    try:
        documents, problems = parse_documents(text, path), []
    except InvalidConfig as error:
        documents, problems = [], error.problems
    for position, document in enumerate(documents):
        found: list[Problem] = []
        if envelope := validated(Envelope, document, found):
            resources.append(Resource(path, envelope.metadata.name, document, position=position))
        problems += [problem.within(path, position=position) for problem in found]
    if not problems:
        return Source(key, path, tuple(resources))
    # An editor may have emptied the file to write it again. A file that is all comments was meant.
    if not text.strip():
        return Source(key, path, (), (Damaged(None),), tuple(problems))
    return Source(key, path, *_read_apart(text, path), tuple(problems))


def _read_apart(text: str, path: str) -> tuple[tuple[Resource, ...], tuple[Damaged, ...]]:
    """Reads each document by itself, so that a syntax error in one does not hide the others."""
    resources, damaged = [], []
    parts = [part for part in _DOCUMENT_START.split(text) if without_comments(part).strip()]
    for position, part in enumerate(parts):
        drafts = read_drafts(part)
        if drafts[0].whole and (envelope := validated(Envelope, drafts[0].content, [])):
            resources.append(Resource(path, envelope.metadata.name, drafts[0].content, position=position))
            continue
        names = {str(name) for each in drafts if (name := each.part("metadata").content.get("name"))}
        name = names.pop() if len(names) == 1 else None
        specs = [each.part("spec") for each in drafts]
        code = without_comments(part)
        # JSON and YAML's flow style have no blocks, so after a syntax error only a search finds the state.
        if not drafts[0].whole:
            states = re.findall(r"""(?<![\w-])state["']?\s*:\s*["']?(\w+)""", code)
            specs += [Draft({"state": state}, whole=False) for state in states]
        damaged.append(Damaged(name, tuple(specs), code))
    return tuple(resources), tuple(damaged)
