-- The steps of looking after a lane whose keys go without TTLs. See expiry.lua.
local stateKey, expiryKey = takeKeys(2)
local stepName = takeArgs(1)

local MOST_DUE = 200
if call('HEXISTS', stateKey, 'no_ttl') == 0 then call('HSET', stateKey, 'no_ttl', '1') end
local expiry = openExpiry(stateKey, expiryKey)
local steps = {}

local function due()
  return call('ZRANGEBYSCORE', expiryKey, '-inf', nowInSeconds(), 'LIMIT', 0, MOST_DUE)
end

-- Returns {some members that are due, 1 if a process of release 9ae9297 has given keys TTLs}.
function steps.due()
  local journalKey, logKey = takeKeys(2)
  local hasTTLs = call('HEXISTS', stateKey, 'ttl_seen') == 1 or call('TTL', journalKey) >= 0 or call('TTL', logKey) >= 0
  return {due(), hasTTLs and 1 or 0}
end

-- Deletes the keys of those members that are still due. A key that has a TTL goes
-- by that, since a process of release 9ae9297 has then written it later.
function steps.delete()
  local keys = takeKeyList(keysLeft())
  local members = takeArgList(argsLeft())

  local isDue = {}
  for _, member in ipairs(due()) do
    isDue[member] = true
  end
  for _, key in ipairs(keys) do
    if isDue[expiryMember(key)] and call('TTL', key) == -1 then call('DEL', key) end
  end
  for _, member in ipairs(members) do
    if isDue[member] then call('ZREM', expiryKey, member) end
  end
  return {}
end

-- Moves the TTLs of some keys to the list. Returns {how many}.
function steps.persist()
  local keepRevision = takeArgs(1)
  if tonumber(call('HGET', stateKey, 'keep_revision') or 0) > tonumber(keepRevision) then
    return redis.error_reply(STALE)
  end
  local moved = 0
  while keysLeft() > 0 do
    local key = takeKeys(1)
    local secondsUntilDue = takeArgs(1)
    if call('TTL', key) >= 0 and expiry.list(key, secondsUntilDue) then moved = moved + call('PERSIST', key) end
  end
  return {moved}
end

-- Forgets that TTLs were seen. It runs before the first persist step.
function steps.forgetSeen()
  call('HDEL', stateKey, 'ttl_seen')
  return {}
end

return steps[stepName]()
