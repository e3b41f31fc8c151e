-- Tells how far a lane's pages can reach.
-- KEYS: 1 lane state.
-- Returns {1 if it was ever written to, ordinals handed out}.
local state = call('HMGET', KEYS[1], 'epoch', 'ordinals')
return {state[1] and 1 or 0, tonumber(state[2] or 0)}
