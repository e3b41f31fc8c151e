-- Adding and removing a holder's pairs. It needs state.lua.

-- Takes a number, that many pairs, and for each the key of its event's users.
local function takePairs()
  local count = tonumber((takeArgs(1)))
  return {texts = takeArgList(count), keys = takeKeyList(count)}
end

local NO_PAIRS = {texts = {}, keys = {}}

local function eventOf(pair) return string.match(pair, '^[^\t]*') end
local function userOf(pair) return string.sub(pair, string.find(pair, '\t', 1, true) + 1) end

-- Returns the pairs that the holder has, or those that it lacks. Go sends no pair twice in one script.
-- With a list of times, a pair counts as held only if it has not joined again since.
local function choosePairs(holderKey, offered, wantHeld, times)
  if not offered.texts[1] then return NO_PAIRS end
  local isChosen, count = call('HMGET', holderKey, unpack(offered.texts)), 0
  for i = 1, #offered.texts do
    local since = isChosen[i]
    isChosen[i] = (since ~= false and (not times or since == times[i])) == wantHeld
    if isChosen[i] then count = count + 1 end
  end
  if count == #offered.texts then return offered end

  local chosen = {texts = {}, keys = {}}
  for i, pair in ipairs(offered.texts) do
    if isChosen[i] then
      table.insert(chosen.texts, pair)
      table.insert(chosen.keys, offered.keys[i])
    end
  end
  return chosen
end

local function allEventsHaveUsers(some)
  return call('EXISTS', unpack(some.keys)) == #some.keys
end

-- Lists the events of pairs that are about to join.
local function listEvents(state, joins)
  -- After an eviction, a set of users may have outlived the list, and is then out of date.
  if not state.wasRebuilt and allEventsHaveUsers(joins) then return end
  local newEvents, isSeen = 0, {}
  for i, key in ipairs(joins.keys) do
    if not isSeen[key] then
      isSeen[key] = true
      if call('ZADD', state.eventsKey, '0', eventOf(joins.texts[i])) == 1 then
        call('UNLINK', key)
        newEvents = newEvents + 1
      elseif call('EXISTS', key) == 0 then
        state.noteDamage()
      end
    end
  end
  state.countEvents(newEvents)
end

-- Takes the events off the list that the leaves have emptied.
local function unlistEvents(state, leaves)
  if allEventsHaveUsers(leaves) then return end
  local emptied = 0
  for i, pair in ipairs(leaves.texts) do
    if call('EXISTS', leaves.keys[i]) == 0 then emptied = emptied + call('ZREM', state.eventsKey, eventOf(pair)) end
  end
  state.countEvents(-emptied)
end

-- Counts one more holder for each of the pairs, and returns those that had none.
local function countJoins(state, joins)
  local joined, newlyShared = {}, 0
  if not joins.texts[1] then return joined end
  listEvents(state, joins)
  for i = 1, #joins.texts do
    local pair = joins.texts[i]
    if call('SADD', joins.keys[i], userOf(pair)) == 1 then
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
  local left, unshared = {}, 0
  if not leaves.texts[1] then return left end
  local otherHolders = call('HMGET', state.sharedKey, unpack(leaves.texts))
  for i = 1, #leaves.texts do
    local pair = leaves.texts[i]
    if otherHolders[i] == '1' then
      unshared = unshared + call('HDEL', state.sharedKey, pair)
    elseif otherHolders[i] then
      call('HINCRBY', state.sharedKey, pair, '-1')
    else
      if call('SREM', leaves.keys[i], userOf(pair)) == 0 then state.noteDamage() end
      left[#left + 1] = pair
    end
  end
  state.count('shared', -unshared)
  unlistEvents(state, leaves)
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
