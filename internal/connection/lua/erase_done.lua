-- Notes that the erases of some members of the erase log, up to a time, have reached connections.
-- It leaves a receipt for Runner.Confirm. The state's key is only for the check for a replica.
local _, doneKey, receiptKey = takeKeys(3)
local asOf, ttl = takeArgs(2)

local scoresAndMembers = {}
for i, member in ipairs(takeArgList(argsLeft())) do
  scoresAndMembers[2 * i - 1], scoresAndMembers[2 * i] = asOf, member
end
call('ZADD', doneKey, 'GT', unpack(scoresAndMembers))
call('EXPIRE', doneKey, ttl)
call('SET', receiptKey, '1', 'EX', ttl)
return {}
