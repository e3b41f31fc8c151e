-- One step of the search for events that the list has lost. A cursor of '' gives the search up.
-- Returns {the next cursor, or '0' at the end}.
local metaKey, eventsKey = takeKeys(2)
local cursor, keyPrefix, escapedKeyPrefix = takeArgs(3)

local nextCursor, keys = '0', {}
if cursor ~= '' then
  nextCursor, keys = unpack(redis.call('SCAN', cursor, 'MATCH', escapedKeyPrefix .. '*', 'COUNT', 1000))
end
for _, key in ipairs(keys) do
  local event = string.sub(key, #keyPrefix + 1)
  if event ~= DEFAULT_EVENT then call('SADD', eventsKey, event) end
end
if nextCursor == '0' then
  call('HDEL', metaKey, 'damaged:events')
  openRegistry(metaKey, eventsKey).noteListUse()
end
return {nextCursor}
