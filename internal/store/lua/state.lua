-- Reads a lane's state.
-- Returns {one text with its fields and values parted by NUL}.
local stateKey = takeKeys(1)

return {table.concat(call('HGETALL', stateKey), '\0')}
