-- Notes which members of the erase log had no marks. A set that has grown too large starts again.
-- Returns {how many were added}.
local setKey = takeKeys(1)
local ttl, mostMembers = takeArgs(2)

if call('SCARD', setKey) >= tonumber(mostMembers) then call('DEL', setKey) end
local added, marked = 0, {}
while argsLeft() > 0 do
  local logMember, hadNoMarks = takeArgs(2)
  if hadNoMarks == '1' then
    added = added + call('SADD', setKey, logMember)
  else
    marked[#marked + 1] = logMember
  end
end
-- These come after the additions, since a full Redis refuses only a script whose first write adds.
for _, logMember in ipairs(marked) do
  call('SREM', setKey, logMember)
end
if added > 0 then call('EXPIRE', setKey, ttl) end
return {added}
