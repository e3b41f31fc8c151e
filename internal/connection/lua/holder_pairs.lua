-- Returns a holder's record or '', the next cursor, and a page of its pairs, each followed by the time of its join.
local stateKey, holderKey = takeKeys(2)
local holderName, cursor, count = takeArgs(3)

local page = call('HSCAN', holderKey, cursor, 'COUNT', count)
return {call('HGET', stateKey, 'holder:' .. holderName) or '', page[1], page[2]}
