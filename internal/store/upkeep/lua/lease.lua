-- Notes in a field of the meta that a process is at work on a task. The lease only saves work.
-- A lease of 0 seconds is taken from whoever has it.
-- Returns {1 if it was taken}.
local metaKey = takeKeys(1)
local field, seconds = takeArgs(2)

local format, takenAt = unpack(call('HMGET', metaKey, 'format', field))
local now = nowInSeconds()
if not format or math.abs(now - tonumber(takenAt or 0)) < tonumber(seconds) then return {0} end
call('HSET', metaKey, field, now)
return {1}
