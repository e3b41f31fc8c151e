-- Reads the meta and parts of the registry.
-- KEYS: 1 meta, 2 events, then the registry key of each event.
-- ARGV: 1 is '1' to list the events, 2 unused, then the events' names.
-- Returns {meta, Redis's time in seconds, number of events, events, pages...}, the last for
-- as many events as fit. Each hash is one text, its fields and values parted by NUL,
-- which is far quicker to send than a list.
local registry = openRegistry(KEYS[1], KEYS[2])
local exists = call('HEXISTS', KEYS[1], 'format') == 1
local reply = {'', tonumber(redis.call('TIME')[1]), registry.auditList(), {}}
local room = 8000 -- fields, which take a few milliseconds and under 256 KiB
for i = 3, #KEYS do
  local pages = call('HGETALL', KEYS[i])
  if exists then registry.audit(ARGV[i], #pages) end
  reply[i + 2] = table.concat(pages, '\0')
  room = room - #pages / 2
  if room < 0 then break end
end
if ARGV[1] == '1' then reply[4] = call('SMEMBERS', KEYS[2]) end
local meta = call('HGETALL', KEYS[1])
for _, item in ipairs(registry.damage) do
  table.insert(meta, item)
end
reply[1] = table.concat(meta, '\0')
return reply
