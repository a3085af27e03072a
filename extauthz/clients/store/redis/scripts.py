"""The Lua that makes each change atomic. docs/storage.md describes the keys.

KEYS[1] is the realm's prefix. Every key of a script starts with it, and so shares its hash tag.
A script's first write is the one that may grow memory: a full Redis refuses only that one.
"""

import hashlib
import struct
from typing import Any

from extauthz.clients.store.redis.connection import Link, ScriptMissing, Word, checked
from extauthz.common.limits import COOKIES_PER_SESSION
from extauthz.sessions.store import StoredSession

NAMESPACE = "extauthz:1:"

# A session is one string: revision, last seen (s), latest end (ms), cookie hashes, newline, sealed bytes.
_HEADER = struct.Struct(">Idd")


def prefix(realm: str) -> str:
    return f"{NAMESPACE}{{{realm}}}:"


def parse_session(session_id: str, record: bytes) -> StoredSession:
    revision, last_seen, _ = _HEADER.unpack_from(record)
    return StoredSession(session_id, record[record.index(b"\n", _HEADER.size) + 1 :], revision, last_seen)


class Script:
    def __init__(self, *parts: str) -> None:
        self.source = "".join(parts)
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    async def run(self, link: Link, realm: str, *arguments: Word) -> Any:
        try:
            return checked(await link.send("EVALSHA", self.sha, 1, prefix(realm), *arguments))
        except ScriptMissing:
            return await link.call("EVAL", self.source, 1, prefix(realm), *arguments)


# Runs on a full Redis, and is refused by a replica even if it ends up writing nothing.
ON_ANY_PRIMARY = "#!lua flags=allow-oom\n"

COMMON = r"""
local P, call, HEADER = KEYS[1], redis.call, '>I4dd'
local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local function whole(number) return string.format('%.0f', number) end
local function keep_until(key, deadline)
  if call('PEXPIRETIME', key) < deadline then call('PEXPIREAT', key, whole(deadline)) end
end
local function newline(record) return string.find(record, '\n', 21, true) end
local function cookies_of(id, record)
  local live = {}
  for cookie in string.gmatch(string.sub(record, 21, newline(record)), '%S+') do
    if call('GET', P .. 'c:' .. cookie) == id then live[#live + 1] = cookie end
  end
  return live
end
local function end_sessions(channel, ids)
  call('PUBLISH', channel, string.match(P, '{(.*)}') .. ' ' .. table.concat(ids, ' '))
  local ended = 0
  for _, id in ipairs(ids) do
    local record = call('GET', P .. 's:' .. id)
    if record then
      for _, cookie in ipairs(cookies_of(id, record)) do call('DEL', P .. 'c:' .. cookie) end
      ended = ended + call('DEL', P .. 's:' .. id)
    end
    call('ZREM', P .. 'all', id)
  end
  return ended
end
"""

SESSION_BY_COOKIE = Script("""
local id = redis.call('GET', KEYS[1] .. 'c:' .. ARGV[1])
local record = id and redis.call('GET', KEYS[1] .. 's:' .. id)
return record and {id, record}
""")

