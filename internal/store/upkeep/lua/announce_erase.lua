-- Announces an erase.
-- KEYS: 1 meta.
-- ARGV: 1 a token.
announceRemoval(ARGV[1])
return {}
