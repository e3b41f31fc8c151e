-- Finds bits of a packed page without reading all of it: a portable roaring
-- bitmap begins with the keys, sizes and places of its containers.

local function word(text, at)
  local low, high = string.byte(text, at + 1, at + 2)
  return low + 256 * high
end

-- Returns the last of count values, step bytes apart, that is at most low, and its place.
local function floorIn(text, count, step, low)
  local from, to = 0, count
  while from < to do
    local middle = math.floor((from + to) / 2)
    if word(text, middle * step) <= low then from = middle + 1 else to = middle end
  end
  if from > 0 then return word(text, (from - 1) * step), (from - 1) * step end
end

local function hasBit(byte, bit)
  return math.floor(byte / 2 ^ bit) % 2 == 1
end

-- Returns a function that tells whether an offset is in the page, or nil if the page does not parse.
local function lookInside(key, length)
  local BODY, MOST_CONTAINERS, MOST_IN_ARRAY = HEADER_END + 1, 15, 4096
  local head = redis.call('GETRANGE', key, 0, BODY + 8 + 8 * MOST_CONTAINERS)
  if string.sub(head, 1, 4) ~= 'RCP1' then return nil end
  local count, headers, runs = word(head, BODY + 4), BODY + 8, 0
  if word(head, BODY) == 12347 then
    count = word(head, BODY + 2) + 1
    if count < 4 then return nil end -- such a bitmap leaves the places out
    headers, runs = BODY + 4 + math.ceil(count / 8), word(head, BODY + 4)
  elseif word(head, BODY) ~= 12346 then
    return nil
  end
  if count == 0 or count > MOST_CONTAINERS then return nil end

  local containers, finish = {}, length
  for i = count - 1, 0, -1 do
    local at = headers + 4 * count + 4 * i
    local c = {
      start = BODY + word(head, at) + 65536 * word(head, at + 2),
      size = word(head, headers + 4 * i + 2) + 1,
      isRuns = hasBit(runs, i),
    }
    c.bytes = finish - c.start
    finish = c.start
    if c.isRuns then
      if c.bytes < 6 or c.bytes % 4 ~= 2 then return nil end
    elseif c.bytes ~= 2 * math.min(c.size, MOST_IN_ARRAY) then
      return nil
    end
    containers[word(head, headers + 4 * i)] = c
  end

  return function(offset)
    local c, low = containers[math.floor(offset / 65536)], offset % 65536
    if not c then return false end
    if not c.isRuns and c.size > MOST_IN_ARRAY then
      local at = string.format('%d', c.start + math.floor(low / 8))
      return hasBit(string.byte(redis.call('GETRANGE', key, at, at)), low % 8)
    end
    c.text = c.text or redis.call('GETRANGE', key, c.start + (c.isRuns and 2 or 0), c.start + c.bytes - 1)
    if not c.isRuns then return floorIn(c.text, c.size, 2, low) == low end
    local first, at = floorIn(c.text, #c.text / 4, 4, low)
    return first ~= nil and low <= first + word(c.text, at + 2)
  end
end