CREATE_SESSION = Script(
    COMMON,
    r"""
local channel, id, sealed, seen, ttl, max_ttl = unpack(ARGV, 1, 6)
local limit, now = tonumber(ARGV[7]), now_ms()
local latest_end = now + max_ttl
call('SET', P .. 's:' .. id, struct.pack(HEADER, 1, tonumber(seen), latest_end) .. '\n' .. sealed, 'PX', ttl)

local function prune(index, ids)
  local live = {}
  for _, other in ipairs(ids) do
    if call('EXISTS', P .. 's:' .. other) == 0 then call('ZREM', index, other)
    elseif other ~= id then live[#live + 1] = other end
  end
  return live
end
local indexes = {P .. 'all'}
for i = 8, #ARGV do indexes[#indexes + 1] = P .. 'l:' .. ARGV[i] end
for _, index in ipairs(indexes) do
  -- Four random looks for each id added keep the dead near a quarter, wherever they lie.
  prune(index, call('ZRANDMEMBER', index, 4))
  -- Scores never repeat and never fall, so that a listing can resume from one.
  local newest = tonumber(call('ZRANGE', index, -1, -1, 'WITHSCORES')[2]) or 0
  call('ZADD', index, whole(math.max(now * 1000, newest + 1)), id)
  keep_until(index, latest_end)
end

local evicted = {}
if indexes[2] and call('ZCARD', indexes[2]) > limit then
  local others = prune(indexes[2], call('ZRANGE', indexes[2], 0, -1))
  for i = 1, #others + 1 - limit do
    evicted[i] = others[i]
    call('ZREM', indexes[2], others[i])
  end
  if #evicted > 0 then end_sessions(channel, evicted) end
end
return evicted
""",
)

ADD_COOKIE = Script(
    COMMON,
    f"local MOST = {COOKIES_PER_SESSION}",
    r"""
local id, cookie, ttl = unpack(ARGV)
local record = call('GET', P .. 's:' .. id)
if not record then return 0 end
local _, _, latest_end = struct.unpack(HEADER, record)
call('SET', P .. 'c:' .. cookie, id, 'PXAT', whole(math.min(now_ms() + ttl, latest_end)))
local cookies = {}
for _, other in ipairs(cookies_of(id, record)) do
  if other ~= cookie then cookies[#cookies + 1] = other end
end
cookies[#cookies + 1] = cookie
if #cookies > MOST then call('DEL', P .. 'c:' .. table.remove(cookies, 1)) end
record = string.sub(record, 1, 20) .. table.concat(cookies, ' ') .. string.sub(record, newline(record), -1)
call('SET', P .. 's:' .. id, record, 'XX', 'KEEPTTL')
return 1
""",
)

FIND_SESSIONS = Script("""
local index, after, count = unpack(ARGV)
local page = redis.call('ZRANGE', KEYS[1] .. index, after, '+inf', 'BYSCORE', 'LIMIT', 0, count, 'WITHSCORES')
local live = {}
for i = 1, #page, 2 do
  if redis.call('EXISTS', KEYS[1] .. 's:' .. page[i]) == 1 then live[#live + 1] = page[i] end
end
return {live, #page == 2 * count and '(' .. page[#page]}
""")

# A full Redis must still take a rotated refresh token: the old one is already spent.
REPLACE_SESSION = Script(
    ON_ANY_PRIMARY,
    COMMON,
    """
local key, sealed, expected = P .. 's:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local record = call('GET', key)
if not record or struct.unpack('>I4', record) ~= expected then return 0 end
record = struct.pack('>I4', expected + 1) .. string.sub(record, 5, newline(record)) .. sealed
call('SET', key, record, 'XX', 'KEEPTTL')
return 1
""",
)

RECORD_ACTIVITY = Script(
    ON_ANY_PRIMARY,
    COMMON,
    """
local now = now_ms()
for i = 1, #ARGV, 3 do
  local key, seen, ttl = P .. 's:' .. ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2]
  local header = call('GETRANGE', key, 0, 19)
  if header ~= '' then
    local _, last_seen, latest_end = struct.unpack(HEADER, header)
    if seen > last_seen then call('SETRANGE', key, 4, struct.pack('>d', seen)) end
    keep_until(key, math.min(now + ttl, latest_end))
  end
end
""",
)

# WAIT covers earlier writes only after a write on its own connection, so this sets a key and deletes it.
_EMPTY_WRITE = """
redis.call('SET', KEYS[1] .. 'lock:', '')
redis.call('DEL', KEYS[1] .. 'lock:')
"""

EMPTY_WRITE = Script(ON_ANY_PRIMARY, _EMPTY_WRITE)

