-- Returns {the group's state, Redis's time in ms, the length of the stream, 1 if it is the process's turn to find}.
-- A process that asks for the turn keeps it for as long as it goes on asking. The turn only saves work.
local process = takeArgs(1) -- or '' not to ask
local turnMilliseconds = tonumber(takeArgs(1))

local now = nowInMilliseconds()
local id, finder, foundAt = unpack(call('HMGET', stateKey, 'id', 'finder', 'found_at'))
if not id then return {'', now, 0, 0} end
local hasTurn = process ~= '' and (finder == process or math.abs(now - tonumber(foundAt or 0)) > turnMilliseconds)
if hasTurn then call('HSET', stateKey, 'finder', process, 'found_at', digits(now)) end
return {stateText(), now, call('XLEN', streamKey), hasTurn and 1 or 0}
