-- Removes registry entries whose last page has expired, unless the retention has been revised since it was read.
local metaKey, eventsKey = takeKeys(2)
local oldestKeptDay, keepRevision = takeArgs(2)

if (call('HGET', metaKey, 'keep_revision') or '0') ~= keepRevision then return {} end
local registry = openRegistry(metaKey, eventsKey)

local function prune(pagesKey, event)
  local pages = try('HGETALL', pagesKey)
  if failed(pages) then return end -- a bad key is for the flushes and queries that need it to report
  registry.audit(event, #pages)
  for at = 1, #pages, 2 do
    local _, lastDay = parseDays(pages[at + 1])
    if lastDay and tonumber(lastDay) < tonumber(oldestKeptDay) then call('HDEL', pagesKey, pages[at]) end
  end
  if #pages > 0 then registry.noteUse(pagesKey, event) end
end

while keysLeft() > 0 do
  local pagesKey = takeKeys(1)
  local event = takeArgs(1)
  prune(pagesKey, event)
end
return {}
