-- Tells every process, also idle ones, to look at the erase logs.
-- KEYS: 1 meta.
-- ARGV: 1 a token.
redis.call('HDEL', KEYS[1], 'erase_notice') -- first, so that a full Redis lets the script go on
redis.call('HSET', KEYS[1], 'erase_notice', unique(ARGV[1]))
return {}
