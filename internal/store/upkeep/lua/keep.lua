-- The steps of bringing a lane in line with a revision of the retention. See job.lua.

-- Copies the record here. The erase stamp stops writers and folds until they have read it.
-- KEYS: 4 erase log, 5 the journal, 6 the index of plain pages.
-- ARGV: 6 the revision, 7 the TTL of those three keys, then the record's fields and values.
function steps.fence()
  local state = call('HMGET', KEYS[1], 'keep_revision', 'epoch')
  if tonumber(state[1] or 0) > tonumber(ARGV[6]) then return redis.error_reply(STALE) end
  if state[1] == ARGV[6] then return end
  call('HSET', KEYS[1], 'log_ttl', ARGV[7], unpack(ARGV, 8))
  local stamp = advanceEraseStamp()
  if state[2] then noteUnlistedChange() end -- pages may have been discarded
  try('ZREMRANGEBYSCORE', KEYS[4], '-inf', string.format('%.0f', stamp - ARGV[7] * 1000000))
  for i = 4, 6 do
    expiry.expire(KEYS[i], ARGV[7])
  end
end

-- Returns {the numbers of the places that have a key}.
-- KEYS: from 4, for each place its packed and plain keys, or its sheet.
-- ARGV: from 6, for each place its TTL, and '1' if it has a plain key.
local function retime(isWrong)
  local existing, key = {}, 4
  for arg = 6, #ARGV, 2 do
    local wanted, exists = tonumber(ARGV[arg]), false
    for _ = 0, tonumber(ARGV[arg + 1]) do
      local ttl = redis.call('TTL', KEYS[key])
      if ttl ~= -2 then
        exists = true
        if ttl == -1 or isWrong(ttl, wanted) then expiry.expire(KEYS[key], ARGV[arg]) end -- which deletes at 0 or less
      end
      key = key + 1
    end
    if exists then existing[#existing + 1] = (arg - 6) / 2 end
  end
  return {existing}
end

function steps.lengthen()
  return retime(function(ttl, wanted) return ttl < wanted end)
end

function steps.shorten()
  return retime(function(ttl, wanted) return ttl > wanted end)
end

return runStep()
