-- Tells an erase how long to wait for writers that keep finding the lane's erase stamp changed.
-- KEYS: 1 lane state.
-- Returns {milliseconds, which are negative if nobody has asked}.
local time = redis.call('TIME')
return {tonumber(call('HGET', KEYS[1], 'erases_wait') or 0) - time[1] * 1000 - math.floor(time[2] / 1000)}
