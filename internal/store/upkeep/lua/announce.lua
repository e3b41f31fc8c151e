-- Tells every process, also idle ones, to look at the erase logs. KEYS[1] is the meta.
-- The count lets them notice a Redis that has gone back to before a removal.
local function announceRemoval(token)
  local removals = tonumber(call('HGET', KEYS[1], 'removals') or 0) + 1
  call('HSET', KEYS[1], 'erase_notice', unique(token), 'removals', string.format('%.0f', removals))
end

