"""Grants, blocks, user records and the audit trail, beside the release and as they were first stored."""

import base64
import json
from pathlib import Path

import pytest

from extauthz.clients.store.memory.store import MemoryStore
from extauthz.people import tables
from extauthz.people.sealed import SealedTable
from extauthz.people.store import Write
from tests.release.test_side_by_side import services, signed_in_on_both  # noqa: F401
from tests.release.world import APP, KEY
from tests.support.processes import wait_until

# Each has the row's key, its sealed value, and the fields that it must open to. It may only grow.
ROWS = json.loads((Path(__file__).parent / "fixtures/people.json").read_text())
ACME = ["--tenant", "acme"]


@pytest.fixture
def both(request, provider, redis):
    provider.reset()
    redis.client.flushdb()
    return request.getfixturevalue("services")["release"], request.getfixturevalue("services")["today"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["table"])
async def test_a_stored_record_opens_whole_and_keeps_what_a_later_release_adds(row):
    store, table = MemoryStore(), getattr(tables, row["table"].upper())
    records = SealedTable(store, table, getattr(tables, row["kind"]))
    await store.write_rows("acme", table, [Write(row["key"], base64.b64decode(row["sealed"]))])
    record = await records.get([KEY], "acme", row["key"])
    assert {name: getattr(record, name) for name in row["fields"]} == row["fields"]
    await records.put([KEY], "acme", row["key"], record)
    assert (await records.get([KEY], "acme", row["key"])).unknown_fields == {"added_later": 2}


def test_a_user_whom_only_the_release_has_seen_is_listed_and_can_be_blocked(both):
    release, today = both
    assert release.browser("alice").open(APP + "/").status == 200
    listed, blocked, after = today.cli(
        ["report", "access", *ACME], ["users", "block", *ACME, "--user", "alice"], ["report", "access", *ACME]
    )
    assert {(row["user"], row["email"], row["source"]) for row in listed} == {
        ("alice", "alice@acme.test", "permission")
    }
    assert (blocked["revoked"], {row["source"] for row in after}) == (1, {"user_blocked"})
    assert today.browser("alice").open(APP + "/").reason == "user_blocked"
    # The release knows no blocks, so it signs her in again. Today's code refuses that session.
    again = release.browser("alice")
    assert again.open(APP + "/").status == 200
    assert today.browser("alice", again.cookies).fetch(APP + "/").reason == "user_blocked"


def test_the_release_leaves_the_new_records_alone(both, provider):
    release, today = both
    provider.users["carl"] = provider.users["alice"] | {"sub": "carl-id", "name": "carl", "permissions": []}
    old = release.browser("carl")
    assert old.open(APP + "/").reason == "missing_permission"
    alice, _ = signed_in_on_both([today, release])
    today.cli(["grants", "add", *ACME, "--user", "carl", "--module", "datalab", "--reason", "test"])
    new = today.browser("carl", old.cookies)
    wait_until(lambda: new.fetch(APP + "/").status == 200, "the grant", 10)
    assert (old.fetch(APP + "/").reason, alice.fetch(APP + "/").status) == ("missing_permission", 200)
    release.cli(["sessions", "reseal"], ["sessions", "revoke", *ACME, "--all"])
    assert today.browser("carl").open(APP + "/").status == 200
    grants, entries, rows = today.cli(
        ["grants", "list", *ACME], ["audit", *ACME], ["report", "access", *ACME]
    )
    assert ([each["user"] for each in grants], [each["action"] for each in entries].count("grant_added")) == (
        ["carl"],
        1,
    )
    assert [row["user"] for row in rows if row["lastUse"]] == ["alice", "carl"]
