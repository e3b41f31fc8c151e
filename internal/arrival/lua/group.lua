-- The opening of every script about one group. groupKeys in state.go lists the keys.
local stateKey, streamKey, recordKey, groupsKey = takeKeys(4)

-- The stream has one consumer group, and all callers go by one name in it. Only its leases tell them apart.
local GROUP, CONSUMER = 'rollcall', 'rollcall'

-- Returns the group's state as one text, which is empty if there is no such group.
local function stateText()
  return table.concat(call('HGETALL', stateKey), '\0')
end

-- Makes the stream, also after something else has removed it.
local function ensureStream()
  if call('EXISTS', streamKey) == 0 then redis.call('XGROUP', 'CREATE', streamKey, GROUP, '0', 'MKSTREAM') end
end

-- Acknowledges entries, and takes them out of the stream.
local function removeEntries(ids)
  if #ids == 0 or call('EXISTS', streamKey) == 0 then return end
  call('XACK', streamKey, GROUP, unpack(ids))
  call('XDEL', streamKey, unpack(ids))
end
