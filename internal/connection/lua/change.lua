-- Adding and removing a holder's pairs. It needs state.lua.

-- Takes a number, that many pairs, and for each the key of its event's users.
local function takePairs()
  local count = tonumber((takeArgs(1)))
  return {texts = takeArgList(count), keys = takeKeyList(count)}
end

local NO_PAIRS = {texts = {}, keys = {}}

local function splitPair(pair)
  local tab = string.find(pair, '\t', 1, true)
  return string.sub(pair, 1, tab - 1), string.sub(pair, tab + 1)
end

-- Returns the pairs that the holder has, or those that it lacks. Go sends no pair twice in one script.
-- With a list of times, a pair counts as held only if it has not joined again since.
local function choosePairs(holderKey, offered, wantHeld, times)
  if not offered.texts[1] then return NO_PAIRS end
  local chosen, count = {texts = {}, keys = {}}, 0
  for i, since in ipairs(call('HMGET', holderKey, unpack(offered.texts))) do
    local isHeld = since ~= false and (not times or since == times[i])
    if isHeld == wantHeld then
      count = count + 1
      chosen.texts[count] = offered.texts[i]
      chosen.keys[count] = offered.keys[i]
    end
  end
  return chosen
end

-- Counts one more holder for each of the pairs, and returns those that had none.
local function countJoins(state, joins)
  local joined, events, users = {}, {}, {}
  if not joins.texts[1] then return joined end
  for i, pair in ipairs(joins.texts) do events[i], users[i] = splitPair(pair) end

  local newEvents = 0
  for i, isListed in ipairs(call('ZMSCORE', state.eventsKey, unpack(events))) do
    if not isListed and call('ZADD', state.eventsKey, '0', events[i]) == 1 then
      call('UNLINK', joins.keys[i]) -- a set that has outlived the list of events
      newEvents = newEvents + 1
    end
  end
  state.countEvents(newEvents)

  local newlyShared = 0
  for i, pair in ipairs(joins.texts) do
    if call('SADD', joins.keys[i], users[i]) == 1 then
      joined[#joined + 1] = pair
    elseif call('HINCRBY', state.sharedKey, pair, '1') == 1 then
      newlyShared = newlyShared + 1
    end
  end
  state.count('shared', newlyShared)
  return joined
end

-- Counts one holder less for each of the pairs, and returns those that have none left.
local function countLeaves(state, leaves)
  local left, keys, events = {}, {}, {}
  if not leaves.texts[1] then return left end

  local unshared = 0
  for i, others in ipairs(call('HMGET', state.sharedKey, unpack(leaves.texts))) do
    local pair = leaves.texts[i]
    if others == '1' then
      unshared = unshared + call('HDEL', state.sharedKey, pair)
    elseif others then
      call('HINCRBY', state.sharedKey, pair, '-1')
    else
      local event, user = splitPair(pair)
      if call('SREM', leaves.keys[i], user) == 0 then state.noteDamage() end
      local n = #left + 1
      left[n], keys[n], events[n] = pair, leaves.keys[i], event
    end
  end
  state.count('shared', -unshared)

  if keys[1] and call('EXISTS', unpack(keys)) < #keys then
    local emptied = 0
    for i, key in ipairs(keys) do
      if call('EXISTS', key) == 0 then emptied = emptied + call('ZREM', state.eventsKey, events[i]) end
    end
    state.countEvents(-emptied)
  end
  return left
end

-- Gives the holder pairs that it lacks, takes away some that it has, and appends one entry for the batch.
local function changePairs(state, holderKey, joins, leaves)
  local growth = #joins.texts - #leaves.texts
  local joined = countJoins(state, joins)
  local left = countLeaves(state, leaves)
  if leaves.texts[1] then call('HDEL', holderKey, unpack(leaves.texts)) end
  if growth ~= 0 then
    state.holder.size = state.holder.size + growth
    state.pairs = state.pairs + growth
    state.set('pairs', digits(state.pairs))
  end
  if joined[1] or left[1] then state.append(table.concat(joined, '\n'), table.concat(left, '\n')) end
end
