-- Tells an erase how long to wait for writers that keep finding the lane's erase version changed.
-- Returns {milliseconds, which are negative if nobody has asked}.
local stateKey = takeKeys(1)

local now = nowInMilliseconds()
return {tonumber(call('HGET', stateKey, 'erases_wait') or 0) - now}
