-- One visit of a backup or a restore to a lane. It can add entries to the erase log, and list those after a score.
-- Returns {receipt, a part of the erase log, 1 if more follows, a score that any later erase will pass,
-- erase version, epoch, the journal's head, fold mark}.
local session = openSession()
local logKey = takeKeys(1)
local listAfter, mostListed = takeArgs(2)

if not session.isCurrent then return redis.error_reply(STALE) end
local receipt = session.count()

local erased, epoch, head, folded = unpack(call('HMGET', session.stateKey, 'erased', 'epoch', 'head', 'folded'))
local now = nowInMicroseconds()
local eraseVersion = tonumber(erased or 0)

if argsLeft() > 0 then
  local logTTL = takeArgs(1)
  while argsLeft() > 0 do
    local score, member = takeArgs(2)
    -- Writers page through the log by score, so no two members may share one.
    while (call('ZRANGEBYSCORE', logKey, score, score)[1] or member) ~= member do
      score = digits(score - 1)
    end
    call('ZADD', logKey, 'GT', score, member)
    eraseVersion = math.max(eraseVersion, tonumber(score))
  end
  call('HSET', session.stateKey, 'erased', digits(eraseVersion))
  if call('TTL', logKey) < tonumber(logTTL) then session.expiry.expire(logKey, logTTL) end
end

local log, hasMore = readEraseLog(logKey, listAfter, tonumber(mostListed))
return {
  receipt, log, hasMore, math.min(math.max(now - 1, eraseVersion), MAX_SCORE), digits(eraseVersion), epoch or '',
  tonumber(head or 0), tonumber(folded or 0),
}
