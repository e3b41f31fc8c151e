-- Takes members of the erase log, each with its score, and returns the positions, from 0, of those
-- that have not reached connections. The state's key is only for the check for a replica.
local _, doneKey = takeKeys(2)
local members, scores = {}, {}
while argsLeft() > 0 do
  local i = #members + 1
  members[i], scores[i] = takeArgs(2)
end

local positions = {}
for i, doneAsOf in ipairs(call('ZMSCORE', doneKey, unpack(members))) do
  if tonumber(doneAsOf or 0) < tonumber(scores[i]) then positions[#positions + 1] = i - 1 end
end
return {positions}
