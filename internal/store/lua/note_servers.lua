-- Records in the meta what the servers say of evictions, and whether history should go without TTLs.
-- KEYS: 1 meta.
-- ARGV: 1 now, 2 the count of evicted keys, 3 the policy: 'volatile', 'allkeys' or '', 4 is '1' if a first count
--       is no mere baseline, 5 the servers' identity, 6 is '1' if they are nearly full,
--       7 is '1' if the caller has just removed all TTLs.
-- Returns {the meta}, with the changes even if the user may not write them.
local NOW, COUNT, POLICY, IDENTITY = ARGV[1], ARGV[2], ARGV[3], ARGV[5]
local countsAtFirst, isNearlyFull, hasRemovedTTLs = ARGV[4] == '1', ARGV[6] == '1', ARGV[7] == '1'

local fields, meta, isUsed = call('HGETALL', KEYS[1]), {}, false
for i = 1, #fields, 2 do
  meta[fields[i]] = fields[i + 1]
  isUsed = isUsed or string.sub(fields[i], 1, 5) == 'lane:' or fields[i] == 'lost_at'
end
if not meta.format then return {''} end

local function set(field, value)
  if meta[field] == value then return end
  meta[field] = value
  try('HSET', KEYS[1], field, value)
  table.insert(fields, field)
  table.insert(fields, value)
end

local function advance(field)
  if tonumber(NOW) > tonumber(meta[field] or 0) then set(field, NOW) end
end

-- The count starts again at a restart or a failover, which hides the last evictions of a server that was full.
local hasEvicted = COUNT ~= '0' and meta.evictions ~= COUNT and (meta.evictions or countsAtFirst)
local wasReplaced = (meta.full_servers or '') ~= '' and meta.full_servers ~= IDENTITY
if isUsed and (hasEvicted or wasReplaced) then
  advance('evicted_at')
  if POLICY == 'allkeys' then advance('days_evicted_at') end
end
set('evictions', COUNT)
if isNearlyFull or meta.full_servers then set('full_servers', isNearlyFull and IDENTITY or '') end

if POLICY == 'volatile' or hasRemovedTTLs then set('no_ttl', '1') end
local mayHaveTTLs = tonumber(meta.no_ttl_at or 0) == 0
if hasRemovedTTLs or (meta.no_ttl and mayHaveTTLs and not isUsed) then
  -- Until now, any eviction may have taken a day.
  if mayHaveTTLs then set('days_evicted_at', meta.evicted_at or '0') end
  set('no_ttl_at', redis.call('TIME')[1])
end
return {table.concat(fields, '\0')}
