-- Records when Redis's count of evicted keys was last seen to have changed.
-- KEYS: 1 meta.
-- ARGV: 1 the count, 2 now, 3 is '1' if a first count is no mere baseline.
-- Returns {that time, or 0}.
local meta = call('HMGET', KEYS[1], 'evictions', 'evicted_at')
local at = tonumber(meta[2] or 0)
if meta[1] ~= ARGV[1] then
  if meta[1] or ARGV[3] == '1' then at = math.max(at, tonumber(ARGV[2])) end
  try('HSET', KEYS[1], 'evictions', ARGV[1], 'evicted_at', string.format('%d', at))
end
return {at}
