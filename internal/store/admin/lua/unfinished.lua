-- Looks for erases that are under way in a lane, from all events or from one. It needs lease.lua.
-- Returns {1 if there are any, 1 if a process has also taken them on lately}.
local stateKey, everywhereKey, fromEventsKey = takeKeys(3)
local leaseSeconds = takeArgs(1)

if call('SCARD', everywhereKey) + call('SCARD', fromEventsKey) == 0 then return {0, 0} end
local lease = openLease(stateKey, 'erasing_at', nowInSeconds())
return {1, lease.isHeld(leaseSeconds) and 1 or 0}
