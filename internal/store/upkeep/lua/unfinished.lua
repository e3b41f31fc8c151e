-- Looks for erases that are under way in a lane.
-- KEYS: 1 lane state, 2 the users being erased everywhere, 3 those being erased from one event.
-- Returns {1 if there are any, the seconds since a process last took them on}.
if call('SCARD', KEYS[2]) + call('SCARD', KEYS[3]) == 0 then return {0, 0} end
return {1, math.abs(redis.call('TIME')[1] - tonumber(call('HGET', KEYS[1], 'erasing_at') or 0))}
