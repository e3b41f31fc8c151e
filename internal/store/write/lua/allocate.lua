-- Gives each of some distinct names an ordinal unless it has one, and keeps a reclaim from taking that.
-- Returns {receipt, epoch, ordinals handed out, the last allocation's tag, ordinals}.
local writer = openWriter()
local ordinalsKey, reclaimingKey = takeKeys(2)
local names = takeArgList(argsLeft())

if lacksOrdinals(writer.stateKey, ordinalsKey) then return redis.error_reply(STALE) end
local receipt, epoch = writer.begin()
if not receipt then return redis.error_reply(STALE) end

local handedOut, tag, reclaimer = unpack(call('HMGET', writer.stateKey, 'ordinals', 'tag', 'reclaimer'))
local first = tonumber(handedOut or 0)
local ordinals = call('HMGET', ordinalsKey, unpack(names))
local lines, fields = {}, {}
for i = 1, #names do
  if ordinals[i] then
    if reclaimer then call('SREM', reclaimingKey, ordinals[i]) end
    ordinals[i] = tonumber(ordinals[i])
  else
    ordinals[i] = first + #lines
    lines[#lines + 1] = names[i]
    fields[#fields + 1] = names[i]
    fields[#fields + 1] = string.format('%d', ordinals[i])
  end
end

if #lines > 0 then
  tag = string.sub(redis.sha1hex(unique(writer.token)), 1, 10)
  lines[#lines] = lines[#lines] .. '\t' .. tag
  local done = 0
  while done < #lines do
    local ordinal = first + done
    local block = digits(math.floor(ordinal / BLOCK_NAMES))
    local count = math.min(BLOCK_NAMES - ordinal % BLOCK_NAMES, #lines - done)
    local before = call('HGET', writer.namesKey, block) or ''
    call('HSET', writer.namesKey, block, before .. table.concat({unpack(lines, done + 1, done + count)}, '\n') .. '\n')
    done = done + count
  end
  redis.call('HSET', ordinalsKey, unpack(fields)) -- more arguments than miniredis can pass on twice
  call('HSET', writer.stateKey, 'ordinals', digits(first + #lines), 'tag', tag)
end
return {receipt, epoch, first + #lines, tag or '', ordinals}
