-- Reads a lane's state.
-- KEYS: 1 lane state.
-- Returns {its fields and values}.
return {table.concat(call('HGETALL', KEYS[1]), '\0')}
