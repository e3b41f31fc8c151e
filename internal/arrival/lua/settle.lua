-- Acknowledges entries, starts their leases anew, or ends those. It passes over entries that are gone.
local action = takeArgs(1)
local ids = takeArgList(argsLeft())

if action == 'ack' then
  removeEntries(ids)
  return {}
end

local lease = call('HGET', stateKey, 'lease')
if not lease or call('XLEN', streamKey) == 0 then return {} end
local arguments = ids
table.insert(arguments, 'IDLE')
table.insert(arguments, action == 'release' and lease or '0')
table.insert(arguments, 'JUSTID')
call('XCLAIM', streamKey, GROUP, CONSUMER, 0, unpack(arguments))
return {}
