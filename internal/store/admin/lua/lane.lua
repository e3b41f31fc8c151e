-- The opening of a script that runs one of several named steps in one lane, and the helpers that such steps share.
-- It needs session.lua and erase_version.lua. stepCall in lane.go sends its inputs.
local function openLane()
  local session = openSession()
  local stepName, token = takeArgs(2)

  local stateKey, expiry = session.stateKey, session.expiry
  local lane = {stateKey = stateKey, expiry = expiry, token = token}

  -- Runs the step that the caller has named. Returns {receipt, the step's results...}.
  function lane.runStep(steps)
    if not session.isCurrent then return redis.error_reply(STALE) end
    local receipt = session.count()
    local result = steps[stepName]()
    return failed(result) and result or {receipt, unpack(result or {})}
  end

  -- Makes readers check all that they have of the lane, since no record lists the change.
  function lane.noteUnlistedChange()
    call('HSET', stateKey, 'written', unique(token))
  end

  -- Adds members to the erase log and advances the erase version. This is what keeps erased marks from coming back:
  -- every writer's session guards that version, so each writer is refused here until it has read these members.
  -- Each member gets a time of its own, because writers read a long log by time, in parts.
  function lane.logErasures(logKey, logTTL, members)
    local before = advanceEraseVersion(stateKey) - 1
    -- The retention may have been raised since the caller read it.
    logTTL = math.max(tonumber(logTTL), tonumber(call('HGET', stateKey, 'log_ttl') or 0))
    call('ZREMRANGEBYSCORE', logKey, '-inf', digits(before - logTTL * 1000000))
    for i, member in ipairs(members) do
      call('ZADD', logKey, digits(before + i), member)
    end
    call('HSET', stateKey, 'erased', digits(before + #members))
    expiry.expire(logKey, digits(logTTL))
  end

  -- Removes the records up to an offset, which may list users who are gone. Returns an error unless they are folded.
  function lane.trimThrough(journalKey, offset)
    local folded = tonumber(call('HGET', stateKey, 'folded') or 0)
    if folded < tonumber(offset) then return redis.error_reply('ERR the journal cannot be folded') end
    if folded > 0 then
      call('ZREMRANGEBYSCORE', journalKey, '-inf', offset)
      lane.noteUnlistedChange()
    end
  end

  return lane
end

-- Empties an ordinal's name, whose tag stays, and returns what it was.
local function removeName(namesKey, ordinal)
  local block = digits(math.floor(ordinal / BLOCK_NAMES))
  local lines = call('HGET', namesKey, block)
  if not lines then return '' end
  local start = 1
  for _ = 1, ordinal % BLOCK_NAMES do
    start = string.find(lines, '\n', start, true) + 1
  end
  local after = string.find(lines, '[\t\n]', start)
  call('HSET', namesKey, block, string.sub(lines, 1, start - 1) .. string.sub(lines, after))
  return string.sub(lines, start, after - 1)
end
