"""Random edits, faults and restarts, with three replicas that share a store.

The model knows only what was written. After each step the replicas must agree with each other and with it.
"""

import asyncio
import os
import random
import time
from dataclasses import dataclass, field, replace

import pytest
import yaml

from extauthz.clients.store.memory.store import MemoryStore
from extauthz.config.problems import InvalidConfig
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.policy.reasons import Reason, Refusal
from extauthz.runtime.shared_versions import SharedVersions
from tests.config.conftest import BASE, tenant_resource
from tests.config.sources.conftest import unreadable

INLINE, FILES, CLUSTER = ("acme", "globex"), ("kiwi", "lime"), ("pear", "plum")
NAMES = (*INLINE, *FILES, *CLUSTER)
MISTAKES = {INLINE: ("typo", "syntax"), FILES: ("typo", "syntax", "unreadable"), CLUSTER: ("typo",)}


@dataclass(frozen=True)
class Written:
    uid: str
    state: str = "active"
    denied: tuple = ()
    hosts: tuple = ()
    mistake: str | None = None

    def spec(self, name):
        spec = {
            "uid": self.uid,
            "oidc": {"clientId": name, "clientSecret": {"file": f"{name}.secret"}},
            "state": self.state,
            "deny": [{"users": [user]} for user in self.denied],
            "modules": {"lab": {"hosts": list(self.hosts)}},
        }
        if name in CLUSTER:
            spec["oidc"]["clientSecret"] = {"secretKeyRef": {"name": name, "key": "k"}}
        # A file turns unreadable with an edit, since a replica does not read an unchanged file again.
        marks = {"typo": {"quotta": {}}, "syntax": {"labels": "SYNTAX"}, "unreadable": {"labels": {}}}
        return spec | marks.get(self.mistake, {})


@dataclass
class World:
    folder: object
    random: random.Random
    tenants: dict = field(default_factory=dict)
    secrets: set = field(default_factory=lambda: set(NAMES))
    tokens: list | None = field(default_factory=list)
    texts: dict = field(default_factory=dict)

    def change(self):
        """Makes one edit, and returns the name of the tenant that it is about."""
        choose, name = self.random.choice, self.random.choice(NAMES)
        old, new = self.tenants.get(name), Written(f"uid{self.random.getrandbits(32)}")
        mistake = choose(
            [*next(kinds for names, kinds in MISTAKES.items() if name in names), None, None, None]
        )
        action = choose(
            ["state", "deny", "hosts", "mistake", "mistake", "delete", "replace", "secret", "tokens"]
        )
        if action == "tokens":
            self.tokens = choose([None, *[self.random.sample([*NAMES, "malformed"], 3)] * 4])
        elif action == "secret":
            self.secrets = self.secrets - {name} if name in self.secrets else set(NAMES)
        elif old is None or (action == "replace" and name not in INLINE):
            self.tenants[name] = replace(new, mistake=mistake and "typo")
        elif action == "delete":
            del self.tenants[name]
        elif action == "state":
            self.tenants[name] = replace(old, state=choose(["active", "suspended"]))
        elif action == "deny":
            self.tenants[name] = replace(old, denied=tuple(self.random.sample("xyz", choose([0, 1, 2]))))
        elif action == "hosts" and name not in INLINE:
            self.tenants[name] = replace(
                old,
                hosts=choose([(), ("one.test",), ("lab.kiwi.example.com",)][: 2 if name == "kiwi" else 3]),
            )
        else:
            self.tenants[name] = replace(old, mistake=mistake)
        self.write()
        return name

    def write(self):
        sources = [{"directory": "tenants"}, {"kubernetes": {"namespace": "ns"}}]
        inline = {name: each.spec(name) for name, each in self.tenants.items() if name in INLINE}
        self._write(
            "config.yaml", BASE | {"tenantSources": sources, "tokenFile": "tokens", "tenants": inline}
        )
        for name in FILES:
            written = self.tenants.get(name)
            self._write(f"tenants/{name}.yaml", written and tenant_resource(name, **written.spec(name)))
        for name in NAMES:
            self._write(f"{name}.secret", "hush" if name in self.secrets else None)
        rows = [each if each == "malformed" else f"of-{each},ci,1,,,{each}" for each in self.tokens or ()]
        self._write("tokens", None if self.tokens is None else "\n".join(rows))

    def _write(self, file, content):
        if self.texts.get(file) == content:
            return
        self.texts[file], path = content, self.folder / file
        if content is None:
            path.unlink()
            return
        path.write_text(
            content if isinstance(content, str) else yaml.safe_dump(content).replace("SYNTAX", "{[")
        )
        os.utime(path, (self.random.getrandbits(30),) * 2)

    def cluster(self):
        resources = []
        for name in self.random.sample(CLUSTER, len(CLUSTER)):
            if written := self.tenants.get(name):
                document = tenant_resource(name, **written.spec(name))
                document["metadata"]["uid"] = written.uid
                secrets = {(name, "k"): "hush"} if name in self.secrets else {}
                resources.append(Resource(f"kubernetes:ns/{name}", name, document, secrets))
        return resources

    def faults(self):
        names = [name for name, each in self.tenants.items() if each.mistake == "unreadable"]
        return unreadable(*(self.folder / f"tenants/{name}.yaml" for name in names))

    def main_mistakes(self):
        return {each.mistake for name, each in self.tenants.items() if name in INLINE} - {None}

    def is_valid(self, name):
        mistakes = self.main_mistakes() if name in INLINE else self.tenants[name].mistake
        return name in self.secrets and not mistakes


