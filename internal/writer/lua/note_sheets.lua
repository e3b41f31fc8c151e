-- Adds pages to those that have sheets.
-- KEYS: 1-3 for admit.
-- ARGV: 1-6 for admit, then (field, page number)...
-- Returns {admitted, {}, {}}, as register.lua does when it refuses nothing.
local admitted = admit()
if not admitted then return redis.error_reply(STALE) end
for at = 7, #ARGV, 2 do
  local numbers = call('HGET', KEYS[1], ARGV[at]) or ''
  if numbers ~= '' and string.sub(numbers, -1) ~= ' ' then numbers = numbers .. ' ' end
  if not string.find(' ' .. numbers, ' ' .. ARGV[at + 1] .. ' ', 1, true) then
    call('HSET', KEYS[1], ARGV[at], numbers .. ARGV[at + 1] .. ' ')
  end
end
return {admitted, {}, {}}
