-- Writes the meta unless it exists. If the caller knew another one, history
-- from before the present one was created is gone.
-- Returns {the meta}, as one text with its fields and values parted by NUL.
local metaKey = takeKeys(1)
local knownEpoch = takeArgs(1) -- '' if the caller knew none
local fieldsAndValues = takeArgList(argsLeft())

if call('HEXISTS', metaKey, 'format') == 0 then
  call('HSET', metaKey, unpack(fieldsAndValues))
end
local epoch, created, lostAt = unpack(call('HMGET', metaKey, 'epoch', 'created', 'lost_at'))
if knownEpoch ~= '' and epoch ~= knownEpoch and created and not lostAt then
  call('HSET', metaKey, 'lost_at', created)
end
return {table.concat(call('HGETALL', metaKey), '\0')}
