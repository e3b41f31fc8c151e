-- Widens the days for which events have pages.
-- KEYS: 1-3 for admit, 4 events, then the registry key of each event.
-- ARGV: 1-6 for admit, 7 the most named events, 8 the default event, then for
--       each event: name count (page first-day last-day)...
-- Returns {admitted, the names of events for which there is no room}.
local admitted = admit()
if not admitted then return redis.error_reply(STALE) end

local function enlist(event)
  if event == ARGV[8] or redis.call('SISMEMBER', KEYS[4], event) == 1 then return true end
  if redis.call('SCARD', KEYS[4]) >= tonumber(ARGV[7]) then return false end
  redis.call('SADD', KEYS[4], event)
  return true
end

local refused, arg = {}, 9
for i = 5, #KEYS do
  local event, after = ARGV[arg], arg + 2 + 3 * ARGV[arg + 1]
  if enlist(event) then
    for at = arg + 2, after - 1, 3 do
      local first, last = ARGV[at + 1], ARGV[at + 2]
      local known = redis.call('HGET', KEYS[i], ARGV[at])
      if known then
        local knownFirst, knownLast = string.match(known, '(%d+) (%d+)')
        if tonumber(knownFirst) < tonumber(first) then first = knownFirst end
        if tonumber(knownLast) > tonumber(last) then last = knownLast end
      end
      if known ~= first .. ' ' .. last then
        redis.call('HSET', KEYS[i], ARGV[at], first .. ' ' .. last)
      end
    end
  else
    refused[#refused + 1] = event
  end
  arg = after
end
return {admitted, refused}
