-- Puts pages that were found by searching back into an event's registry.
-- KEYS: 1 meta, 2 events, 3 the event's registry key.
-- ARGV: 1 the event, 2 a token if these are the last pages, else '', 3 how many
--       fields to remove, those fields, then (page first-day last-day)...
local event, firstPage = ARGV[1], 4 + ARGV[3]
for at = 4, firstPage - 1 do
  call('HDEL', KEYS[3], ARGV[at])
end
for at = firstPage, #ARGV, 3 do
  widen(KEYS[3], event, ARGV[at], ARGV[at + 1], ARGV[at + 2])
end
if ARGV[2] == '' then
  call('HSET', KEYS[1], 'damaged:pages:' .. event, 'surely')
else
  noteUse(KEYS[2], KEYS[3], event)
  call('HDEL', KEYS[1], 'damaged:pages:' .. event)
  call('HSET', KEYS[1], 'rebuilt', unique(ARGV[2]))
end
return {}
