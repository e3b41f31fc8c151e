-- Writes pages of one lane, each with its TTL.
-- KEYS: 1-3 for admit, 4 the index of plain pages, 5 scratch, then the pages.
-- ARGV: 1-6 for admit, 7 the index's TTL, 8 the length of the prefix that
--       index members leave out, then operations, which use up the pages in order:
--   bits   pages size count offset... (ttl closes)...
--   dense  pages (ttl closes)...          ORs in the scratch key, set beforehand
--   packed expected-header value ttl     an empty value changes nothing
-- Returns {admitted, 1 if BITFIELD is missing, {page numbers}, {their problems}}.
local admitted = admit()
if not admitted then
  try('DEL', KEYS[5])
  return redis.error_reply(STALE)
end
call('HSET', KEYS[1], 'written', unique(ARGV[5]))

local FIRST_PAGE = 6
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
      call('EXPIRE', key, ARGV[arg])
      if failed(reply) then problem(reply.err) end
      -- A spoilt index is for the packer to report: no mark depends on it.
      if length == 0 and not failed(try('ZADD', KEYS[4], ARGV[arg + 1], string.sub(key, ARGV[8] + 1))) then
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
  if call('STRLEN', KEYS[5]) == 0 then -- a redirect has reordered the pipeline
    for _ = 1, pages do
      problem('CONFLICT')
      page, arg = page + 1, arg + 2
    end
    return
  end
  toPlainPages(pages, function(key)
    return try('BITOP', 'OR', key, key, KEYS[5])
  end)
  call('DEL', KEYS[5])
end

local function packed()
  local key = KEYS[page]
  local header = try('GETRANGE', key, 0, HEADER_END)
  if failed(header) then
    problem(header.err)
  elseif header ~= ARGV[arg + 1] then
    problem('CONFLICT')
  elseif ARGV[arg + 2] == '' then
    call('EXPIRE', key, ARGV[arg + 3])
  else
    call('SET', key, ARGV[arg + 2], 'EX', ARGV[arg + 3])
  end
  page, arg = page + 1, arg + 4
end

local operations = {bits = bits, dense = dense, packed = packed}
while ARGV[arg] do
  operations[ARGV[arg]]()
end
if indexed then call('EXPIRE', KEYS[4], ARGV[7]) end
return {admitted, lacksBitfield, troubled, problems}
