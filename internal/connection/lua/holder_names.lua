-- Returns the next cursor, and a page of the holders' names. It reads the state and not the leases,
-- since the embedded store skips members of a sorted set that changes during a scan.
local stateKey = takeKeys(1)
local cursor, count = takeArgs(2)

local page = call('HSCAN', stateKey, cursor, 'MATCH', 'holder:*', 'COUNT', count)
local names = {}
for i = 1, #page[2], 2 do names[#names + 1] = string.sub(page[2][i], #'holder:' + 1) end
return {page[1], names}