class Store(MemoryStore):
    down = False

    async def get(self, *arguments):
        if self.down:
            raise Refusal(Reason.STORE_UNAVAILABLE, "down")
        return await super().get(*arguments)


class Replica:
    def __init__(self, world, store):
        self._world, self._loader = world, Loader(world.folder / "config.yaml", with_secrets=True)
        self._shared = SharedVersions(self._loader.last_good, store)
        self.snapshot = self._loader.load(world.cluster())

    async def follow(self, *, reload):
        if reload:
            self.snapshot = self._loader.load(self._world.cluster())
        if await self._shared.exchange(self.snapshot):
            self.snapshot = self._loader.load(self._world.cluster())


def served(snapshot):
    tenants = {name: (each.realm, each.spec, dict(each.secrets)) for name, each in snapshot.tenants.items()}
    tokens = {name for name in NAMES if snapshot.secrets.tokens.find(f"of-{name}")}
    return tenants, {host: site.tenant for host, site in snapshot.sites.items()}, tokens


def check(world, snapshot, once_valid):
    tenants, hosts, tokens = served(snapshot)
    assert tokens == set(world.tokens or ()) - {"malformed"}
    for name in NAMES:
        written, spec = world.tenants.get(name), tenants[name][1] if name in tenants else None
        # Beside a syntax error in the main file, a missing tenant may only be one that cannot be read.
        if name in INLINE and world.main_mistakes() and (not spec or not written or spec.uid != written.uid):
            assert not spec or written or "syntax" in world.main_mistakes()
            assert spec or not written or (name, written.uid) not in once_valid
            continue
        if not written:
            assert not spec
            continue
        if (name, written.uid) in once_valid:
            assert hosts[f"lab.{name}.example.com"] == name
        if not spec or written.mistake == "unreadable":
            continue
        denied = tuple(rule.users[0] for rule in spec.deny)
        assert spec.uid == written.uid
        assert spec.state == "suspended" or written.state == "active"
        assert set(denied) >= set(written.denied)
        if world.is_valid(name):
            assert (spec.state, denied) == (written.state, written.denied)
    for name, written in world.tenants.items():
        if "one.test" in written.hosts and world.is_valid(name):
            assert hosts.get("one.test", name) == name
    assert hosts.get("lab.kiwi.example.com") == "kiwi" or "kiwi" not in tenants


async def play(world):
    (world.folder / "tenants").mkdir()
    world.tenants = {name: Written("first") for name in NAMES}
    world.write()
    store, chance = Store(time.time, time.monotonic), world.random.random
    replicas = [Replica(world, store) for _ in range(3)]
    once_valid = {(name, "first") for name in NAMES}
    for _ in range(40):
        name = world.change()
        with world.faults():
            if name not in INLINE and chance() < 0.3:  # only one replica sees this edit by itself
                await world.random.choice(replicas).follow(reload=True)
                continue
            store.down = chance() < 0.2
            for replica in world.random.sample(replicas, 3):
                await replica.follow(reload=True)
            store.down = False
            for replica in replicas:
                await replica.follow(reload=False)
            if chance() < 0.4:
                try:
                    replicas[world.random.randrange(3)] = Replica(world, store)
                except InvalidConfig:
                    assert world.main_mistakes()
            for replica in replicas * 2:
                await replica.follow(reload=False)
            once_valid |= {(name, each.uid) for name, each in world.tenants.items() if world.is_valid(name)}
            assert (
                served(replicas[0].snapshot) == served(replicas[1].snapshot) == served(replicas[2].snapshot)
            )
            check(world, replicas[0].snapshot, once_valid)
            if all(map(world.is_valid, world.tenants)):
                assert served(Replica(world, None).snapshot) == served(replicas[0].snapshot)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 8))))
def test_replicas_agree_and_what_takes_access_away_applies(tmp_path, seed):
    asyncio.run(play(World(tmp_path, random.Random(seed))))
