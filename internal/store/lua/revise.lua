-- Replaces the record of the retention, unless another process has revised it first.
-- Returns {1 if it was replaced}.
local metaKey = takeKeys(1)
local knownEpoch, latestReplaceable = takeArgs(2)
local fieldsAndValues = takeArgList(argsLeft())

local epoch, revision = unpack(call('HMGET', metaKey, 'epoch', 'keep_revision'))
if epoch ~= knownEpoch or tonumber(revision or 0) > tonumber(latestReplaceable) then return {0} end
call('HSET', metaKey, unpack(fieldsAndValues))
return {1}
