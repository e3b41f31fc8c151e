-- One step of the search for events that the list has lost.
-- KEYS: 1 meta, 2 events.
-- ARGV: 1 the cursor, or '' to give the search up, 2 the start of every
--       registry key, 3 the same as a pattern.
-- Returns {the next cursor, or '0' at the end}.
local found = {'0', {}}
if ARGV[1] ~= '' then found = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[3] .. '*', 'COUNT', 1000) end
for _, key in ipairs(found[2]) do
  local event = string.sub(key, #ARGV[2] + 1)
  if event ~= DEFAULT_EVENT then call('SADD', KEYS[2], event) end
end
if found[1] == '0' then
  call('HDEL', KEYS[1], 'damaged:events')
  noteListUse(KEYS[2])
end
return {found[1]}
