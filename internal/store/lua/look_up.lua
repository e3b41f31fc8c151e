-- Finds the ordinals of names, and creates none.
-- Returns {ordinals handed out, the last allocation's tag, ordinals (-1 for an unknown name), a text that changes
-- with each erase or reclaim, names held, the ordinals being erased, 1 if a reclaim has marked any}.
local stateKey, namesKey, ordinalsKey, erasingKey, reclaimingKey = takeKeys(5)
local dictionaryVersions = takeArgs(1)
local names = takeArgList(argsLeft())

-- Reports whether a small dictionary has no name left, as when 9ae9297 has erased the last without noting that.
local function hasNoNames(handedOut)
  local MOST_BLOCKS = 500
  local blocks = math.ceil(handedOut / BLOCK_NAMES)
  if blocks > MOST_BLOCKS then return false end
  for block = 0, blocks - 1 do
    if string.find('\n' .. (call('HGET', namesKey, digits(block)) or '?'), '\n[^\t\n]') then return false end
  end
  return true
end

if not hasVersions(namesKey, dictionaryVersions) then return redis.error_reply(STALE) end
local handedOut, tag, eraseVersion, reclaimer, reclaimed =
  unpack(call('HMGET', stateKey, 'ordinals', 'tag', 'erased', 'reclaimer', 'reclaimed'))
if lacksOrdinals(stateKey, ordinalsKey) then
  if not hasNoNames(handedOut) then return redis.error_reply('NOORDINALS they must be rebuilt first') end
  try('HSET', stateKey, 'emptied', handedOut) -- a user who may not write finds that out each time
  try('HDEL', stateKey, 'rebuilding')
end

local ordinals = {}
if #names > 0 then ordinals = call('HMGET', ordinalsKey, unpack(names)) end
for i = 1, #names do
  ordinals[i] = tonumber(ordinals[i] or -1)
end
local erasing = call('SMEMBERS', erasingKey)
for i = 1, #erasing do
  erasing[i] = tonumber(erasing[i])
end
local held = call('HLEN', ordinalsKey)
local isReclaiming = reclaimer and call('SCARD', reclaimingKey) > 0
return {
  tonumber(handedOut or 0), tag or '', ordinals, (eraseVersion or '') .. (reclaimed or ''),
  held, erasing, isReclaiming and 1 or 0,
}
