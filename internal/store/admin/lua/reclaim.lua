-- The steps of reclaiming the names of one lane.
local lane = openLane()
local candidatesKey, namesKey, ordinalsKey = takeKeys(3)
local ordinals = takeArgList(argsLeft())

local stateKey = lane.stateKey
local steps = {}

-- Empties the list of candidates and makes it this session's own, which stops any other reclaim.
-- That one could otherwise remove a name that a writer had taken off its list, and that this one lists again.
function steps.begin()
  call('DEL', candidatesKey)
  call('HSET', stateKey, 'reclaimer', lane.token, 'reclaimer_removed', 0)
end

-- Lists the ordinals as candidates.
function steps.list()
  redis.call('SADD', candidatesKey, unpack(ordinals))
  lane.expiry.expire(candidatesKey, 86400)
end

-- Makes every writer resolve its names again before it writes, which takes those names off the list.
function steps.stopWriters()
  advanceEraseVersion(stateKey)
end

-- Removes the names of those ordinals that are still listed. They must be in no page.
-- Returns {how many since begin}, which is right also if the step runs again because its reply was lost.
function steps.remove()
  local removed = 0
  for _, ordinal in ipairs(ordinals) do
    local wasListed = call('SREM', candidatesKey, ordinal) == 1
    if wasListed then
      local name = removeName(namesKey, ordinal)
      -- A name that was erased meanwhile may have a new ordinal.
      if call('HGET', ordinalsKey, name) == ordinal then removed = removed + call('HDEL', ordinalsKey, name) end
    end
  end
  if removed > 0 then noteIfEmptied(stateKey, ordinalsKey) end
  local total = tonumber(call('HGET', stateKey, 'reclaimer_removed') or 0) + removed
  -- The token tells holders of sets that a name may get a second ordinal from here on.
  if removed > 0 then call('HSET', stateKey, 'reclaimed', unique(lane.token), 'reclaimer_removed', digits(total)) end
  return {total}
end

function steps.finish()
  call('DEL', candidatesKey)
  call('HDEL', stateKey, 'reclaimer', 'reclaimer_removed')
end

return lane.runStep(steps)
