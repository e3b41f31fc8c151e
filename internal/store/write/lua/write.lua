-- Writes pages of one lane, each with its TTL, and appends one record of that to the journal.
-- After the inputs below come operations. Each has a kind, its changes for the journal, and then
-- the inputs that the function of that kind takes.
-- Returns {receipt, epoch, 1 if BITFIELD is missing, {the numbers of the pages that had a problem},
-- {their problems}, the journal's head, its fold mark}.
local writer = openWriter()
local indexKey, uploadKey, scratchKey, journalKey = takeKeys(4)
-- The members of the index of plain pages are their keys without the prefix.
local journalTTL, plainPrefixLength, hasUnfolded = takeArgs(3)
hasUnfolded = hasUnfolded == '1'

local receipt, epoch = writer.begin()
if not receipt then
  try('DEL', uploadKey)
  return redis.error_reply(STALE)
end

local MOST_UNFOLDED = 2097152
local expiry = writer.expiry
local journal = openJournal(writer.stateKey, journalKey)
if hasUnfolded and journal.head - journal.folded > MOST_UNFOLDED then
  try('DEL', uploadKey)
  return redis.error_reply('BACKLOG the journal is full')
end
local tag = newTag(writer.token)
-- This comes before any page, in case the script fails before its record.
if keysLeft() > 0 then call('HSET', writer.stateKey, 'written', tag) end

local pageNumber = -1 -- of the page at hand, from 0
local troubled, problems = {}, {}
local lacksBitfield, hasIndexed = false, false
local sheetFields = {}

local function takePage()
  pageNumber = pageNumber + 1
  return takeKeys(1)
end

local function noteProblem(text)
  troubled[#troubled + 1] = pageNumber
  problems[#problems + 1] = text
end

local function isWrongType(reply)
  return failed(reply) and string.find(reply.err, 'WRONGTYPE', 1, true)
end

-- Takes some plain pages, and calls write for each.
local function writePlainPages(pageCount, dropsTTL, write)
  local NO_TTL, NO_KEY = -1, -2
  for _ = 1, tonumber(pageCount) do
    local key = takePage()
    local ttl, closesAt = takeArgs(2)
    local ttlBefore = call('TTL', key)
    local reply = write(key)
    if failed(reply) then noteProblem(reply.err) end
    if not isWrongType(reply) then expiry.renew(key, ttl, dropsTTL and NO_TTL or ttlBefore) end
    if ttlBefore == NO_KEY then
      -- A spoilt index is for the packer to report: no mark depends on it.
      local added = try('ZADD', indexKey, closesAt, string.sub(key, plainPrefixLength + 1))
      hasIndexed = hasIndexed or not failed(added)
    end
  end
end

-- Takes some offsets, and returns a function that sets their bits in a key and returns any error.
local function takeBits()
  local offsets = takeArgList((takeArgs(1)))
  local fields, n = {}, 0
  for i = 1, #offsets do
    fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'SET', 'u1', offsets[i], '1'
    n = n + 4
  end
  return function(key)
    if #offsets > 1 and not lacksBitfield then
      local reply = try('BITFIELD', key, unpack(fields))
      if not failed(reply) then return nil end
      if isWrongType(reply) then return reply end
      lacksBitfield = true
    end
    for i = 1, #offsets do
      local reply = try('SETBIT', key, offsets[i], '1')
      if failed(reply) then return reply end
    end
  end
end

-- Takes some plain pages, ORs a key into each, and deletes that key.
local function mergeInto(pageCount, sourceKey)
  writePlainPages(pageCount, true, function(key)
    return try('BITOP', 'OR', key, key, sourceKey)
  end)
  call('DEL', sourceKey)
end

-- A script that has failed half way may have left other users in the scratch key.
local function emptyScratchKey()
  call('SET', scratchKey, '', 'EX', '30')
end

local operations = {}

-- Sets some bits in plain pages, which first grow to the given size.
function operations.bits()
  local pageCount, size = takeArgs(2)
  local setBits = takeBits()
  size = tonumber(size)
  writePlainPages(pageCount, false, function(key)
    local length = size > 0 and try('STRLEN', key) or 0
    if failed(length) then return length end
    if length < size then
      local reply = try('SETRANGE', key, size - 1, '\0')
      if failed(reply) then return reply end
    end
    return setBits(key)
  end)
end

-- Sets some bits in the scratch key, and ORs that into plain pages.
function operations.mergeBits()
  local pageCount = takeArgs(1)
  local setBits = takeBits()
  emptyScratchKey()
  local failure = setBits(scratchKey)
  if failure then error(failure.err) end
  mergeInto(pageCount, scratchKey)
end

-- Puts some bytes at an offset of the scratch key, and ORs that into plain pages.
function operations.mergeRange()
  local pageCount, start, bytes = takeArgs(3)
  emptyScratchKey()
  call('SETRANGE', scratchKey, start, bytes)
  mergeInto(pageCount, scratchKey)
end

-- ORs the upload, which was set just ahead of the script, into plain pages.
function operations.mergeUpload()
  local pageCount = takeArgs(1)
  if call('STRLEN', uploadKey) > 0 then return mergeInto(pageCount, uploadKey) end
  for _ = 1, tonumber(pageCount) do -- a redirect has reordered the pipeline
    takePage()
    takeArgs(2)
    noteProblem('CONFLICT')
  end
end

-- Replaces a packed page if it still has the header that was read. An empty value only renews its TTL.
function operations.packed()
  local key = takePage()
  local expectedHeader, value, ttl = takeArgs(3)
  local isUnchanged, problem = hasHeader(try, key, expectedHeader)
  if problem then
    noteProblem(problem)
  elseif not isUnchanged then
    noteProblem('CONFLICT')
  elseif value == '' then
    expiry.expire(key, ttl)
  else
    expiry.set(key, value, ttl)
  end
end

-- Writes no page, since its users go into the journal alone. The state keeps the
-- numbers of their pages, from which the meta's list of sheets can be rebuilt.
function operations.unfolded()
  local count = takeArgs(1)
  for _, number in ipairs(takeArgList(count)) do
    sheetFields[#sheetFields + 1] = LANE_SHEETS_FIELD .. number
    sheetFields[#sheetFields + 1] = '1'
  end
end

local changes = {}
while argsLeft() > 0 do
  local kind, change = takeArgs(2)
  local problemsBefore = #problems
  operations[kind]()
  if #problems == problemsBefore then
    changes[#changes + 1] = change
  elseif kind ~= 'packed' then -- it may have written some of its pages, which a zero byte tells readers
    changes[#changes + 1] = '\0'
  end
end
if hasIndexed then expiry.renew(indexKey, journalTTL) end

-- A single change is not copied, because Lua hashes every byte of a string that it makes.
local body = changes[2] and table.concat(changes) or changes[1] or ''
appendRecord(journal, tag, body, hasUnfolded, unpack(sheetFields))
expiry.renew(journalKey, journalTTL)
return {receipt, epoch, lacksBitfield and 1 or 0, troubled, problems, journal.head, journal.folded}
