-- Widens the days for which events have pages.
-- Returns {receipt, epoch, the events for which there is no room, those whose key is spoilt,
-- the one that is being dropped}.
local writer = openWriter()
local eventsKey = takeKeys(1)
local mostEvents = tonumber((takeArgs(1)))

local receipt, epoch = writer.begin()
if not receipt then return redis.error_reply(STALE) end

local metaKey = writer.stateKey
local registry = openRegistry(metaKey, eventsKey)
local listSize = registry.auditList()

-- Puts the event on the list unless it is there. Returns false if there is no room.
local function enlist(event, storedPages)
  if registry.audit(event, storedPages) then return true end
  if listSize >= mostEvents then return false end
  listSize = listSize + call('SADD', eventsKey, event)
  call('HDEL', metaKey, 'unused:events')
  -- It may be one that the list has lost, together with its key.
  if call('HGET', metaKey, 'damaged:events') == 'surely' then registry.noteDamage('pages:' .. event, 'surely') end
  return true
end

local dropping = string.match(call('HGET', metaKey, 'dropping') or '', ' (.*)') or ''
local refused, spoilt = {}, {}
while keysLeft() > 0 do
  local pagesKey = takeKeys(1)
  local event, pageCount = takeArgs(2)
  local entries = takeArgList(3 * pageCount)

  local storedPages = try('HLEN', pagesKey)
  if failed(storedPages) and string.find(storedPages.err, 'WRONGTYPE', 1, true) then
    spoilt[#spoilt + 1] = event
  elseif event == dropping then -- its marks wait
  elseif enlist(event, call('HLEN', pagesKey)) then
    for i = 1, #entries, 3 do
      local page, firstDay, lastDay = unpack(entries, i, i + 2)
      registry.widen(pagesKey, event, page, firstDay, lastDay)
    end
    call('HDEL', metaKey, 'unused:pages:' .. event)
  else
    refused[#refused + 1] = event
  end
end
return {receipt, epoch, refused, spoilt, dropping}
