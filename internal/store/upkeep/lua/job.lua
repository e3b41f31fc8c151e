-- Runs one step of a job in one lane.
-- KEYS: 1 lane state, 2 the job's receipt, 3 the expiry list, then the step's own.
-- ARGV: 1 the step, 2 the receipt so far, 3 the job's token, 4 a field of the state,
--       or '', and 5 the value that it must still have, then the step's own.
-- Returns {receipt, the step's results...}.
--
-- A failover may undo earlier steps, which the receipt shows.
local steps, TOKEN, expiry = {}, ARGV[3], openExpiry(KEYS[3])

local function runStep()
  if tonumber(call('GET', KEYS[2]) or 0) < tonumber(ARGV[2]) or (ARGV[4] ~= '' and call('HGET', KEYS[1], ARGV[4]) ~= ARGV[5]) then
    return redis.error_reply(STALE)
  end
  local receipt = call('INCR', KEYS[2])
  expiry.expire(KEYS[2], 600)
  local result = steps[ARGV[1]]()
  return failed(result) and result or {receipt, unpack(result or {})}
end

-- Has readers check all that they have of the lane, since no record lists the change.
local function noteUnlistedChange()
  call('HSET', KEYS[1], 'written', unique(TOKEN))
end

-- Logs some members, which makes every writer catch up before it writes here again.
-- Each gets a time of its own, because writers read a long log by time, in parts.
local function logErasures(log, keepSeconds, members)
  local stamp = advanceEraseStamp() - 1
  keepSeconds = math.max(tonumber(keepSeconds), tonumber(call('HGET', KEYS[1], 'log_ttl') or 0)) -- retention may have been raised meanwhile
  call('ZREMRANGEBYSCORE', log, '-inf', string.format('%.0f', stamp - keepSeconds * 1000000))
  for i, member in ipairs(members) do
    call('ZADD', log, string.format('%.0f', stamp + i), member)
  end
  call('HSET', KEYS[1], 'erased', string.format('%.0f', stamp + #members))
  expiry.expire(log, digits(keepSeconds))
end

-- Removes the records up to an offset, which may list users who are gone. Returns an error unless they are folded.
local function trimThrough(journal, offset)
  local folded = tonumber(call('HGET', KEYS[1], 'folded') or 0)
  if folded < tonumber(offset) then return redis.error_reply('ERR the journal cannot be folded') end
  if folded > 0 then
    call('ZREMRANGEBYSCORE', journal, '-inf', offset)
    noteUnlistedChange()
  end
end

-- Empties an ordinal's name, whose tag stays, and returns what it was.
local function takeName(names, ordinal)
  local block = string.format('%d', math.floor(ordinal / BLOCK_NAMES))
  local lines, start = call('HGET', names, block), 1
  if not lines then return '' end
  for _ = 1, ordinal % BLOCK_NAMES do
    start = string.find(lines, '\n', start, true) + 1
  end
  local after = string.find(lines, '[\t\n]', start)
  call('HSET', names, block, string.sub(lines, 1, start - 1) .. string.sub(lines, after))
  return string.sub(lines, start, after - 1)
end

