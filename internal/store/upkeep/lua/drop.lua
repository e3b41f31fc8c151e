-- The steps of dropping an event. One drop runs at a time. Drops are numbered, so
-- that a lane goes through each only once, however many processes help and however late.
-- ARGV: 6 the drop's number, 7 the event, then the step's own.
local NUMBER, EVENT = ARGV[6], ARGV[7]

local function latestDrop()
  return tonumber(call('HGET', KEYS[1], 'dropped') or 0)
end

-- In the meta. Starts a drop with at least that number, unless one is under way. From here
-- on no writer can register the event. Returns {'NUMBER EVENT' of the drop, 1 if this job started it}.
function steps.claim()
  local current = call('HGET', KEYS[1], 'dropping')
  -- The step runs again if its reply was lost, and must then know its own drop.
  if current then return {current, call('HGET', KEYS[1], 'dropper') == TOKEN and 1 or 0} end
  local time = redis.call('TIME')
  current = string.format('%.0f ', math.max(time[1] * 1000000 + time[2], latestDrop() + 1, tonumber(NUMBER))) .. EVENT
  call('HSET', KEYS[1], 'dropping', current, 'dropper', TOKEN)
  return {current, 1}
end

-- In a lane. Logs the drop, unless that has been done. Returns {the lane's state}.
-- KEYS: 4 erase log.
-- ARGV: 8 the member of the log, 9 seconds to keep the log.
function steps.begin()
  if latestDrop() < tonumber(NUMBER) then
    logErasures(KEYS[4], ARGV[9], {ARGV[8]})
    call('HSET', KEYS[1], 'dropped', NUMBER, 'dropping', NUMBER)
  end
  return {table.concat(call('HGETALL', KEYS[1]), '\0')}
end

-- In a lane, once it has been swept.
-- KEYS: 4 the journal.
-- ARGV: 8 the journal's head when the sweep began, 9 is '1' if it met a damaged key.
function steps.finish()
  local refusal = trimThrough(KEYS[4], ARGV[8])
  if refusal then return refusal end
  call('HDEL', KEYS[1], 'dropping', 'drop_failed')
  if ARGV[9] == '1' then call('HSET', KEYS[1], 'drop_failed', NUMBER) end
end

-- In the meta, once every lane has finished. The new stamp keeps a writer that
-- has not read the lanes' logs from registering the event for marks that are void.
-- KEYS: 4 events, 5 the event's registry key.
-- ARGV: 8 is '1' if no page has the event any more.
function steps.release()
  if call('HGET', KEYS[1], 'dropping') ~= NUMBER .. ' ' .. EVENT then
    return (latestDrop() < tonumber(NUMBER) or call('HGET', KEYS[1], 'drop_failed') == NUMBER) and redis.error_reply(STALE) or nil
  end
  call('HDEL', KEYS[1], 'dropping', 'dropper', 'drop_failed')
  if ARGV[8] == '1' then
    call('DEL', KEYS[5])
    noteUse(KEYS[4], KEYS[5], EVENT)
    call('HDEL', KEYS[1], 'damaged:pages:' .. EVENT)
  else
    call('HSET', KEYS[1], 'drop_failed', NUMBER)
  end
  advanceEraseStamp()
  call('HSET', KEYS[1], 'dropped', NUMBER)
  announceRemoval(TOKEN)
end

return runStep()
