-- The steps of bringing a lane in line with a revision of the retention.
local lane = openLane()
local stateKey, expiry = lane.stateKey, lane.expiry
local steps = {}

-- Copies the revision to the lane. The new erase version stops writers and folds until they have read it.
function steps.copyRevision()
  local logKey, journalKey, indexKey = takeKeys(3)
  local revision, ttl = takeArgs(2) -- the TTL is that of those three keys
  local fieldsAndValues = takeArgList(argsLeft())

  local laneRevision, epoch = unpack(call('HMGET', stateKey, 'keep_revision', 'epoch'))
  if tonumber(laneRevision or 0) > tonumber(revision) then return redis.error_reply(STALE) end
  if laneRevision == revision then return end
  call('HSET', stateKey, 'log_ttl', ttl, unpack(fieldsAndValues))
  local eraseVersion = advanceEraseVersion(stateKey)
  if epoch then lane.noteUnlistedChange() end -- pages may have been discarded
  try('ZREMRANGEBYSCORE', logKey, '-inf', digits(eraseVersion - ttl * 1000000))
  expiry.expire(logKey, ttl)
  expiry.expire(journalKey, ttl)
  expiry.expire(indexKey, ttl)
end

-- Sets the TTLs that are wrong. Each page has a packed and a plain key, and a sheet has one key.
-- Returns {the numbers of the pages and sheets that exist}.
local function setTTLs(isWrong)
  local existing, number = {}, 0
  while argsLeft() > 0 do
    local wantedTTL, hasPlainKey = takeArgs(2)
    local exists = false
    for _ = 1, hasPlainKey == '1' and 2 or 1 do
      local key = takeKeys(1)
      local ttl = redis.call('TTL', key)
      if ttl ~= -2 then
        exists = true
        -- A wanted TTL of 0 or less deletes the key.
        if ttl == -1 or isWrong(ttl, tonumber(wantedTTL)) then expiry.expire(key, wantedTTL) end
      end
    end
    if exists then existing[#existing + 1] = number end
    number = number + 1
  end
  return {existing}
end

function steps.lengthen()
  return setTTLs(function(ttl, wanted) return ttl < wanted end)
end

function steps.shorten()
  return setTTLs(function(ttl, wanted) return ttl > wanted end)
end

return lane.runStep(steps)
