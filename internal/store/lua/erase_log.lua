-- Reads one part of a lane's erase log: at most so many entries with a score above the given one.
-- Returns {member, score, ...}, and 1 if more may follow, else 0. A script's reply begins with
-- these two, for store.ReadEraseLogs.
local function readEraseLog(logKey, after, most)
  if most == 0 then return {}, 0 end
  local log = call('ZRANGEBYSCORE', logKey, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, most)
  return log, #log == 2 * most and 1 or 0
end
