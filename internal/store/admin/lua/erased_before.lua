-- Finds the users whom a lane knows without looking at any page.
-- Returns {the IDs that were erased before or have an ordinal, the other IDs that are in the erase log}.
-- The state's key is not read. It comes first because the check for a replica needs a hash.
local _, logKey, ordinalsKey, neverMarkedKey = takeKeys(4)
local ordinalCounts = takeArgs(1) == '1'

local known, unknown = {}, {}
while argsLeft() > 0 do
  local logMember, id = takeArgs(2)
  -- This ZADD only reads the score. Redis users that were set up for 9ae9297 may not run ZSCORE.
  local isLogged = call('ZADD', logKey, 'XX', 'INCR', '0', logMember)
  local wasErased = isLogged and call('SISMEMBER', neverMarkedKey, logMember) == 0
  if wasErased or (ordinalCounts and call('HEXISTS', ordinalsKey, id) == 1) then
    known[#known + 1] = id
  elseif isLogged then
    unknown[#unknown + 1] = id
  end
end
return {known, unknown}
