-- The steps of dropping an event. One drop runs at a time. Drops are numbered, so
-- that a lane goes through each only once, however many processes help and however late.
local lane = openLane()
local number, event = takeArgs(2)

local stateKey = lane.stateKey
local steps = {}

local function latestDrop()
  return tonumber(call('HGET', stateKey, 'dropped') or 0)
end

-- In the meta. Starts a drop with at least that number, unless one is under way. From here
-- on no writer can register the event. Returns {'NUMBER EVENT' of the drop, 1 if this session started it}.
function steps.claim()
  local current = call('HGET', stateKey, 'dropping')
  -- The step runs again if its reply was lost, and must then know its own drop.
  if current then return {current, call('HGET', stateKey, 'dropper') == lane.token and 1 or 0} end
  current = digits(math.max(nowInMicroseconds(), latestDrop() + 1, tonumber(number))) .. ' ' .. event
  call('HSET', stateKey, 'dropping', current, 'dropper', lane.token)
  return {current, 1}
end

-- In a lane. Logs the drop, unless that has been done. Returns {the lane's state}.
function steps.begin()
  local logKey = takeKeys(1)
  local logMember, logTTL = takeArgs(2)
  if latestDrop() < tonumber(number) then
    lane.logErasures(logKey, logTTL, {logMember})
    call('HSET', stateKey, 'dropped', number, 'dropping', number)
  end
  return {table.concat(call('HGETALL', stateKey), '\0')}
end

-- In a lane, once it has been swept.
function steps.finish()
  local journalKey = takeKeys(1)
  local headBeforeSweep, metDamage = takeArgs(2)
  local refusal = lane.trimThrough(journalKey, headBeforeSweep)
  if refusal then return refusal end
  call('HDEL', stateKey, 'dropping', 'drop_failed')
  if metDamage == '1' then call('HSET', stateKey, 'drop_failed', number) end
end

-- In the meta, once every lane has finished. The new erase version keeps a writer that
-- has not read the lanes' logs from registering the event for marks from before the drop.
function steps.release()
  local eventsKey, pagesKey = takeKeys(2)
  local isSweptClean = takeArgs(1)
  if call('HGET', stateKey, 'dropping') ~= number .. ' ' .. event then
    local isDone = latestDrop() >= tonumber(number) and call('HGET', stateKey, 'drop_failed') ~= number
    if isDone then return nil end
    return redis.error_reply(STALE)
  end
  call('HDEL', stateKey, 'dropping', 'dropper', 'drop_failed')
  if isSweptClean == '1' then
    call('DEL', pagesKey)
    openRegistry(stateKey, eventsKey).noteUse(pagesKey, event)
    call('HDEL', stateKey, 'damaged:pages:' .. event)
  else
    call('HSET', stateKey, 'drop_failed', number)
  end
  advanceEraseVersion(stateKey)
  call('HSET', stateKey, 'dropped', number)
  announceRemoval(stateKey, lane.token)
end

return lane.runStep(steps)
