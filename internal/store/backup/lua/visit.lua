-- One visit of a backup or a restore to a lane. Each is counted in a receipt,
-- so a later visit shows whether a failover has undone what came before.
-- KEYS: 1 lane state, 2 the receipt, 3 the erase log, 4 the expiry list.
-- ARGV: 1 the receipt so far, 2 its TTL, 3 the score after which to list the log,
--       4 how many entries to list, 5 the log's TTL, then (score, member) to add to it.
-- Returns {receipt, a score that any later erase will pass, erase stamp, epoch,
-- the journal's head, fold mark, {member, score, ...}}.
if tonumber(call('GET', KEYS[2]) or 0) < tonumber(ARGV[1]) then return redis.error_reply(STALE) end
local receipt, expiry = call('INCR', KEYS[2]), openExpiry(KEYS[4])
expiry.expire(KEYS[2], ARGV[2])

local function digits(number)
  return string.format('%.0f', number)
end

local state, time = call('HMGET', KEYS[1], 'erased', 'epoch', 'head', 'folded'), redis.call('TIME')
local stamp = tonumber(state[1] or 0)

if ARGV[6] then
  for arg = 6, #ARGV, 2 do
    -- Writers page through the log by score, so no two members may share one.
    local score = ARGV[arg]
    while (call('ZRANGEBYSCORE', KEYS[3], score, score)[1] or ARGV[arg + 1]) ~= ARGV[arg + 1] do
      score = digits(score - 1)
    end
    call('ZADD', KEYS[3], 'GT', score, ARGV[arg + 1])
    stamp = math.max(stamp, tonumber(score))
  end
  call('HSET', KEYS[1], 'erased', digits(stamp))
  if call('TTL', KEYS[3]) < tonumber(ARGV[5]) then expiry.expire(KEYS[3], ARGV[5]) end
end

local log = ARGV[4] == '0' and {} or call('ZRANGEBYSCORE', KEYS[3], '(' .. ARGV[3], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[4])
return {receipt, digits(math.max(time[1] * 1000000 + time[2] - 1, stamp)), digits(stamp), state[2] or '',
  tonumber(state[3] or 0), tonumber(state[4] or 0), log}
