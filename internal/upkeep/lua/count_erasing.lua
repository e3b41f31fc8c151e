-- KEYS: 1 the users being erased.
-- Returns {how many there are}.
return {call('SCARD', KEYS[1])}
