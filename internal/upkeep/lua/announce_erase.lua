-- Tells every process, also idle ones, to look at the erase logs.
-- KEYS: 1 meta.
-- ARGV: 1 a token.
call('HSET', KEYS[1], 'erase_notice', unique(ARGV[1]))
return {}
