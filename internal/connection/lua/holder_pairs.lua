-- Returns a holder's record or '', the next cursor, and a page of its pairs, each followed by the time of its join.
-- Those are the lines of one text, which costs Redis much less than a list.
local stateKey, holderKey = takeKeys(2)
local holderName, cursor, count = takeArgs(3)

local page = call('HSCAN', holderKey, cursor, 'COUNT', count)
return {call('HGET', stateKey, 'holder:' .. holderName) or '', page[1], table.concat(page[2], '\n')}
