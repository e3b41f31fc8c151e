-- Returns what readEraseLog does, for one part of a lane's erase log.
local logKey = takeKeys(1)
local after, most = takeArgs(2)

local log, hasMore = readEraseLog(logKey, after, tonumber(most))
return {log, hasMore}
