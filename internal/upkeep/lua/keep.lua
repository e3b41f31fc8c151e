-- The steps of bringing a lane in line with a revision of the retention.
-- KEYS: 1 lane state, 2 this pass's receipt, then the step's own.
-- ARGV: 1 the step, 2 the receipt so far, 3 the revision, then the step's own.
-- Returns {receipt, the step's result}. The receipt shows if a failover has undone earlier steps.
local RECEIPT_TTL = 86400 -- a lane may wait for all the others
local state = call('HMGET', KEYS[1], 'keep_revision', 'epoch', 'written')
local revision = tonumber(state[1] or 0)
if tonumber(call('GET', KEYS[2]) or 0) < tonumber(ARGV[2]) or revision > tonumber(ARGV[3]) then return redis.error_reply(STALE) end

local steps = {}

-- Copies the record here. The erase stamp stops writers and folds until they have read
-- it, and the write stamp makes readers check the pages that they have cached.
-- KEYS: 3 erase log, 4 the journal, 5 the index of plain pages.
-- ARGV: 4 a token, 5 the TTL of those three, then the record's fields and values.
function steps.fence()
  if revision == tonumber(ARGV[3]) then return {} end
  call('HSET', KEYS[1], 'log_ttl', ARGV[5], unpack(ARGV, 6))
  local stamp = advanceEraseStamp()
  if state[2] then restamp(state[3], unique(ARGV[4])) end
  try('ZREMRANGEBYSCORE', KEYS[3], '-inf', string.format('%.0f', stamp - ARGV[5] * 1000000))
  for i = 3, 5 do
    call('EXPIRE', KEYS[i], ARGV[5])
  end
  return {}
end

-- Returns the numbers of the places that have a key.
-- KEYS: for each place its packed and plain keys, or its sheet.
-- ARGV: from 4, for each place its TTL, and '1' if it has a plain key.
local function retime(isWrong)
  local existing, key = {}, 3
  for arg = 4, #ARGV, 2 do
    local wanted, exists = tonumber(ARGV[arg]), false
    for _ = 0, tonumber(ARGV[arg + 1]) do
      local ttl = redis.call('TTL', KEYS[key])
      if ttl ~= -2 then
        exists = true
        if ttl == -1 or isWrong(ttl, wanted) then redis.call('EXPIRE', KEYS[key], ARGV[arg]) end -- which deletes at 0 or less
      end
      key = key + 1
    end
    if exists then existing[#existing + 1] = (arg - 4) / 2 end
  end
  return existing
end

function steps.lengthen()
  return retime(function(ttl, wanted) return ttl < wanted end)
end

function steps.shorten()
  return retime(function(ttl, wanted) return ttl > wanted end)
end

local result = steps[ARGV[1]]()
local receipt = call('INCR', KEYS[2])
call('EXPIRE', KEYS[2], RECEIPT_TTL)
return {receipt, result}
