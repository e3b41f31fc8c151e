-- Widens the days for which events have pages.
-- KEYS: 1-4 for admit, 5 events, then the registry key of each event.
-- ARGV: 1-6 for admit, 7 the most named events, then for each event:
--       name count (page first-day last-day)...
-- Returns {admitted, the events for which there is no room, those whose key is spoilt,
-- the one that is being dropped}.
local admitted = admit()
if not admitted then return redis.error_reply(STALE) end
local listSize = auditList(KEYS[5])

local function enlist(event, pages)
  if audit(KEYS[5], event, pages) then return true end
  if listSize >= tonumber(ARGV[7]) then return false end
  listSize = listSize + call('SADD', KEYS[5], event)
  call('HDEL', KEYS[1], 'unused:events')
  -- It may be one that the list has lost, together with its key.
  if call('HGET', KEYS[1], 'damaged:events') == 'surely' then noteDamage('pages:' .. event, 'surely') end
  return true
end

local dropping = string.match(call('HGET', KEYS[1], 'dropping') or '', ' (.*)') or ''
local refused, spoilt, arg = {}, {}, 8
for i = 6, #KEYS do
  local event, after = ARGV[arg], arg + 2 + 3 * ARGV[arg + 1]
  local pages = try('HLEN', KEYS[i])
  if failed(pages) and string.find(pages.err, 'WRONGTYPE', 1, true) then
    spoilt[#spoilt + 1] = event
  elseif event == dropping then -- its marks wait
  elseif enlist(event, call('HLEN', KEYS[i])) then
    for at = arg + 2, after - 1, 3 do
      widen(KEYS[i], event, ARGV[at], ARGV[at + 1], ARGV[at + 2])
    end
    call('HDEL', KEYS[1], 'unused:pages:' .. event)
  else
    refused[#refused + 1] = event
  end
  arg = after
end
return {admitted, refused, spoilt, dropping}
