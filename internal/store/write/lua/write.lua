-- Writes pages of one lane, each with its TTL, and appends one record of that.
-- KEYS: 1-4 for admit, 5 the index of plain pages, 6 scratch, 7 the journal, then the pages.
-- ARGV: 1-6 for admit, 7 the TTL of the index and the journal, 8 the length of the
--       prefix that index members leave out, then operations. Each is
--       its kind, its changes for the journal, and then, using up the pages in order:
--   bits     pages size count offset... (ttl closes)...
--   dense    pages (ttl closes)...          ORs in the scratch key, set beforehand
--   packed   expected-header value ttl     an empty value changes nothing
--   unfolded count page-number...          the state keeps the numbers, to rebuild the meta's list from
-- Returns {admitted, 1 if BITFIELD is missing, {page numbers}, {their problems}, the journal's head}.
local admitted = admit()
if not admitted then
  try('DEL', KEYS[6])
  return redis.error_reply(STALE)
end

local MOST_UNFOLDED = 2097152
local state = journalState()
if ARGV[9] == 'unfolded' and state.head - state.folded > MOST_UNFOLDED then
  try('DEL', KEYS[6])
  return redis.error_reply('BACKLOG the journal is full')
end
local stamp = newTag(ARGV[5])
call('HSET', KEYS[1], 'written', stamp) -- first, in case the script fails before its record

local FIRST_PAGE = 8
local page, arg = FIRST_PAGE, 9
local troubled, problems, lacksBitfield, indexed = {}, {}, 0, false

local function problem(text)
  troubled[#troubled + 1] = page - FIRST_PAGE
  problems[#problems + 1] = text
end

local function toPlainPages(count, write)
  for _ = 1, count do
    local key = KEYS[page]
    local length = try('STRLEN', key)
    if failed(length) then
      problem(length.err)
    else
      local reply = write(key, length)
      expiry.expire(key, ARGV[arg])
      if failed(reply) then problem(reply.err) end
      -- A spoilt index is for the packer to report: no mark depends on it.
      if length == 0 and not failed(try('ZADD', KEYS[5], ARGV[arg + 1], string.sub(key, ARGV[8] + 1))) then
        indexed = true
      end
    end
    page, arg = page + 1, arg + 2
  end
end

local function bits()
  local pages, size = tonumber(ARGV[arg + 1]), tonumber(ARGV[arg + 2])
  local first = arg + 4
  local last = first + ARGV[arg + 3] - 1
  local fields, n = {}, 0
  for i = first, last do
    fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'SET', 'u1', ARGV[i], '1'
    n = n + 4
  end
  arg = last + 1
  toPlainPages(pages, function(key, length)
    if length < size then
      local reply = try('SETRANGE', key, size - 1, '\0')
      if failed(reply) then return reply end
    end
    if lacksBitfield == 0 and not failed(try('BITFIELD', key, unpack(fields))) then
      return nil
    end
    lacksBitfield = 1
    for i = first, last do
      local reply = try('SETBIT', key, ARGV[i], '1')
      if failed(reply) then return reply end
    end
  end)
end

local function dense()
  local pages = tonumber(ARGV[arg + 1])
  arg = arg + 2
  if call('STRLEN', KEYS[6]) == 0 then -- a redirect has reordered the pipeline
    for _ = 1, pages do
      problem('CONFLICT')
      page, arg = page + 1, arg + 2
    end
    return
  end
  toPlainPages(pages, function(key)
    return try('BITOP', 'OR', key, key, KEYS[6])
  end)
  call('DEL', KEYS[6])
end

local function packed()
  local key = KEYS[page]
  local header = try('GETRANGE', key, 0, HEADER_END)
  if failed(header) then
    problem(header.err)
  elseif header ~= ARGV[arg + 1] then
    problem('CONFLICT')
  elseif ARGV[arg + 2] == '' then
    expiry.expire(key, ARGV[arg + 3])
  else
    expiry.set(key, ARGV[arg + 2], ARGV[arg + 3])
  end
  page, arg = page + 1, arg + 4
end

local sheetFields = {}

local function unfolded()
  local count = tonumber(ARGV[arg + 1])
  for i = arg + 2, arg + 1 + count do
    sheetFields[#sheetFields + 1] = LANE_SHEETS_FIELD .. ARGV[i]
    sheetFields[#sheetFields + 1] = '1'
  end
  arg = arg + 2 + count
end

local operations, changes = {bits = bits, dense = dense, packed = packed, unfolded = unfolded}, {}
while ARGV[arg] do
  local operation, change, problemsBefore = operations[ARGV[arg]], ARGV[arg + 1], #problems
  arg = arg + 1
  operation()
  if #problems == problemsBefore then
    changes[#changes + 1] = change
  elseif operation ~= packed then -- which may have written some of its pages
    changes[#changes + 1] = '\0'
  end
end
if indexed then expiry.expire(KEYS[5], ARGV[7]) end
local body = changes[2] and table.concat(changes) or changes[1] or '' -- Lua hashes every byte of a string that it makes
append(KEYS[7], state, stamp, body, ARGV[9] == 'unfolded', unpack(sheetFields))
expiry.expire(KEYS[7], ARGV[7])
return {admitted, lacksBitfield, troubled, problems, state.head}
