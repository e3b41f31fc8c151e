-- Leases closed plain pages to one packer. The lease only saves work: if the
-- packer dies it runs out, and if two pack at once the second changes nothing.
-- KEYS: 1 the index of plain pages.
-- ARGV: 1 now, 2 the end of the lease, 3 the most pages.
local due = call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
for _, page in ipairs(due) do
  call('ZADD', KEYS[1], ARGV[2], page)
end
return {due}