# There may be nothing left to end, and PUBLISH is no write in a cluster.
END_SESSIONS = Script(ON_ANY_PRIMARY, COMMON, _EMPTY_WRITE, "return end_sessions(ARGV[1], {unpack(ARGV, 2)})")

HEARTBEAT = ON_ANY_PRIMARY + "return redis.call('PUBLISH', ARGV[1], ARGV[2])"

# A session cannot be refreshed without its lock, so a full Redis takes that too.
LOCK = Script(
    ON_ANY_PRIMARY,
    """
local name, holder, ttl, linger, take_over = unpack(ARGV)
local lock, last = KEYS[1] .. 'lock:' .. name, KEYS[1] .. 'held:' .. name
local other = redis.call('GET', lock) or take_over == '0' and redis.call('GET', last)
if other and other ~= holder then return 0 end
redis.call('SET', lock, holder, 'PX', ttl)
if linger ~= '0' then redis.call('SET', last, holder, 'PX', linger) end
return 1
""",
)

UNLOCK = Script("""
for _, key in ipairs({KEYS[1] .. 'lock:' .. ARGV[1], KEYS[1] .. 'held:' .. ARGV[1]}) do
  if redis.call('GET', key) == ARGV[2] then redis.call('DEL', key) end
end
""")

# The arguments from `first` on are triples: a key, the expected record ('' for none), and the new one.
_SWAP = """
local function swap(first)
  for i = first, #ARGV, 3 do
    if (call('HGET', P .. 'subjects', ARGV[i]) or '') ~= ARGV[i + 1] then return false end
  end
  for i = first, #ARGV, 3 do call('HSET', P .. 'subjects', ARGV[i], ARGV[i + 2]) end
  return true
end
"""

SWAP_SUBJECTS = Script(COMMON, _SWAP, "return swap(1) and 1 or 0")

HOLDINGS = Script("""
local P, call, user_keys, found = KEYS[1], redis.call, tonumber(ARGV[1]), {}
for i = 2, #ARGV do
  found[i - 1] = call('HGET', P .. (i - 1 <= user_keys and 'users' or 'subjects'), ARGV[i])
end
return {found, call('HLEN', P .. 'users'), tonumber(call('GET', P .. 'indexed') or 0)}
""")

TIME = Script("return redis.call('TIME')")

CLAIM_USER = Script(
    COMMON,
    _SWAP,
    """
local user, record, limit = unpack(ARGV, 1, 3)
local earlier = call('HGET', P .. 'users', user)
if earlier or call('HLEN', P .. 'users') >= tonumber(limit) or not swap(4) then return {earlier, 0} end
if #ARGV > 3 then call('SET', P .. 'indexed', whole((call('GET', P .. 'indexed') or 0) + 1)) end
call('HSET', P .. 'users', user, record)
if call('EXISTS', P .. 'names') == 1 then call('ZADD', P .. 'names', 0, user) end
return {record, 1}
""",
)

PUT = Script(
    COMMON,
    """
local kind, key, value, ttl, cap = unpack(ARGV)
local values, index, now = P .. 'v:' .. kind .. ':', P .. 'x:' .. kind, now_ms()
local new = 1 - call('EXISTS', values .. key)
call('SET', values .. key, value, 'PXAT', whole(now + ttl))
call('ZADD', index, whole(now + ttl), key)
keep_until(index, now + ttl)
local surplus = math.max(call('ZCARD', index) - cap, call('ZCOUNT', index, '-inf', '(' .. whole(now)))
if surplus > 0 then
  local dropped = call('ZPOPMIN', index, math.min(surplus, 500))
  for i = 1, #dropped, 2 do call('DEL', values .. dropped[i]) end
end
return new
""",
)

TAKE = Script("""
redis.call('ZREM', KEYS[1] .. 'x:' .. ARGV[1], ARGV[2])
return redis.call('GETDEL', KEYS[1] .. 'v:' .. ARGV[1] .. ':' .. ARGV[2])
""")
