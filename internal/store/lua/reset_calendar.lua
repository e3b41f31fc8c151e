-- Replaces the zone and the retention, unless the namespace has been written to or revised.
-- A writer registers a page here before it writes it, under the erase stamp that it knows. So
-- either its entry stops this script, or the new stamp makes it read the new zone first.
-- KEYS: 1 meta, 2 events, 3 the default event's registry key.
-- ARGV: 1 the meta's epoch, 2 its revision, then fields and values.
-- Returns {the meta}, as survey.lua does.
local function mayReset()
  local meta = call('HMGET', KEYS[1], 'epoch', 'keep_revision')
  if meta[1] ~= ARGV[1] or (meta[2] or '0') ~= ARGV[2] then return false end
  local fields = call('HGETALL', KEYS[1])
  for i = 1, #fields, 2 do
    if string.find(fields[i], '^lane:') and fields[i + 1] ~= '' then return false end
  end
  return call('SCARD', KEYS[2]) + call('HLEN', KEYS[3]) == 0
end

if mayReset() then
  call('HSET', KEYS[1], unpack(ARGV, 3))
  advanceEraseVersion(KEYS[1])
end
return {table.concat(call('HGETALL', KEYS[1]), '\0')}
