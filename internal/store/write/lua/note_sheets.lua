-- Adds pages to the meta's list of those that have sheets. A count that is
-- missing or wrong stays so, since it shows that the list has to be rebuilt.
-- Returns {receipt, epoch, {}, {}, ''}, as register.lua does when it refuses nothing.
local writer = openWriter()
local newPages = takeArgList(argsLeft())

local receipt, epoch = writer.begin()
if not receipt then return redis.error_reply(STALE) end

local metaKey = writer.stateKey
local count, pages = string.match(call('HGET', metaKey, SHEETS_FIELD) or '', '^(%d*)(.*)$')
for _, page in ipairs(newPages) do
  if not string.find(pages .. ' ', ' ' .. page .. ' ', 1, true) then
    pages = pages .. ' ' .. page
    if count ~= '' then count = digits(tonumber(count) + 1) end
  end
end
call('HSET', metaKey, SHEETS_FIELD, count .. pages)
return {receipt, epoch, {}, {}, ''}
