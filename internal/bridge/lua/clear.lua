-- Clears one bit of a hand-written minute key, without creating or growing it.
-- KEYS: 1 the key.
-- ARGV: 1 the offset.
if call('GETBIT', KEYS[1], ARGV[1]) == 1 then call('SETBIT', KEYS[1], ARGV[1], '0') end
return {}
