-- The steps of erasing one user from their lane.
-- KEYS: 1 lane state, 2 this erase's receipt, then the step's own.
-- ARGV: 1 the step, 2 the receipt so far, 3 a token, then the step's own.
-- Returns {receipt, the step's result}.
--
-- A failover may undo earlier steps and give the user's ordinal to another,
-- which the receipt shows.
if tonumber(call('GET', KEYS[2]) or 0) < tonumber(ARGV[2]) then return redis.error_reply(STALE) end
local receipt = call('INCR', KEYS[2])
call('EXPIRE', KEYS[2], 600)

local steps = {}

-- Logs the erase, which makes every writer catch up before it writes here
-- again. A name's ordinal is set aside, where queries ignore it and any
-- process can finish the job.
-- KEYS: 3 erase log, 4 ordinals, 5 the ordinals being erased.
-- ARGV: 4 the digest, 5 the name or '', 6 seconds to keep the log.
function steps.begin()
  local time = redis.call('TIME')
  local now = math.max(time[1] * 1000000 + time[2], tonumber(call('HGET', KEYS[1], 'erased') or 0) + 1)
  local stamp = string.format('%.0f', now)
  call('ZREMRANGEBYSCORE', KEYS[3], '-inf', string.format('%.0f', now - ARGV[6] * 1000000))
  call('ZADD', KEYS[3], stamp, ARGV[4])
  call('EXPIRE', KEYS[3], ARGV[6])
  call('HSET', KEYS[1], 'erased', stamp)
  local ordinal = ARGV[5] ~= '' and call('HGET', KEYS[4], ARGV[5])
  if ordinal then
    call('SADD', KEYS[5], ordinal)
    call('HDEL', KEYS[4], ARGV[5])
  end
  return {}
end

-- Clears one offset, and returns the numbers of the pages whose packed key had changed.
-- KEYS: then (packed, plain) for each page.
-- ARGV: 4 the offset, then for each page the packed header as it was read, and
--       the new value or '' if the user is not in it.
function steps.clear()
  call('HSET', KEYS[1], 'written', unique(ARGV[3]))
  local changed = {}
  for i = 3, #KEYS, 2 do
    if call('GETBIT', KEYS[i + 1], ARGV[4]) == 1 then call('SETBIT', KEYS[i + 1], ARGV[4], '0') end
    if call('GETRANGE', KEYS[i], 0, HEADER_END) ~= ARGV[i + 2] then
      changed[#changed + 1] = (i - 3) / 2
    elseif ARGV[i + 3] ~= '' then
      call('SET', KEYS[i], ARGV[i + 3], 'KEEPTTL')
    end
  end
  return changed
end

-- Empties the names of ordinals that no page has any more. Their tags stay.
-- KEYS: 3 names, 4 the ordinals being erased.
-- ARGV: then the ordinals.
function steps.finish()
  for i = 4, #ARGV do
    local block = string.format('%d', math.floor(ARGV[i] / BLOCK_NAMES))
    local lines, start = call('HGET', KEYS[3], block), 1
    for _ = 1, ARGV[i] % BLOCK_NAMES do
      start = string.find(lines, '\n', start, true) + 1
    end
    local after = string.find(lines, '[\t\n]', start)
    call('HSET', KEYS[3], block, string.sub(lines, 1, start - 1) .. string.sub(lines, after))
    call('SREM', KEYS[4], ARGV[i])
  end
  return {}
end

return {receipt, steps[ARGV[1]]()}
