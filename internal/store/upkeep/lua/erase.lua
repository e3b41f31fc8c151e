-- The steps of erasing users from their lane.
-- KEYS: 4 the users being erased everywhere, 5 those being erased from one event, then the step's own.
-- ARGV: 6 the event, or '' for all, then the step's own.
local EVERYWHERE, FROM_EVENTS, EVENT = KEYS[4], KEYS[5], ARGV[6]

local function entryOf(user)
  if EVENT == '' then return EVERYWHERE, user end
  return FROM_EVENTS, user .. ':' .. EVENT
end

local function noneLeft()
  return call('SCARD', EVERYWHERE) + call('SCARD', FROM_EVENTS) == 0
end

local function takeLease()
  if not noneLeft() then call('HSET', KEYS[1], 'erasing_at', redis.call('TIME')[1]) end
end

-- Logs the erases, and sets the users aside, where any process can finish the job.
-- An unused lane has no job to finish.
-- Returns {for each ID, the small ID or ordinal, or -1}.
-- KEYS: 6 erase log, 7 ordinals.
-- ARGV: 7 is '1' if the IDs are small, 8 seconds to keep the log, then (member of the log, ID)...
function steps.begin()
  local small, members, users = ARGV[7] == '1', {}, {}
  if not small and lacksOrdinals(KEYS[7]) then return redis.error_reply(STALE) end
  local isFirst = noneLeft()
  local setsAside = not small or call('HGET', KEYS[1], 'epoch')
  for arg = 9, #ARGV, 2 do
    members[#members + 1] = ARGV[arg]
  end
  logErasures(KEYS[6], ARGV[8], members)
  for arg = 10, #ARGV, 2 do
    local user = small and ARGV[arg] or call('HGET', KEYS[7], ARGV[arg])
    users[#users + 1] = tonumber(user or -1)
    if user then
      if setsAside then call('SADD', entryOf(user)) end
      if not small and EVENT == '' then call('HDEL', KEYS[7], ARGV[arg]) end
    end
  end
  if isFirst then takeLease() end -- or else a stream of erases would keep an abandoned one waiting
  if not small then noteIfEmptied(KEYS[7]) end
  return {users}
end

-- Returns {the journal's head, {the users being erased everywhere}, {those being erased from one event}}.
-- ARGV: 7 is '1' to finish them all.
function steps.list()
  if ARGV[7] == '1' then takeLease() end
  return {tonumber(call('HGET', KEYS[1], 'head') or 0), call('SMEMBERS', EVERYWHERE), call('SMEMBERS', FROM_EVENTS)}
end

-- Ends the jobs of users whom no page has any more.
-- KEYS: 6 the journal, 7 names.
-- ARGV: 7 the journal's head when the sweep began, then the users.
function steps.finish()
  local refusal = trimThrough(KEYS[6], ARGV[7])
  if refusal then return refusal end
  for arg = 8, #ARGV do
    if EVENT == '' then takeName(KEYS[7], ARGV[arg]) end
    call('SREM', entryOf(ARGV[arg]))
  end
  if noneLeft() then call('HDEL', KEYS[1], 'erasing_at') end
end

return runStep()
