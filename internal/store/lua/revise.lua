-- Replaces the record of the retention, unless another process has revised it first.
-- KEYS: 1 meta.
-- ARGV: 1 its epoch, 2 the latest revision that may be replaced, then fields and values.
-- Returns {1 if it was replaced}.
local meta = call('HMGET', KEYS[1], 'epoch', 'keep_revision')
if meta[1] ~= ARGV[1] or tonumber(meta[2] or 0) > tonumber(ARGV[2]) then return {0} end
call('HSET', KEYS[1], unpack(ARGV, 3))
return {1}
