-- The steps of erasing users from their lane. It needs own_erases.lua.
local lane = openLane()
-- These sets hold the users who are being erased from all events, and those being erased from one.
local everywhereKey, fromEventsKey = takeKeys(2)
local summariesKey = takeKeys(1)
local event = takeArgs(1) -- '' for all

local stateKey = lane.stateKey
local steps = {}

-- Returns the set and the member that stand for a user's unfinished erase.
local function entryOf(user)
  if event == '' then return everywhereKey, user end
  return fromEventsKey, user .. ':' .. event
end

local function noneLeft()
  return call('SCARD', everywhereKey) + call('SCARD', fromEventsKey) == 0
end

-- Leaves the unfinished erases to this process for a while. unfinished.lua reads the lease.
local function takeLease()
  if not noneLeft() then openLease(stateKey, 'erasing_at', nowInSeconds()).take() end
end

-- Logs the erases and advances the erase version, so that no writer can put the users back. It also lists the users
-- as being erased, so that any process can finish the work. A lane that was never written to has no such work.
-- Returns {for each ID, the small ID or ordinal, or -1}.
function steps.begin()
  local logKey, ordinalsKey = takeKeys(2)
  local hasSmallIDs, logTTL = takeArgs(2)
  hasSmallIDs = hasSmallIDs == '1'
  local logMembers, ids = {}, {}
  while argsLeft() > 0 do
    local logMember, id = takeArgs(2)
    logMembers[#logMembers + 1] = logMember
    ids[#ids + 1] = id
  end

  if not hasSmallIDs and lacksOrdinals(stateKey, ordinalsKey) then return redis.error_reply(STALE) end
  local isFirst = noneLeft()
  local hasWork = not hasSmallIDs or call('HGET', stateKey, 'epoch')
  local ownErases = openOwnErases(summariesKey, stateKey, everywhereKey, fromEventsKey)
  lane.logErasures(logKey, logTTL, logMembers)
  local users = {}
  for i, id in ipairs(ids) do
    local user = hasSmallIDs and id or call('HGET', ordinalsKey, id)
    users[i] = tonumber(user or -1)
    if user then
      if hasWork then call('SADD', entryOf(user)) end
      if not hasSmallIDs and event == '' then call('HDEL', ordinalsKey, id) end
    end
  end
  ownErases.extend()
  -- Only the first erase takes the lease, or a stream of erases would keep an abandoned one waiting.
  if isFirst then takeLease() end
  if not hasSmallIDs then noteIfEmptied(stateKey, ordinalsKey) end
  return {users}
end

-- Returns {the journal's head, {the users being erased everywhere}, {those being erased from one event}}.
function steps.list()
  local willFinishAll = takeArgs(1)
  if willFinishAll == '1' then takeLease() end
  local head = tonumber(call('HGET', stateKey, 'head') or 0)
  return {head, call('SMEMBERS', everywhereKey), call('SMEMBERS', fromEventsKey)}
end

-- Ends the erases of users whom no page has any more: it trims the records that could list them,
-- removes their names, and takes them out of the set.
function steps.finish()
  local journalKey, namesKey = takeKeys(2)
  local headBeforeSweep = takeArgs(1)
  local users = takeArgList(argsLeft())

  local refusal = lane.trimThrough(journalKey, headBeforeSweep)
  if refusal then return refusal end
  local ownErases = openOwnErases(summariesKey, stateKey, everywhereKey, fromEventsKey)
  for _, user in ipairs(users) do
    if event == '' then removeName(namesKey, user) end
    call('SREM', entryOf(user))
  end
  if ownErases.isUnbroken then ownErases.extend() end
  if noneLeft() then call('HDEL', stateKey, 'erasing_at') end
end

return lane.runStep(steps)
