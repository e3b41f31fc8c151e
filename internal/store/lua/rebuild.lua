-- Puts pages that a search has found back into an event's registry, and removes the fields that do not parse.
-- The token is '' unless these are the last pages.
local metaKey, eventsKey, pagesKey = takeKeys(3)
local event, token, badFieldCount = takeArgs(3)
local badFields = takeArgList(badFieldCount)

local registry = openRegistry(metaKey, eventsKey)
for _, field in ipairs(badFields) do
  call('HDEL', pagesKey, field)
end
while argsLeft() > 0 do
  local page, firstDay, lastDay = takeArgs(3)
  registry.widen(pagesKey, event, page, firstDay, lastDay)
end
if token == '' then
  call('HSET', metaKey, 'damaged:pages:' .. event, 'surely')
else
  registry.noteUse(pagesKey, event)
  call('HDEL', metaKey, 'damaged:pages:' .. event)
  call('HSET', metaKey, 'rebuilt', unique(token))
end
return {}
