-- Takes a lease in the meta, unless another process has it. It needs lease.lua.
-- Returns {1 if it was taken}.
local metaKey = takeKeys(1)
local field, seconds = takeArgs(2)

-- A lease alone must not bring a lost meta back into being.
if not call('HGET', metaKey, 'format') then return {0} end
local lease = openLease(metaKey, field, nowInSeconds())
if lease.isHeld(seconds) then return {0} end
lease.take()
return {1}
