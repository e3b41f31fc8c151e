-- Looks for erases that are under way in a lane, from all events or from one.
-- Returns {1 if there are any, the seconds since a process last took them on}.
local stateKey, everywhereKey, fromEventsKey = takeKeys(3)

if call('SCARD', everywhereKey) + call('SCARD', fromEventsKey) == 0 then return {0, 0} end
return {1, math.abs(nowInSeconds() - tonumber(call('HGET', stateKey, 'erasing_at') or 0))}
