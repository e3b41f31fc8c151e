-- Records in the meta what the servers say of evictions, and whether history should go without TTLs.
-- Returns {the meta}, with the changes even if the user may not write them.
local metaKey = takeKeys(1)
local now, evictedKeys, policy = takeArgs(3) -- the policy is 'volatile', 'allkeys' or ''
local countsAtFirst = takeArgs(1) == '1' -- whether a first count is more than a baseline
local serversIdentity = takeArgs(1)
local isNearlyFull = takeArgs(1) == '1'
local hasRemovedTTLs = takeArgs(1) == '1' -- whether the caller has just removed all TTLs

local fields = call('HGETALL', metaKey)
local meta, isUsed = {}, false
for i = 1, #fields, 2 do
  meta[fields[i]] = fields[i + 1]
  isUsed = isUsed or string.sub(fields[i], 1, 5) == 'lane:' or fields[i] == 'lost_at'
end
if not meta.format then return {''} end

local function set(field, value)
  if meta[field] == value then return end
  meta[field] = value
  try('HSET', metaKey, field, value)
  table.insert(fields, field)
  table.insert(fields, value)
end

local function advance(field)
  if tonumber(now) > tonumber(meta[field] or 0) then set(field, now) end
end

-- The count starts again at a restart or a failover, which hides the last evictions of a server that was full.
local hasEvicted = evictedKeys ~= '0' and meta.evictions ~= evictedKeys and (meta.evictions or countsAtFirst)
local wasReplaced = (meta.full_servers or '') ~= '' and meta.full_servers ~= serversIdentity
if isUsed and (hasEvicted or wasReplaced) then
  advance('evicted_at')
  if policy == 'allkeys' then advance('days_evicted_at') end
end
set('evictions', evictedKeys)
if isNearlyFull or meta.full_servers then set('full_servers', isNearlyFull and serversIdentity or '') end

if policy == 'volatile' or hasRemovedTTLs then set('no_ttl', '1') end
local mayHaveTTLs = tonumber(meta.no_ttl_at or 0) == 0
if hasRemovedTTLs or (meta.no_ttl and mayHaveTTLs and not isUsed) then
  -- Until now, any eviction may have taken a day.
  if mayHaveTTLs then set('days_evicted_at', meta.evicted_at or '0') end
  set('no_ttl_at', nowInSeconds())
end
return {table.concat(fields, '\0')}
