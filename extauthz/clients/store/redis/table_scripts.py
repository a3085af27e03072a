"""The Lua behind the tables. docs/storage.md describes the keys.

A row's value starts with the time at which it ends, as a double of milliseconds. So a reader can pass over
a row that has ended, and writers remove such rows a few at a time.
"""

from extauthz.clients.store.redis.scripts import COMMON, ON_ANY_PRIMARY, Script
from extauthz.people.store import STANDING_CHANGED

NEVER_MS = 2**52

_TABLE = (
    COMMON
    + f"local NEVER = {NEVER_MS}"
    + """
local rows, order, ends, now = P .. 't:' .. ARGV[1], P .. 'o:' .. ARGV[1], P .. 'e:' .. ARGV[1], now_ms()
local function read(key)
  local row = call('HGET', rows, key)
  local deadline = row and struct.unpack('>d', row)
  if row and deadline > now then return string.sub(row, 9), deadline end
  return false, nil, row
end
local function tag_of(text, from) return string.match(text or '', '^#[^#]*#', from) or '' end
"""
)

# After the table's name, cap and kind, each write takes six arguments.
_WRITE = """
local cap, evicts, decides, results = tonumber(ARGV[2]), ARGV[3] == '1', ARGV[4] ~= '', {}
local latest = 0
local function drop(key)
  call('ZREM', order, tag_of(call('HGET', rows, key), 9) .. key)
  call('HDEL', rows, key)
  call('ZREM', ends, key)
end
for _, key in ipairs(call('ZRANGE', ends, '-inf', whole(now), 'BYSCORE', 'LIMIT', 0, 200)) do drop(key) end

local function write(key, value, ttl, compares, expected, counts)
  local held, deadline, has_ended = read(key)
  if has_ended then drop(key) end
  if (compares == '1' and (held or '') ~= expected) or (not held and value == '') then return 0 end
  if value == '' then
    drop(key)
    return 1
  end
  if not held and call('HLEN', rows) >= cap then
    if not evicts then return 2 end
    drop(call('ZRANGE', ends, 0, 0)[1])
  end
  deadline = ttl == '' and (deadline or NEVER) or math.min(now + ttl, NEVER)
  call('HSET', rows, key, struct.pack('>d', deadline) .. value)
  call('ZADD', order, 0, tag_of(value) .. key)
  if held and tag_of(held) ~= tag_of(value) then call('ZREM', order, tag_of(held) .. key) end
  call('ZADD', ends, whole(deadline), key)
  latest = math.max(latest, deadline)
  for name in string.gmatch(counts, '[^,]+') do
    call('HSET', P .. 'counters', name, whole((call('HGET', P .. 'counters', name) or 0) + 1))
  end
  return 1
end
for i = 6, #ARGV, 6 do results[#results + 1] = write(unpack(ARGV, i, i + 5)) end
-- The three keys begin and end together.
if not decides and latest > 0 and call('PEXPIRETIME', rows) < latest then
  for _, each in ipairs({rows, order, ends}) do call('PEXPIREAT', each, whole(latest)) end
end
"""

# The first line makes a full Redis refuse the whole script, although its first write may be a deletion.
WRITE_ROWS = Script("#!lua\n", _TABLE, _WRITE, "return results")

# An admin must be able to block somebody while Redis is full. The tables' caps bound what that adds.
WRITE_DECIDING_ROWS = Script(
    ON_ANY_PRIMARY,
    _TABLE,
    _WRITE,
    f"""
call('SET', P .. 'standing', ARGV[5])
call('PUBLISH', ARGV[4], string.match(P, '{{(.*)}}') .. ' {STANDING_CHANGED}')
return results
""",
)

READ_ROWS = Script(
    _TABLE,
    """
local found = {}
for i = 2, #ARGV do found[i - 1] = (read(ARGV[i])) end
return found
""",
)

PAGE_ROWS = Script(
    _TABLE,
    """
local from, limit, found = ARGV[2], ARGV[3], {}
local places = ARGV[4] == '1' and call('ZRANGE', order, from, '-', 'BYLEX', 'REV', 'LIMIT', 0, limit)
  or call('ZRANGE', order, from, '+', 'BYLEX', 'LIMIT', 0, limit)
for i, place in ipairs(places) do
  local key = string.sub(place, #tag_of(place) + 1)
  found[i] = {place, key, (read(key))}
end
return found
""",
)

# Only a listing needs the user ids in order, so that index lives for an hour after the last one.
_NAMES = COMMON + "local names, an_hour_on = P .. 'names', whole(now_ms() + 3600000)"

# Redis may be refusing writes. The index then serves until it is about to end, which it must not in mid-page.
COUNT_NAMES = Script(
    _NAMES,
    """
redis.pcall('PEXPIREAT', names, an_hour_on)
local lasts = call('PEXPIRETIME', names) > now_ms() + 60000
return {call('HLEN', P .. 'users'), lasts and call('ZCARD', names) or 0}
""",
)

# An admin must be able to list the users while Redis is full.
INDEX_NAMES = Script(
    ON_ANY_PRIMARY,
    _NAMES,
    """
local page = call('HSCAN', P .. 'users', ARGV[1], 'COUNT', 500)
for i = 1, #page[2], 2 do call('ZADD', names, 0, page[2][i]) end
call('PEXPIREAT', names, an_hour_on)
return page[1]
""",
)

# It looks at a bounded number of names, and returns the last of them if there may be more.
PAGE_USERS = Script("""
local from, containing, wanted, count = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local names, found = redis.call('ZRANGE', KEYS[1] .. 'names', from, '+', 'BYLEX', 'LIMIT', 0, count), {}
for _, name in ipairs(names) do
  if #found < wanted and string.find(name, containing, 1, true) then
    local record = redis.call('HGET', KEYS[1] .. 'users', name)
    if record then found[#found + 1] = {name, record} else redis.call('ZREM', KEYS[1] .. 'names', name) end
  end
end
return {found, #names == count and names[count]}
""")

RELEASE_USERS = Script("""
redis.call('ZREM', KEYS[1] .. 'names', unpack(ARGV))
return redis.call('HDEL', KEYS[1] .. 'users', unpack(ARGV))
""")
