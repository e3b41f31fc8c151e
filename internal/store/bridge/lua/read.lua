-- Reads part of a hand-written minute key.
-- KEYS: 1 the key.
-- ARGV: 1 the first byte, 2 the last.
-- Returns {the key's length, those bytes or '' if all are zero}.
local length = call('STRLEN', KEYS[1])
if length <= tonumber(ARGV[1]) or call('BITCOUNT', KEYS[1], ARGV[1], ARGV[2]) == 0 then
  return {length, ''}
end
return {length, call('GETRANGE', KEYS[1], ARGV[1], ARGV[2])}
