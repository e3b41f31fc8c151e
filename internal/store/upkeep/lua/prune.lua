-- Removes registry entries whose last page has expired.
-- KEYS: 1 meta, 2 events, then the registry key of each event.
-- ARGV: 1 the oldest day that may still have pages, 2 the revision of the retention
--       that says so, then the events' names.
if (call('HGET', KEYS[1], 'keep_revision') or '0') ~= ARGV[2] then return {} end

local function prune(key, event)
  local pages = try('HGETALL', key)
  if failed(pages) then return end -- for the flushes and queries that need it to report
  audit(KEYS[2], event, #pages)
  for at = 1, #pages, 2 do
    local _, last = parseDays(pages[at + 1])
    if last and tonumber(last) < tonumber(ARGV[1]) then call('HDEL', key, pages[at]) end
  end
  if #pages > 0 then noteUse(KEYS[2], key, event) end
end

for i = 3, #KEYS do
  prune(KEYS[i], ARGV[i])
end
return {}
