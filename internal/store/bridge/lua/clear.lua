-- Clears bits of a hand-written minute key, without creating or growing it.
-- KEYS: 1 the key.
-- ARGV: the offsets.
for _, offset in ipairs(ARGV) do
  if call('GETBIT', KEYS[1], offset) == 1 then call('SETBIT', KEYS[1], offset, '0') end
end
return {}
