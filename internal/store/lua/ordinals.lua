-- Helpers for the scripts that use a lane's ordinals. KEYS[1] is the lane's state.

-- Reports whether a small dictionary has no name left, as when 9ae9297 has erased the last without noting that.
local function hasNoNames(names, handedOut)
  local MOST_BLOCKS = 500
  local blocks = math.ceil(handedOut / BLOCK_NAMES)
  if blocks > MOST_BLOCKS then return false end
  for block = 0, blocks - 1 do
    if string.find('\n' .. (call('HGET', names, string.format('%d', block)) or '?'), '\n[^\t\n]') then return false end
  end
  return true
end

-- Reports whether the hash has been lost, and must be rebuilt from the names before anybody goes by it.
local function lacksOrdinals(ordinals)
  local state = call('HMGET', KEYS[1], 'ordinals', 'emptied', 'rebuilding')
  local handedOut, emptiedAt, isRebuilding = state[1], state[2], state[3]
  return isRebuilding or (handedOut and handedOut ~= emptiedAt and call('HLEN', ordinals) == 0)
end

-- Keeps a hash whose last name has been removed from passing for lost.
local function noteIfEmptied(ordinals)
  local handedOut = call('HGET', KEYS[1], 'ordinals')
  if handedOut and call('HLEN', ordinals) == 0 then call('HSET', KEYS[1], 'emptied', handedOut) end
end

