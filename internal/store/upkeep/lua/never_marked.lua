-- Notes which members of the erase log had no marks. A set that has grown too large starts again.
-- KEYS: 1 the set of them.
-- ARGV: 1 its seconds to live, 2 the most members, then (member of the log, '1' if it had none)...
local set, seconds, mostMembers = KEYS[1], ARGV[1], tonumber(ARGV[2])
if call('SCARD', set) >= mostMembers then call('DEL', set) end
local added = 0
for arg = 3, #ARGV, 2 do
  if ARGV[arg + 1] == '1' then added = added + call('SADD', set, ARGV[arg]) end
end
-- After the additions, since a full Redis refuses only a script whose first write adds.
for arg = 3, #ARGV, 2 do
  if ARGV[arg + 1] ~= '1' then call('SREM', set, ARGV[arg]) end
end
if added > 0 then call('EXPIRE', set, seconds) end
return {added}
