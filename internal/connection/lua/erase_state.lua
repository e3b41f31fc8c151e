-- Returns whether the namespace has ever had connections, whether this user may change them, the time, and the
-- time up to which the erase log has been checked, both in microseconds. It changes nothing.
local stateKey, changesKey = takeKeys(2)

local epoch, checked = unpack(call('HMGET', stateKey, 'epoch', 'erases_checked'))
if not epoch then return {0, 0, 0, 0} end

-- No entry has this ID.
local refusal = failed(try('XDEL', changesKey, '0-1'))
if refusal and string.find(refusal, 'WRONGTYPE', 1, true) then call('XDEL', changesKey, '0-1') end
return {1, refusal and 0 or 1, nowInMicroseconds(), tonumber(checked or 0)}
