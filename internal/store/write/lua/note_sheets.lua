-- Adds pages to the meta's list of those that have sheets. A count that is
-- missing or wrong stays so, since it shows that the list has to be rebuilt.
-- KEYS: 1-4 for admit.
-- ARGV: 1-6 for admit, then the pages.
-- Returns {admitted, {}, {}, ''}, as register.lua does when it refuses nothing.
local admitted = admit()
if not admitted then return redis.error_reply(STALE) end
local count, pages = string.match(call('HGET', KEYS[1], SHEETS_FIELD) or '', '^(%d*)(.*)$')
for at = 7, #ARGV do
  if not string.find(pages .. ' ', ' ' .. ARGV[at] .. ' ', 1, true) then
    pages = pages .. ' ' .. ARGV[at]
    if count ~= '' then count = string.format('%d', tonumber(count) + 1) end
  end
end
call('HSET', KEYS[1], SHEETS_FIELD, count .. pages)
return {admitted, {}, {}, ''}
