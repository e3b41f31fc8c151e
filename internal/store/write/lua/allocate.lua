-- Gives each of some distinct names an ordinal unless it has one, and keeps a reclaim from taking that.
-- KEYS: 1-4 for admit, 5 ordinals, 6 those marked by a reclaim.
-- ARGV: 1-6 for admit, then names.
-- Returns {admitted, ordinals handed out, the last allocation's tag, ordinals}.
local admitted = not lacksOrdinals(KEYS[5]) and admit()
if not admitted then return redis.error_reply(STALE) end

local state = call('HMGET', KEYS[1], 'ordinals', 'tag', 'reclaimer')
local first, tag = tonumber(state[1] or 0), state[2] or ''
local ordinals = call('HMGET', KEYS[5], unpack(ARGV, 7))
local lines, fields = {}, {}
for i = 1, #ARGV - 6 do
  if ordinals[i] then
    if state[3] then call('SREM', KEYS[6], ordinals[i]) end
    ordinals[i] = tonumber(ordinals[i])
  else
    ordinals[i] = first + #lines
    lines[#lines + 1] = ARGV[i + 6]
    fields[#fields + 1] = ARGV[i + 6]
    fields[#fields + 1] = string.format('%d', ordinals[i])
  end
end

if #lines > 0 then
  tag = string.sub(redis.sha1hex(unique(ARGV[5])), 1, 10)
  lines[#lines] = lines[#lines] .. '\t' .. tag
  local done = 0
  while done < #lines do
    local ordinal = first + done
    local block = string.format('%d', math.floor(ordinal / BLOCK_NAMES))
    local count = math.min(BLOCK_NAMES - ordinal % BLOCK_NAMES, #lines - done)
    local before = call('HGET', KEYS[3], block) or ''
    call('HSET', KEYS[3], block, before .. table.concat({unpack(lines, done + 1, done + count)}, '\n') .. '\n')
    done = done + count
  end
  redis.call('HSET', KEYS[5], unpack(fields)) -- more arguments than miniredis can pass on twice
  call('HSET', KEYS[1], 'ordinals', string.format('%d', first + #lines), 'tag', tag)
end
return {admitted, first + #lines, tag, ordinals}
