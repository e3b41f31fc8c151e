-- Helpers for the scripts that use a lane's ordinals.

-- Reports whether the hash of ordinals has been lost, and must be rebuilt from the names before anybody uses it.
local function lacksOrdinals(stateKey, ordinalsKey)
  local handedOut, emptiedAt, isRebuilding = unpack(call('HMGET', stateKey, 'ordinals', 'emptied', 'rebuilding'))
  return isRebuilding or (handedOut and handedOut ~= emptiedAt and call('HLEN', ordinalsKey) == 0)
end

-- Records that the hash is rightly empty, if its last name has been removed, so that it does not look lost.
local function noteIfEmptied(stateKey, ordinalsKey)
  local handedOut = call('HGET', stateKey, 'ordinals')
  if handedOut and call('HLEN', ordinalsKey) == 0 then call('HSET', stateKey, 'emptied', handedOut) end
end
