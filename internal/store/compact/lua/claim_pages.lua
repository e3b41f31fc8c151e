-- Claims closed plain pages for one packer, by putting off the time at which the index says that each is due.
-- If the packer dies they come due again, and if two pack at once the second changes nothing.
-- Returns {the pages' members of the index}.
local indexKey = takeKeys(1)
local now, leaseEnd, mostPages = takeArgs(3)

local due = call('ZRANGEBYSCORE', indexKey, '-inf', now, 'LIMIT', 0, mostPages)
for _, page in ipairs(due) do
  call('ZADD', indexKey, leaseEnd, page)
end
return {due}
