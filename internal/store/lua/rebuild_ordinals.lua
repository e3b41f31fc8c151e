-- One step of rebuilding a lane's ordinals from its names. Any process can take the next.
-- Returns {1 if it is done, how many names it put back}.
local stateKey, namesKey, ordinalsKey, erasingKey = takeKeys(4)

local BLOCKS_PER_STEP = 25
if not lacksOrdinals(stateKey, ordinalsKey) then return {1, 0} end
local handedOut, nextBlock = unpack(call('HMGET', stateKey, 'ordinals', 'rebuilding'))
local blockCount = math.ceil(handedOut / BLOCK_NAMES)
local first = tonumber(nextBlock or 0)
local after = math.min(blockCount, first + BLOCKS_PER_STEP)
call('HSET', stateKey, 'rebuilding', digits(first))

local restored = 0
for block = first, after - 1 do
  local ordinal = block * BLOCK_NAMES
  for line in string.gmatch(call('HGET', namesKey, digits(block)) or '', '([^\n]*)\n') do
    local name = string.match(line, '^[^\t]*')
    local ordinalText = string.format('%d', ordinal)
    if name ~= '' and call('SISMEMBER', erasingKey, ordinalText) == 0 then
      restored = restored + call('HSET', ordinalsKey, name, ordinalText)
    end
    ordinal = ordinal + 1
  end
end
if after < blockCount then
  call('HSET', stateKey, 'rebuilding', digits(after))
  return {0, restored}
end
call('HDEL', stateKey, 'rebuilding')
noteIfEmptied(stateKey, ordinalsKey)
return {1, restored}
