-- Removes registry entries whose last page has expired.
-- KEYS: 1 events, then the registry key of each event.
-- ARGV: 1 the oldest day that may still have pages, then the events' names.
for i = 2, #KEYS do
  local pages = redis.call('HGETALL', KEYS[i])
  for at = 1, #pages, 2 do
    if tonumber(string.match(pages[at + 1], ' (%d+)')) < tonumber(ARGV[1]) then
      redis.call('HDEL', KEYS[i], pages[at])
    end
  end
  if redis.call('HLEN', KEYS[i]) == 0 then redis.call('SREM', KEYS[1], ARGV[i]) end
end
return {}
