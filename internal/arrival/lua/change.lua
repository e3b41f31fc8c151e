-- Changes a group in ways that add nothing, unless it has changed since it was read. Returns {1 if it did}.
local readVersion, newVersion, progress = takeArgs(3)
local trimThrough = takeArgs(1) -- the number of the last batch to delete, or 0
local entryCount = tonumber(takeArgs(1))
local entriesToRemove = takeArgList(entryCount)

if call('HGET', stateKey, 'version') ~= readVersion then return {0} end
removeEntries(entriesToRemove)
while argsLeft() > 0 do
  local number, batch = takeArgs(2)
  call('ZREMRANGEBYSCORE', recordKey, number, number)
  call('ZADD', recordKey, number, batch)
end
if trimThrough ~= '0' then call('ZREMRANGEBYSCORE', recordKey, '-inf', trimThrough) end
call('HSET', stateKey, 'version', newVersion, 'progress', progress)
return {1}
