-- Finds the users whom a lane knows without looking at any page.
-- KEYS: 1 lane state, 2 erase log, 3 ordinals, 4 the log's members that never had marks.
-- ARGV: 1 is '1' if having an ordinal counts, then (member of the log, ID)...
-- Returns {the IDs that were erased before or have an ordinal, the other IDs that are in the log}.
local log, ordinals, neverMarked, ordinalCounts = KEYS[2], KEYS[3], KEYS[4], ARGV[1] == '1'
local known, unknown = {}, {}
for arg = 2, #ARGV, 2 do
  local member, id = ARGV[arg], ARGV[arg + 1]
  -- This ZADD only reads the score. Redis users that were set up for 9ae9297 may not run ZSCORE.
  local isLogged = call('ZADD', log, 'XX', 'INCR', '0', member)
  local wasErased = isLogged and call('SISMEMBER', neverMarked, member) == 0
  if wasErased or (ordinalCounts and call('HEXISTS', ordinals, id) == 1) then
    known[#known + 1] = id
  elseif isLogged then
    unknown[#unknown + 1] = id
  end
end
return {known, unknown}
