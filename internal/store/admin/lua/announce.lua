-- Tells every process, also idle ones, to look at the erase logs.
-- The count lets them notice a Redis that has gone back to before an erase or a drop.
local function announceRemoval(metaKey, token)
  local removals = tonumber(call('HGET', metaKey, 'removals') or 0) + 1
  call('HSET', metaKey, 'erase_notice', unique(token), 'removals', digits(removals))
end
