-- Looks for some users in some events, or without any IDs for everybody.
-- Returns 1 and the pairs that are connected, or 0 if those are too many or an event's users have been evicted.
-- The state's key is only for the check for a replica.
local _, eventsKey = takeKeys(2)
local most, idCount = takeArgs(2)
local ids = takeArgList(tonumber(idCount))
most = tonumber(most)

local found = {}
while keysLeft() > 0 do
  local usersKey, event = takeKeys(1), takeArgs(1)
  if call('EXISTS', usersKey) == 0 then
    if call('ZSCORE', eventsKey, event) then return {0, {}} end
  elseif ids[1] then
    for i, isConnected in ipairs(call('SMISMEMBER', usersKey, unpack(ids))) do
      if isConnected == 1 then found[#found + 1] = event .. '\t' .. ids[i] end
    end
  elseif call('SCARD', usersKey) <= most then
    for _, id in ipairs(call('SMEMBERS', usersKey)) do found[#found + 1] = event .. '\t' .. id end
  else
    return {0, {}}
  end
  if #found > most then return {0, {}} end
end
return {1, found}
