-- Notes that all erases up to a time have reached connections, and forgets those that nobody will ask about again.
local stateKey, doneKey = takeKeys(2)
local checked, forgetBefore = takeArgs(2)

if call('HEXISTS', stateKey, 'epoch') == 1 then call('HSET', stateKey, 'erases_checked', checked) end
call('ZREMRANGEBYSCORE', doneKey, '-inf', forgetBefore)
return {}
