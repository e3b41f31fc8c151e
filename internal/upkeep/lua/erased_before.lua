-- Finds the users whom a lane knows without looking at any page.
-- KEYS: 1 lane state, 2 erase log, 3 ordinals.
-- ARGV: 1 is '1' if having an ordinal counts, then (member of the log, ID)...
-- Returns {the IDs that are in the log or have an ordinal}.
local known = {}
for arg = 2, #ARGV, 2 do
  -- This ZADD only reads the score. Redis users that were set up for 9ae9297 may not run ZSCORE.
  local isLogged = call('ZADD', KEYS[2], 'XX', 'INCR', '0', ARGV[arg])
  if isLogged or (ARGV[1] == '1' and call('HEXISTS', KEYS[3], ARGV[arg + 1]) == 1) then known[#known + 1] = ARGV[arg + 1] end
end
return {known}
