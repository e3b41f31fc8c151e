-- The steps of looking after a lane whose keys go without TTLs. See expiry.lua.
-- KEYS: 1 lane state, 2 the expiry list, then the step's own.
-- ARGV: 1 the step, then its own.
local MOST_DUE = 200
if call('HEXISTS', KEYS[1], 'no_ttl') == 0 then call('HSET', KEYS[1], 'no_ttl', '1') end
local steps, expiry = {}, openExpiry(KEYS[2])

local function due()
  return call('ZRANGEBYSCORE', KEYS[2], '-inf', redis.call('TIME')[1], 'LIMIT', 0, MOST_DUE)
end

-- Returns {some members that are due, 1 if a process that knows no expiry list has been at work}.
-- KEYS: 3 the journal, 4 the erase log.
function steps.due()
  local hasTTLs = call('HEXISTS', KEYS[1], 'ttl_seen') == 1 or call('TTL', KEYS[3]) >= 0 or call('TTL', KEYS[4]) >= 0
  return {due(), hasTTLs and 1 or 0}
end

-- Deletes the keys of those members that are still due. A key that has a TTL goes
-- by that: a process that knows no expiry list has renewed it since.
-- KEYS: the members' keys.
-- ARGV: the members.
function steps.delete()
  local isDue = {}
  for _, member in ipairs(due()) do
    isDue[member] = true
  end
  for i = 3, #KEYS do
    if isDue[expiryMember(KEYS[i])] and call('TTL', KEYS[i]) == -1 then call('DEL', KEYS[i]) end
  end
  for arg = 2, #ARGV do
    if isDue[ARGV[arg]] then call('ZREM', KEYS[2], ARGV[arg]) end
  end
  return {}
end

-- Moves the TTLs of some keys to the list. Returns {how many}.
-- ARGV: 2 the revision of the retention, then for each key the seconds until it is due.
function steps.persist()
  if tonumber(call('HGET', KEYS[1], 'keep_revision') or 0) > tonumber(ARGV[2]) then return redis.error_reply(STALE) end
  local moved = 0
  for i = 3, #KEYS do
    if call('TTL', KEYS[i]) >= 0 and expiry.list(KEYS[i], ARGV[i]) then moved = moved + call('PERSIST', KEYS[i]) end
  end
  return {moved}
end

-- Comes before the first of those steps.
function steps.forgetSeen()
  call('HDEL', KEYS[1], 'ttl_seen')
  return {}
end

return steps[ARGV[1]]()
