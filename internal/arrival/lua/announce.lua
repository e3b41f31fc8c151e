-- Adds a batch to the record and its users to the stream, unless the group has changed since it was read.
-- Returns {1 if it did}.
local readVersion, newVersion, progress = takeArgs(3)
local number, batch = takeArgs(2)
local idStart, minute = takeArgs(2)
local users = takeArgList(argsLeft())

if call('HGET', stateKey, 'version') ~= readVersion then return {0} end
ensureStream()
local FIRST_SUFFIX = 1000 -- so that all suffixes have four digits
for i, user in ipairs(users) do
  redis.call('XADD', streamKey, idStart .. (FIRST_SUFFIX + i), 'id', user, 'at', minute)
end
call('ZADD', recordKey, number, batch)
call('HSET', stateKey, 'version', newVersion, 'progress', progress)
return {1}
