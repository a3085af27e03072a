"""What is wrong with a Redis for production. It reads INFO, since managed services forbid CONFIG."""

from extauthz.clients.store.redis.connection import Link, RedisFailure, checked
from extauthz.clients.store.redis.feed import channel
from extauthz.clients.store.redis.scripts import prefix
from extauthz.config.schema.store_location import StoreLocation

# Every command in use, with enough arguments for Redis to find its key or channel.
_SAMPLES = (
    "del K, eval x 0, evalsha x 0, exists K, get K, getdel K, getrange K 0 0, hdel K x, hget K x, hlen K, "
    "hscan K 0, hset K x x, info, pexpireat K 0, pexpiretime K, ping, publish ENDED x, publish BEAT x, "
    "set K x, setrange K 0 x, subscribe ENDED, subscribe BEAT, time, wait 0 0, zadd K 0 x, zcard K, "
    "zcount K 0 0, zpopmin K, zrandmember K, zrange K 0 0, zrem K x"
)
_COMMANDS = [sample.split() for sample in _SAMPLES.split(",")]

ACL_RULES = " ".join(
    ["~extauthz:*", "&extauthz:*", *sorted({"+select", *(f"+{words[0]}" for words in _COMMANDS)})]
)

_FULL_COVERAGE = [b"cluster-require-full-coverage", b"yes"]

_FORBIDDEN = """
local forbidden = {}
for _, line in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(line, '%S+') do words[#words + 1] = word end
  if not redis.acl_check_cmd(unpack(words)) then forbidden[#forbidden + 1] = words[1] end
end
return forbidden
"""


class Risk(str):
    """A finding that the operator may have to live with, so it is only a warning."""


async def diagnose(link: Link, location: StoreLocation) -> list[str]:
    coverage = await _coverage(link) if location.kind == "cluster" else []
    return [*await _settings(link), *coverage, *await _rights(link, location)]


async def _coverage(link: Link) -> list[str]:
    """INFO does not have this setting, so it is judged only where CONFIG is allowed."""
    if (await link.send("CONFIG", "GET", "cluster-require-full-coverage")) != _FULL_COVERAGE:
        return []
    return [Risk("one shard that is down stops every tenant: set cluster-require-full-coverage no")]


async def _settings(link: Link) -> list[str]:
    try:
        text = (await link.call("INFO")).decode(errors="replace")
    except RedisFailure as failure:
        if link.ended.done():
            raise
        return [f"Redis refuses INFO, so its settings are unknown: allow +info ({failure})"]
    info = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
    problems = []
    if (version := info.get("redis_version", "")).startswith(tuple(f"{major}." for major in range(7))):
        problems.append(f"Redis {version} is too old: use version 7 or later")
    if info.get("aof_enabled") != "1":
        problems.append(
            Risk(
                "Redis has no append-only persistence, so a restart with no replica to take over can lose "
                "user ids and bring back ended sessions: set appendonly yes where the service offers it"
            )
        )
    if (policy := info.get("maxmemory_policy", "unknown")) != "noeviction":
        problems.append(
            f"Redis's maxmemory-policy is {policy}, so it may drop user ids and the indexes that "
            "revocation needs: set maxmemory-policy noeviction"
        )
    return problems


async def _rights(link: Link, location: StoreLocation) -> list[str]:
    database = location.database
    names = {"K": prefix("x") + "x", "ENDED": channel(database, "ended"), "BEAT": channel(database, "beat:x")}
    lines = [" ".join(names.get(word, word) for word in words) for words in _COMMANDS]
    fix = f"give it the ACL rules {ACL_RULES}"
    # Some proxies refuse a script with no key. But a user may lack the right to ours, or a shard its slot.
    forbidden = await link.send("EVAL", _FORBIDDEN, 1, names["K"], *lines)
    if isinstance(forbidden, RedisFailure):
        forbidden = await link.send("EVAL", _FORBIDDEN, 0, *lines)
    if isinstance(forbidden, RedisFailure):
        if link.ended.done():
            checked(forbidden)
        return [f"the Redis user cannot run scripts ({forbidden}): {fix}"]
    if not forbidden:
        return []
    commands = ", ".join(sorted({name.decode() for name in forbidden}))
    return [f"the Redis user may not run {commands} on extauthz's keys and channels: {fix}"]
