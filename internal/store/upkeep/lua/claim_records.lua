-- Trims a lane's journal, and leases its unfolded records to one process. The
-- lease only saves work: a failover can keep it and lose the records.
-- KEYS: 1 lane state, 2 the journal, 3 the users being erased.
-- ARGV: 1 now, 2 is '1' to ignore the lease, 3 the most bytes to return.
-- Returns {head, its tag, fold mark, erase stamp, {users being erased}, 1 if there is work, {records},
-- the retention's revision}.
local LEASE_SECONDS, TRIM_SECONDS = 4, 90
local state, own = journalState(), call('HMGET', KEYS[1], 'erased', 'lease', 'trim', 'keep_revision')

-- What is older than the head at the last trim goes at the next.
local trimTo, trimmedAt = string.match(own[3] or '0 0', '(%d+) (%d+)')
if state.head > 0 and ARGV[1] - trimmedAt >= TRIM_SECONDS then
  local removed = call('ZREMRANGEBYSCORE', KEYS[2], '-inf', digits(math.min(tonumber(trimTo), state.folded)))
  if removed > 0 or tonumber(trimTo) ~= state.head then call('HSET', KEYS[1], 'trim', digits(state.head) .. ' ' .. ARGV[1]) end
end

local reply = {state.head, state.last, state.folded, own[1] or '', call('SMEMBERS', KEYS[3]), 0, {}, tonumber(own[4] or 0)}
if state.folded < state.head then
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  if ARGV[2] == '1' or math.abs(now - tonumber(own[2] or 0)) >= LEASE_SECONDS * 1000 then
    call('HSET', KEYS[1], 'lease', digits(now))
    reply[6], reply[7] = 1, recordsAfter(KEYS[2], digits(state.folded), ARGV[3])
  end
end
return reply
