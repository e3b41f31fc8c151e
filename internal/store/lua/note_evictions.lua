-- Records when Redis's count of evicted keys was last seen to have changed.
-- KEYS: 1 meta.
-- ARGV: 1 the count, 2 now.
-- Returns {that time}.
local meta = call('HMGET', KEYS[1], 'evictions', 'evicted_at')
if meta[1] == ARGV[1] and meta[2] then return {tonumber(meta[2])} end
local at = string.format('%d', math.max(tonumber(ARGV[2]), tonumber(meta[2] or 0)))
call('HSET', KEYS[1], 'evictions', ARGV[1], 'evicted_at', at)
return {tonumber(at)}
