-- Deletes entries of the stream. The state's key is only for the check for a replica.
local _, changesKey = takeKeys(2)

return {call('XDEL', changesKey, takeArgs(argsLeft()))}
