-- Stores a summary if its days still have the headers that they were read with. It needs summary.lua.
-- The session guards an erase version at which no erase or drop was under way, so none is now.
-- Returns {receipt, 1 if it was stored}.
local session = openSession()
local listKey = takeKeys(1)
local summary = takeSummary()
local headersRead, value, ttl = takeArgs(3) -- the value is empty if the summary would save too little

if not session.isCurrent then return redis.error_reply(STALE) end
local receipt = session.count()
if headersOfDays(summary) ~= headersRead then return {receipt, 0} end
call('HSET', listKey, summary.name, '') -- first, so that no summary exists that an erase would not find
if value == '' then
  redis.call('DEL', summary.key)
else
  redis.call('SET', summary.key, value, 'EX', ttl)
end
call('HSET', listKey, summary.name, hashOfSummary(summary, headersRead))
return {receipt, 1}
