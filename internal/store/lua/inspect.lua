-- Tells a process what has happened to a lane.
-- KEYS: 1 lane state, 2 receipt, 3 names, 4 erase log.
-- ARGV: 1 proofs, 2 the erase stamp that the process knows, 3 the age in
--       microseconds of the oldest mark it could hold, 4 the receipt's TTL.
-- Returns {receipt, epoch, erase stamp, 1 if the proofs hold, {digest, age in
-- microseconds, ...}}. Ages, unlike times, do not depend on two clocks agreeing.
local state = redis.call('HMGET', KEYS[1], 'epoch', 'erased')
local receipt = tonumber(redis.call('GET', KEYS[2]) or 0)
if receipt > 0 and redis.call('TTL', KEYS[2]) < ARGV[4] / 2 then
  redis.pcall('EXPIRE', KEYS[2], ARGV[4])
end

local erasures = {}
if state[2] and state[2] ~= ARGV[2] then
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  local after = now - ARGV[3]
  -- A stamp that went back belongs to a log that lost its tail.
  if ARGV[2] ~= '' and tonumber(ARGV[2]) < tonumber(state[2]) then after = math.max(after, tonumber(ARGV[2])) end
  erasures = redis.call('ZRANGEBYSCORE', KEYS[4], string.format('(%.0f', after), '+inf', 'WITHSCORES')
  for i = 2, #erasures, 2 do
    erasures[i] = now - tonumber(erasures[i])
  end
end
return {receipt, state[1] or '', state[2] or '', proven(KEYS[3], ARGV[1]) and 1 or 0, erasures}
