-- Notes that a process is at work on a task. The lease only saves work.
-- KEYS: 1 meta.
-- ARGV: 1 the task's field, 2 the lease's seconds, or 0 to take it from whoever has it.
-- Returns {1 if it was taken}.
local meta, now = call('HMGET', KEYS[1], 'format', ARGV[1]), redis.call('TIME')[1]
if not meta[1] or math.abs(now - tonumber(meta[2] or 0)) < tonumber(ARGV[2]) then return {0} end
call('HSET', KEYS[1], ARGV[1], now)
return {1}
