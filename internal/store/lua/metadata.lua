-- Reads the meta and parts of the registry.
-- Returns {meta, Redis's time in seconds, number of events, events, pages...}, the last for
-- as many events as fit. Each hash is one text, its fields and values parted by NUL,
-- which is far quicker to send than a list.
local function readMetadata()
  local metaKey, eventsKey = takeKeys(2)
  local listsEvents, eventCount = takeArgs(2)
  local pagesKeys, events = takeKeyList(tonumber(eventCount)), takeArgList(tonumber(eventCount))

  local registry = openRegistry(metaKey, eventsKey)
  local exists = call('HEXISTS', metaKey, 'format') == 1
  local reply = {'', tonumber(nowInSeconds()), registry.auditList(), {}} -- the meta and the events come last
  local room = 8000 -- fields, which take a few milliseconds and under 256 KiB
  for i, event in ipairs(events) do
    if room < 0 then break end
    local pages = call('HGETALL', pagesKeys[i])
    if exists then registry.audit(event, #pages) end
    reply[#reply + 1] = table.concat(pages, '\0')
    room = room - #pages / 2
  end
  if listsEvents == '1' then reply[4] = call('SMEMBERS', eventsKey) end

  local meta = call('HGETALL', metaKey)
  for _, text in ipairs(registry.damage) do
    table.insert(meta, text)
  end
  reply[1] = table.concat(meta, '\0')
  return reply
end
