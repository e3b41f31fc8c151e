-- The steps of looking after a lane whose keys go without TTLs. See expiry.lua.
-- KEYS: 1 lane state, 2 the expiry list, then the step's own.
-- ARGV: 1 the step, then its own.
local MOST_DUE = 200
if call('HEXISTS', KEYS[1], 'no_ttl') == 0 then call('HSET', KEYS[1], 'no_ttl', '1') end
local steps, expiry = {}, openExpiry(KEYS[2])

-- Returns {some members that are due}.
function steps.due()
  return {call('ZRANGEBYSCORE', KEYS[2], '-inf', redis.call('TIME')[1], 'LIMIT', 0, MOST_DUE)}
end

-- Deletes the keys of those members that are still due. A key that has a TTL goes
-- by that: a process that knows no expiry list has renewed it since.
-- KEYS: the members' keys.
-- ARGV: the members.
function steps.delete()
  local isDue = {}
  for _, member in ipairs(steps.due()[1]) do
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

-- Moves the TTLs of some keys to the list.
function steps.persist()
  for i = 3, #KEYS do
    local ttl = call('TTL', KEYS[i])
    if ttl > 0 and expiry.list(KEYS[i], ttl, 'GT') then call('PERSIST', KEYS[i]) end
  end
  return {}
end

return steps[ARGV[1]]()
