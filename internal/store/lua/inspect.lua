-- Tells a process what has happened to a lane.
-- KEYS: 1 lane state, 2 receipt, 3 names, 4 erase log.
-- ARGV: 1 proofs, 2 the erase stamp that the process knows, 3 the age in
--       microseconds of the oldest mark it could hold, 4 the receipt's TTL.
-- Returns {receipt, epoch, erase stamp, 1 if the proofs hold, {digests}, {their
-- ages in microseconds}, 1 if later erases follow that stamp}. Ages, unlike
-- times, do not depend on two clocks agreeing.
local MOST_ERASES = 1000
local state = call('HMGET', KEYS[1], 'epoch', 'erased')
local receipt = tonumber(call('GET', KEYS[2]) or 0)
if receipt > 0 and call('TTL', KEYS[2]) < ARGV[4] / 2 then
  try('EXPIRE', KEYS[2], ARGV[4])
end

if not state[2] and call('ZRANGEBYSCORE', KEYS[4], '-inf', '+inf', 'LIMIT', 0, 1)[1] then -- the log has outlived its stamp
  local time = redis.call('TIME')
  state[2] = string.format('%.0f', time[1] * 1000000 + time[2])
  call('HSET', KEYS[1], 'erased', state[2])
end

local digests, ages, more = {}, {}, 0
if state[2] and state[2] ~= ARGV[2] then
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  local after = now - ARGV[3]
  -- A stamp that went back belongs to a log that lost its tail.
  if ARGV[2] ~= '' and tonumber(ARGV[2]) < tonumber(state[2]) then after = math.max(after, tonumber(ARGV[2])) end
  local log = call('ZRANGEBYSCORE', KEYS[4], string.format('(%.0f', after), '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_ERASES)
  for i = 1, #log / 2 do
    digests[i], ages[i] = log[2 * i - 1], now - tonumber(log[2 * i])
  end
  if #digests == MOST_ERASES then
    state[2], more = string.format('%.0f', tonumber(log[#log])), 1
  end
end
return {receipt, state[1] or '', state[2] or '', proven(KEYS[3], ARGV[1]) and 1 or 0, digests, ages, more}
