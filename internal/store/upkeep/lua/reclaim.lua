-- The steps of reclaiming the names of one lane.
-- KEYS: 4 the marked ordinals, then the step's own.
local MARKED = KEYS[4]

-- Stops any other reclaim, whose marks a writer may have removed.
function steps.begin()
  call('DEL', MARKED)
  call('HSET', KEYS[1], 'reclaimer', TOKEN, 'reclaimer_removed', 0)
end

-- ARGV: ordinals.
function steps.mark()
  redis.call('SADD', MARKED, unpack(ARGV, 6))
  expiry.expire(MARKED, 86400)
end

-- Makes every writer resolve its names again, which unmarks them.
function steps.stamp()
  advanceEraseStamp()
end

-- Removes the names that are still marked. Returns {how many since begin}, which
-- is right also if the step runs again because its reply was lost.
-- KEYS: 5 names, 6 ordinals.
-- ARGV: ordinals that are in no page.
function steps.remove()
  local removed = 0
  for arg = 6, #ARGV do
    if call('SREM', MARKED, ARGV[arg]) == 1 then
      local name = takeName(KEYS[5], ARGV[arg])
      -- A name that was erased meanwhile may have a new ordinal.
      if call('HGET', KEYS[6], name) == ARGV[arg] then removed = removed + call('HDEL', KEYS[6], name) end
    end
  end
  if removed > 0 then noteIfEmptied(KEYS[6]) end
  local total = tonumber(call('HGET', KEYS[1], 'reclaimer_removed') or 0) + removed
  -- The token tells holders of sets that a name may now get a second ordinal.
  if removed > 0 then call('HSET', KEYS[1], 'reclaimed', unique(TOKEN), 'reclaimer_removed', digits(total)) end
  return {total}
end

function steps.finish()
  call('DEL', MARKED)
  call('HDEL', KEYS[1], 'reclaimer', 'reclaimer_removed')
end

return runStep()
