-- Tells how much a lane holds. The counted key is the lane's ordinals, or for the meta lane the list of events.
-- Returns {its size, the journal's head, the fold mark, the erase log's size or -1 if the user may not ask}.
local stateKey, countedKey, logKey = takeKeys(3)
local countCommand = takeArgs(1)

local head, folded = unpack(call('HMGET', stateKey, 'head', 'folded'))
local erases = try('ZCARD', logKey)
return {call(countCommand, countedKey), tonumber(head or 0), tonumber(folded or 0), failed(erases) and -1 or erases}
