-- Tells the state of a lane's dictionary, finds the ordinals of names, and reads as many blocks of names
-- as are sure to fit the bytes. It creates no name.
-- Returns {ordinals handed out, the last allocation's tag, ordinals (-1 for an unknown name), the erase version, the token
-- of the last reclaim, names held, the ordinals being erased, 1 if a reclaim has marked any,
-- 1 if the dictionary has the cache's version, the blocks ('' for a missing one)}.
local stateKey, namesKey, ordinalsKey, erasingKey, reclaimingKey = takeKeys(5)
local requiredVersions, cachedVersion, needsOrdinals, mostBytes, mostBlockBytes, blockCount = takeArgs(6)
local blockNumbers = takeArgList(blockCount)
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

local function readBlocks()
  local blocks, room = {}, tonumber(mostBytes)
  while #blocks < #blockNumbers and room >= tonumber(mostBlockBytes) do
    local first = #blocks + 1
    local last = math.min(#blockNumbers, #blocks + math.floor(room / mostBlockBytes))
    local found = call('HMGET', namesKey, unpack(blockNumbers, first, last))
    for i = first, last do
      blocks[i] = found[i - first + 1] or ''
      room = room - #blocks[i]
    end
  end
  return blocks
end

if not hasVersions(namesKey, requiredVersions) then return redis.error_reply(STALE) end
local hasCachedVersion = cachedVersion == requiredVersions or hasVersions(namesKey, cachedVersion)
local handedOut, tag, eraseVersion, reclaimer, reclaimed =
  unpack(call('HMGET', stateKey, 'ordinals', 'tag', 'erased', 'reclaimer', 'reclaimed'))
local held = call('HLEN', ordinalsKey)
if needsOrdinals == '1' and lacksOrdinals(stateKey, ordinalsKey) then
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
local isReclaiming = reclaimer and call('SCARD', reclaimingKey) > 0
return {
  tonumber(handedOut or 0), tag or '', ordinals, eraseVersion or '', reclaimed or '',
  held, erasing, isReclaiming and 1 or 0, hasCachedVersion and 1 or 0, readBlocks(),
}
