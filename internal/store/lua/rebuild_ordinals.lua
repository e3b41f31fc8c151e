-- One step of rebuilding a lane's ordinals from its names. Any process can take the next.
-- KEYS: 1 lane state, 2 names, 3 ordinals, 4 the ordinals being erased.
-- Returns {1 if it is done, how many names it put back}.
local BLOCKS_PER_STEP = 25
if not lacksOrdinals(KEYS[1], KEYS[3]) then return {1, 0} end
local state = call('HMGET', KEYS[1], 'ordinals', 'rebuilding')
local blocks, first = math.ceil(state[1] / BLOCK_NAMES), tonumber(state[2] or 0)
local after, restored = math.min(blocks, first + BLOCKS_PER_STEP), 0
call('HSET', KEYS[1], 'rebuilding', string.format('%d', first))
for block = first, after - 1 do
  local ordinal = block * BLOCK_NAMES
  for line in string.gmatch(call('HGET', KEYS[2], string.format('%d', block)) or '', '([^\n]*)\n') do
    local name, digits = string.match(line, '^[^\t]*'), string.format('%d', ordinal)
    if name ~= '' and call('SISMEMBER', KEYS[4], digits) == 0 then
      restored = restored + call('HSET', KEYS[3], name, digits)
    end
    ordinal = ordinal + 1
  end
end
if after < blocks then
  call('HSET', KEYS[1], 'rebuilding', string.format('%d', after))
  return {0, restored}
end
call('HDEL', KEYS[1], 'rebuilding')
noteIfEmptied(KEYS[1], KEYS[3])
return {1, restored}
