-- Tells a process what has happened to a lane.
-- KEYS: 1 lane state, 2 receipt, 3 names, 4 erase log, 5 the busy list, 6 the expiry list.
-- ARGV: 1 proofs, 2 the erase stamp that the process knows, 3 the age in
--       microseconds of the oldest mark it could hold, 4 the receipt's TTL,
--       5 how far the process has read the busy list, or -1 to leave it,
--       6 is '1' if the meta has no_ttl, 7 for how many milliseconds new erases should wait.
-- Returns {receipt, epoch, erase stamp, 1 if the proofs hold, {members of the erase log}, {their
-- ages in microseconds}, 1 if later erases follow that stamp,
-- {busy pages}, how far those reach, the retention's revision, the journal's head, 1 if the lane has no_ttl}. Ages, unlike times,
-- do not depend on two clocks agreeing.
local MOST_ERASES, MOST_BUSY = 1000, 500
local state = call('HMGET', KEYS[1], 'epoch', 'erased', 'busy', 'keep_revision', 'head', 'no_ttl', 'erases_wait')
if ARGV[6] == '1' and not state[6] then try('HSET', KEYS[1], 'no_ttl', '1') end
if ARGV[7] ~= '0' then
  local time = redis.call('TIME')
  local untilMs = time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[7]
  if untilMs > tonumber(state[7] or 0) then try('HSET', KEYS[1], 'erases_wait', string.format('%.0f', untilMs)) end
end

local receipt = tonumber(call('GET', KEYS[2]) or 0)
if receipt > 0 and (ARGV[6] == '1' or call('TTL', KEYS[2]) < ARGV[4] / 2) then
  openExpiry(KEYS[1], KEYS[6]).expire(KEYS[2], ARGV[4])
end

if not state[2] and call('ZRANGEBYSCORE', KEYS[4], '-inf', '+inf', 'LIMIT', 0, 1)[1] then -- the log has outlived its stamp
  local time = redis.call('TIME')
  state[2] = string.format('%.0f', time[1] * 1000000 + time[2])
  call('HSET', KEYS[1], 'erased', state[2])
end

local members, ages, more = {}, {}, 0
if state[2] and state[2] ~= ARGV[2] then
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  local after = now - ARGV[3]
  -- A stamp that went back belongs to a log that lost its tail.
  if ARGV[2] ~= '' and tonumber(ARGV[2]) < tonumber(state[2]) then after = math.max(after, tonumber(ARGV[2])) end
  local log = call('ZRANGEBYSCORE', KEYS[4], string.format('(%.0f', after), '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_ERASES)
  for i = 1, #log / 2 do
    members[i], ages[i] = log[2 * i - 1], now - tonumber(log[2 * i])
  end
  if #members == MOST_ERASES then
    state[2], more = string.format('%.0f', tonumber(log[#log])), 1
  end
end

local busy, listed, known = {}, tonumber(state[3] or 0), tonumber(ARGV[5])
if known >= 0 and known ~= listed then
  local members = try('ZRANGEBYSCORE', KEYS[5], '(' .. (known < listed and ARGV[5] or '0'), '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_BUSY)
  for i = 1, failed(members) and 0 or #members / 2 do
    busy[i] = members[2 * i - 1]
  end
  if #busy == MOST_BUSY then listed = tonumber(members[#members]) end
end
return {receipt, state[1] or '', state[2] or '', proven(KEYS[3], ARGV[1]) and 1 or 0, members, ages, more, busy, listed, tonumber(state[4] or 0),
  tonumber(state[5] or 0), state[6] and 1 or 0}
