-- Notes that a process is at work on a change of retention. The lease only saves work.
-- KEYS: 1 meta.
-- ARGV: 1 is '1' to take it from whoever has it.
-- Returns {1 if it was taken}.
local LEASE_SECONDS = 30
local meta, now = call('HMGET', KEYS[1], 'keep_revision', 'keep_lease'), redis.call('TIME')[1]
if not meta[1] or (ARGV[1] ~= '1' and math.abs(now - tonumber(meta[2] or 0)) < LEASE_SECONDS) then return {0} end
call('HSET', KEYS[1], 'keep_lease', now)
return {1}
