-- Applies some joins and leaves of one holder, creates it if need be, and may renew its lease. See step in apply.go.
-- Returns the outcome, the holder's version, size and count of calls, the state's erased field, and the
-- milliseconds until the first lease runs out, which is -1 if the script has not looked.
local holderName = takeArgs(1)
local state = openState(holderName)
local holderKey = takeKeys(1)
local leastVersion, version, lease, token, knownErased = takeArgs(5)
local maxHolders, maxPairs, maxAllPairs, laterJoins, laterLeaves = takeArgs(5)
local joins = takePairs()
local leaves = takePairs()
version, lease = tonumber(version), tonumber(lease)

local function reply(outcome, calls)
  local holder = state.holder or {version = 0, size = 0, calls = 0}
  local untilFirstEnd = state.clock and state.untilFirstEnd() or -1
  return {outcome, holder.version, holder.size, calls or holder.calls, state.erased, untilFirstEnd}
end

local function isPast(limit, amount)
  return limit ~= '0' and amount > tonumber(limit)
end

local holder = state.holder
if lease > 0 then
  state.tick()
  if holder and call('HLEN', holderKey) ~= holder.size then state.noteDamage() end
end
if state.isDamaged then return reply('damaged') end
if holder and holder.version == CLEARING then return reply('clearing') end
if (holder and holder.version or 0) < tonumber(leastVersion) or (not holder and lease == 0) then
  call('HSET', state.key, 'lost_at', digits(state.now))
  return reply('behind')
end

if holder then
  if version > 0 and version <= holder.version then return reply('repeated') end
  local at = token ~= '' and string.find(holder.tokens, token, 1, true)
  if at then return reply('repeated', holder.calls - (at - 1) / #token) end
elseif state.isFull then
  return reply('full')
elseif isPast(maxHolders, state.holders + 1) then
  return reply('too_many_holders')
else
  call('UNLINK', holderKey) -- a hash that has outlived the list of leases
end

local outcome = 'applied'
if joins.texts[1] and knownErased ~= '*' and knownErased ~= state.erased then
  outcome, joins = 'erased', NO_PAIRS
end
local newJoins = choosePairs(holderKey, joins, false)
leaves = choosePairs(holderKey, leaves, true)

if newJoins.texts[1] and state.isFull then
  outcome, joins, newJoins = 'full', NO_PAIRS, NO_PAIRS
elseif newJoins.texts[1] or laterJoins ~= '0' then
  -- A call is judged whole by its first script, which has to guess at the later ones: they add few of their joins if
  -- this one sends pairs again. A wrong guess lets one call pass a limit, and then no further pair may join.
  local growth = #newJoins.texts - #leaves.texts - tonumber(laterLeaves)
  if #newJoins.texts == #joins.texts then growth = growth + tonumber(laterJoins) end
  growth = math.max(growth, 0)
  if isPast(maxPairs, (holder and holder.size or 0) + growth) then return reply('holder_full') end
  if isPast(maxAllPairs, state.pairs + growth) then return reply('too_many_pairs') end
end

holder = holder or {version = 0, size = 0, calls = 0, tokens = ''}
state.holder = holder
holder.version = version > 0 and version or holder.version + 1
if token ~= '' and outcome == 'applied' then
  holder.calls = holder.calls + 1
  holder.tokens = string.sub(token .. holder.tokens, 1, KEPT_TOKENS * #token)
end
if lease > 0 then
  state.count('holders', call('ZADD', state.leasesKey, digits(state.clock + lease), holderName))
end

changePairs(state, holderKey, newJoins, leaves)
if joins.texts[1] then
  local now, fields = digits(state.now), {}
  for i, pair in ipairs(joins.texts) do fields[2 * i - 1], fields[2 * i] = pair, now end
  call('HSET', holderKey, unpack(fields))
end
state.saveHolder()
state.save()
return reply(outcome)
