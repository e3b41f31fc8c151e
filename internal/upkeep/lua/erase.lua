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
-- again. A name's ordinal, and in format 2 a small ID, is set aside, where
-- queries ignore it and any process can finish the job.
-- KEYS: 3 erase log, 4 ordinals, 5 the users being erased.
-- ARGV: 4 the digest, 5 the ID, 6 is '1' if it is small, 7 seconds to keep the log, 8 the format.
function steps.begin()
  local stamp = advanceEraseStamp()
  call('ZREMRANGEBYSCORE', KEYS[3], '-inf', string.format('%.0f', stamp - ARGV[7] * 1000000))
  call('ZADD', KEYS[3], stamp, ARGV[4])
  call('EXPIRE', KEYS[3], ARGV[7])
  if ARGV[6] == '1' and (ARGV[8] == '2' or call('HGET', KEYS[1], 'format')) then call('SADD', KEYS[5], ARGV[5]) end
  local ordinal = ARGV[6] ~= '1' and call('HGET', KEYS[4], ARGV[5])
  if ordinal then
    call('SADD', KEYS[5], ordinal)
    call('HDEL', KEYS[4], ARGV[5])
  end
  return {}
end

-- Returns the journal's head, and then the users being erased.
-- KEYS: 3 those users.
function steps.list()
  local list = {tonumber(call('HGET', KEYS[1], 'head') or 0)}
  for i, user in ipairs(call('SMEMBERS', KEYS[3])) do
    list[i + 1] = tonumber(user)
  end
  return list
end

-- Clears one offset, and returns the numbers of the pages whose packed key had changed.
-- It logs no record, so readers check all that they have of the lane.
-- KEYS: 3 the users being erased, then for each page its packed and plain keys, or its sheet.
-- ARGV: 4 the offset, 5 the user if another's job is being finished, or '', then for
--       each page the header as it was read, the new value or '' if the user is not in it,
--       and '1' if it has a plain key.
function steps.clear()
  -- Once the job has ended, the user's marks are new ones.
  if ARGV[5] ~= '' and call('SISMEMBER', KEYS[3], ARGV[5]) == 0 then return nil end
  restamp(call('HGET', KEYS[1], 'written'), unique(ARGV[3]))
  local changed, key = {}, 4
  for arg = 6, #ARGV, 3 do
    local packed, plain = KEYS[key], ARGV[arg + 2] == '1' and KEYS[key + 1]
    key = key + (plain and 2 or 1)
    if plain and call('GETBIT', plain, ARGV[4]) == 1 then call('SETBIT', plain, ARGV[4], '0') end
    if call('GETRANGE', packed, 0, HEADER_END) ~= ARGV[arg] then
      changed[#changed + 1] = (arg - 6) / 3
    elseif ARGV[arg + 1] ~= '' then
      call('SET', packed, ARGV[arg + 1], 'KEEPTTL')
    end
  end
  return changed
end

-- Ends the job of a user whom no page has any more. It trims the records that may
-- list them, which are folded by now, and empties a name, whose tag stays.
-- KEYS: 3 the users being erased, 4 the journal, 5 names.
-- ARGV: 4 the user, 5 the journal's head when the sweep began.
function steps.finish()
  local folded = tonumber(call('HGET', KEYS[1], 'folded') or 0)
  if folded < tonumber(ARGV[5]) then return redis.error_reply('ERR the journal cannot be folded') end
  if folded > 0 then
    call('ZREMRANGEBYSCORE', KEYS[4], '-inf', ARGV[5])
    restamp(call('HGET', KEYS[1], 'written'), unique(ARGV[3]))
  end
  local block = string.format('%d', math.floor(ARGV[4] / BLOCK_NAMES))
  local lines, start = call('HGET', KEYS[5], block), 1
  if lines then
    for _ = 1, ARGV[4] % BLOCK_NAMES do
      start = string.find(lines, '\n', start, true) + 1
    end
    local after = string.find(lines, '[\t\n]', start)
    call('HSET', KEYS[5], block, string.sub(lines, 1, start - 1) .. string.sub(lines, after))
  end
  call('SREM', KEYS[3], ARGV[4])
  return {}
end

local result = steps[ARGV[1]]()
if not result then return redis.error_reply(STALE) end
return failed(result) and result or {receipt, result}
