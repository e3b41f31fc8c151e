-- The steps of reclaiming the names of one lane.
local job = openJob()
local markedKey, namesKey, ordinalsKey = takeKeys(3)
local ordinals = takeArgList(argsLeft())

local stateKey = job.stateKey
local steps = {}

-- Stops any other reclaim, whose marks a writer may have removed.
function steps.begin()
  call('DEL', markedKey)
  call('HSET', stateKey, 'reclaimer', job.token, 'reclaimer_removed', 0)
end

-- Marks the ordinals as candidates.
function steps.mark()
  redis.call('SADD', markedKey, unpack(ordinals))
  job.expiry.expire(markedKey, 86400)
end

-- Makes every writer resolve its names again, which unmarks them.
function steps.stamp()
  advanceEraseVersion(stateKey)
end

-- Removes the names of those ordinals that are still marked. They must be in no page.
-- Returns {how many since begin}, which is right also if the step runs again because its reply was lost.
function steps.remove()
  local removed = 0
  for _, ordinal in ipairs(ordinals) do
    local wasMarked = call('SREM', markedKey, ordinal) == 1
    if wasMarked then
      local name = removeName(namesKey, ordinal)
      -- A name that was erased meanwhile may have a new ordinal.
      if call('HGET', ordinalsKey, name) == ordinal then removed = removed + call('HDEL', ordinalsKey, name) end
    end
  end
  if removed > 0 then noteIfEmptied(stateKey, ordinalsKey) end
  local total = tonumber(call('HGET', stateKey, 'reclaimer_removed') or 0) + removed
  -- The token tells holders of sets that a name may get a second ordinal from here on.
  if removed > 0 then call('HSET', stateKey, 'reclaimed', unique(job.token), 'reclaimer_removed', digits(total)) end
  return {total}
end

function steps.finish()
  call('DEL', markedKey)
  call('HDEL', stateKey, 'reclaimer', 'reclaimer_removed')
end

return job.run(steps)
