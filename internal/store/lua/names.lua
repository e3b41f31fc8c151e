-- Reads blocks of names.
-- Returns {the blocks, with '' for a missing one}.
local namesKey = takeKeys(1)
local dictionaryVersions = takeArgs(1)
local blockNumbers = takeArgList(argsLeft())

if not hasVersions(namesKey, dictionaryVersions) then return redis.error_reply(STALE) end
local blocks = call('HMGET', namesKey, unpack(blockNumbers))
for i = 1, #blockNumbers do
  blocks[i] = blocks[i] or ''
end
return {blocks}
