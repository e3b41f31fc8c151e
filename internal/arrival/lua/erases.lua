-- Tells a group what has been erased in a lane.
-- Returns {a part of the erase log, 1 if more follows, the erase version up to which the log has been read}.
local stateKey, logKey = takeKeys(2)
local knownVersion = takeArgs(1) -- or '' to read only the version

local MOST_ERASES = 1000
local version = call('HGET', stateKey, 'erased') or '0'
if knownVersion == '' or knownVersion == version then return {{}, 0, version} end
local log, hasMore = readEraseLog(logKey, knownVersion, MOST_ERASES)
if hasMore == 1 then version = digits(tonumber(log[#log])) end
return {log, hasMore, version}
