-- Returns the next cursor, and a page of holders, each followed by the end of its lease.
local leasesKey = takeKeys(1)
local cursor, count = takeArgs(2)

return call('ZSCAN', leasesKey, cursor, 'COUNT', count)
