-- Changes the state's erased field, so that no process joins anybody before it has heard of the erase.
-- Returns whether there is a state.
local stateKey = takeKeys(1)
local token = takeArgs(1)

if call('HLEN', stateKey) == 0 then return {0} end
call('HSET', stateKey, 'erased', unique(token))
return {1}
