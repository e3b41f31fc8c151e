-- Reads part of a hand-written minute key.
-- Returns {the key's length, those bytes or '' if all are zero}.
local key = takeKeys(1)
local firstByte, lastByte = takeArgs(2)

local length = call('STRLEN', key)
if length <= tonumber(firstByte) or call('BITCOUNT', key, firstByte, lastByte) == 0 then
  return {length, ''}
end
return {length, call('GETRANGE', key, firstByte, lastByte)}
