-- Sets a field of the meta, unless another process got there first.
-- KEYS: 1 meta.
-- ARGV: 1 the field, 2 its value as the caller saw it, 3 its new
--       value, 4 the time if this shows a loss, else 0.
-- Returns the time of the latest loss, or 0.
local meta = call('HMGET', KEYS[1], 'format', ARGV[1], 'lost_at')
local lostAt = tonumber(meta[3] or 0)
if meta[1] and (meta[2] or '') == ARGV[2] then
  call('HSET', KEYS[1], ARGV[1], ARGV[3])
  if tonumber(ARGV[4]) > lostAt then
    call('HSET', KEYS[1], 'lost_at', ARGV[4])
    lostAt = tonumber(ARGV[4])
  end
end
return {lostAt}
