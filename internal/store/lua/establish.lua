-- Writes the meta unless it exists. If the caller knew another one, history
-- from before the present one was created is gone.
-- KEYS: 1 meta.
-- ARGV: 1 the epoch that the caller knew, or '', then fields and values.
-- Returns {the meta}, as survey.lua does.
if call('HEXISTS', KEYS[1], 'format') == 0 then
  call('HSET', KEYS[1], unpack(ARGV, 2))
end
local meta = call('HMGET', KEYS[1], 'epoch', 'created', 'lost_at')
if ARGV[1] ~= '' and meta[1] ~= ARGV[1] and meta[2] and not meta[3] then
  call('HSET', KEYS[1], 'lost_at', meta[2])
end
return {table.concat(call('HGETALL', KEYS[1]), '\0')}
