-- Replaces the zone and the retention, unless the namespace has been written to or revised.
-- A writer registers a page here before it writes it, under the erase version that it knows. So
-- either its entry stops this script, or the new version makes it read the new zone first.
-- Returns {the meta}, as one text with its fields and values parted by NUL.
local metaKey, eventsKey, defaultPagesKey = takeKeys(3)
local knownEpoch, knownRevision = takeArgs(2)
local fieldsAndValues = takeArgList(argsLeft())

local function mayReset()
  local epoch, revision = unpack(call('HMGET', metaKey, 'epoch', 'keep_revision'))
  if epoch ~= knownEpoch or (revision or '0') ~= knownRevision then return false end
  local fields = call('HGETALL', metaKey)
  for i = 1, #fields, 2 do
    if string.find(fields[i], '^lane:') and fields[i + 1] ~= '' then return false end
  end
  return call('SCARD', eventsKey) + call('HLEN', defaultPagesKey) == 0
end

if mayReset() then
  call('HSET', metaKey, unpack(fieldsAndValues))
  advanceEraseVersion(metaKey)
end
return {table.concat(call('HGETALL', metaKey), '\0')}
