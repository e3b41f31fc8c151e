-- Sets a field of the meta, unless another process has changed it since the caller read it.
-- Returns {the time of the latest loss, or 0}.
local metaKey = takeKeys(1)
local field, expected, value = takeArgs(3)
local newLostAt = takeArgs(1) -- the time if the change shows a loss, or else 0

local format, current, lostAt = unpack(call('HMGET', metaKey, 'format', field, 'lost_at'))
lostAt = tonumber(lostAt or 0)
if format and (current or '') == expected then
  call('HSET', metaKey, field, value)
  if tonumber(newLostAt) > lostAt then
    call('HSET', metaKey, 'lost_at', newLostAt)
    lostAt = tonumber(newLostAt)
  end
end
return {lostAt}
