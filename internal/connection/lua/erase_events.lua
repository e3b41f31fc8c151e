-- Returns a page of the events that anybody is connected to. The state's key is only for the check for a replica.
local _, eventsKey = takeKeys(2)
local from, most = takeArgs(2)

return {call('ZRANGEBYLEX', eventsKey, from, '+', 'LIMIT', '0', most)}
