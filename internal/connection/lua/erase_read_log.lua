-- Returns a part of a lane's erase log, and whether more may follow. It needs erase_log.lua.
-- The state's key is only for the check for a replica.
local _, logKey = takeKeys(2)
local after, most = takeArgs(2)

return {readEraseLog(logKey, after, tonumber(most))}
