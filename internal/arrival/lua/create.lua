-- Creates a group, unless it exists. Returns {its state}, which is empty if there are too many groups.
local name, mostGroups = takeArgs(2)
local fields = takeArgList(argsLeft())

if call('EXISTS', stateKey) == 1 then return {stateText()} end
if call('SISMEMBER', groupsKey, name) == 0 and call('SCARD', groupsKey) >= tonumber(mostGroups) then return {''} end
call('DEL', streamKey, recordKey)
-- This comes first, so that a user who may not use streams leaves no key behind.
ensureStream()
call('HSET', stateKey, unpack(fields))
call('SADD', groupsKey, name)
return {stateText()}
