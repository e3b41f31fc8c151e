-- Reads the changes since a position in the stream. If that leaves room in the reply, it goes on to
-- the events of some patterns, and then to the users of some events. It writes nothing, unless it finds damage.
local state, changes, events = takeKeys(3)
local knownEpoch, position, from, room, patternCount = takeArgs(5)
room = tonumber(room)

-- An entry may be large, so few are read at a time.
local ENTRIES_AT_ONCE = 8
local ITEMS_AT_ONCE = 1000
-- Reading an item takes about as long as sending this many bytes.
local ITEM_COST = 32

local found = call('HMGET', state, 'epoch', 'head', 'lost_at', 'damaged')
local epoch, head, lostAt = found[1] or '', found[2] or '0-0', tonumber(found[3] or '0')
local isDamaged = found[4] ~= false

-- Returns the ID, the ID before, the joined pairs and the left pairs of each entry, all parted by NUL.
local function readEntries()
  local texts = {}
  while position ~= head and room > 0 do
    local entries = call('XRANGE', changes, from, '+', 'COUNT', ENTRIES_AT_ONCE)
    for _, entry in ipairs(entries) do
      local fields = entry[2]
      local previous, joined, left = fields[2], fields[4], fields[6]
      position = entry[1]
      texts[#texts + 1] = table.concat({position, previous, joined, left}, '\0')
      room = room - #joined - #left - ITEM_COST
    end
    if #entries < ENTRIES_AT_ONCE then break end
    local milliseconds, number = string.match(position, '(%d+)%-(%d+)')
    from = milliseconds .. '-' .. digits(number + 1)
  end
  return table.concat(texts, '\0')
end

-- Returns the items as lines, and takes their room.
local function lines(items)
  local text = table.concat(items, '\n')
  room = room - #text - (#items + 1) * ITEM_COST
  return text
end

-- Returns two items for each pattern: a page of its events, and whether more may follow.
local function listEvents()
  local listings = {}
  for _ = 1, tonumber(patternCount) do
    local first, last = takeArgs(2)
    if room > 0 then
      local names = call('ZRANGEBYLEX', events, first, last, 'LIMIT', 0, ITEMS_AT_ONCE)
      listings[#listings + 1] = lines(names)
      listings[#listings + 1] = #names == ITEMS_AT_ONCE and 1 or 0
    end
  end
  return listings
end

-- Returns three items for each event: some of its users, the cursor for more, and how many it has.
local function scanUsers()
  local pages = {}
  while keysLeft() > 0 and room > 0 do
    local users, event, cursor = takeKeys(1), takeArgs(2)
    local size = call('SCARD', users)
    if size == 0 and call('ZSCORE', events, event) then
      isDamaged = true
      try('HSET', state, 'damaged', '1') -- the answer must not fail on a full Redis
    end
    local texts = {}
    while size > 0 and room > 0 do
      local scanned = call('SSCAN', users, cursor, 'COUNT', ITEMS_AT_ONCE)
      cursor = scanned[1]
      texts[#texts + 1] = lines(scanned[2])
      if cursor == '0' then break end
    end
    pages[#pages + 1] = table.concat(texts, '\n')
    pages[#pages + 1] = cursor
    pages[#pages + 1] = size
  end
  return pages
end

local entries = ''
if position ~= '' and (knownEpoch == epoch or knownEpoch == '') then
  entries = readEntries()
end
local listings = listEvents()
local pages = scanUsers()
local now = (lostAt > 0 or isDamaged) and nowInMilliseconds() or 0
if isDamaged then lostAt = now end -- a key is missing, and the others are about to be deleted
return {epoch, head, lostAt, now, entries, listings, pages}
